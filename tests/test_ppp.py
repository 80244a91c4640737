"""The calibrated test against closed forms, on models that are plain functions."""

import numpy as np
import pytest
from scipy import stats

from astro_plr import InputError
from astro_plr.core.problem import BinnedProblem, Hypotheses
from astro_plr.fitting.ratio.statistic import LikelihoodRatio
from astro_plr.inference.null.calibration import Simulator, simulate_outcomes
from astro_plr.running.options import Options
from validation import toys
from validation.toys import NOISE, X, assert_share, fixed_line, free_line


def test_two_sided_fixed_line_is_chi_square():
    values = 20 + NOISE + 0.8 * toys.bump(4)
    result = toys.ppp(toys.nested(toys.slope(), fixed_line(-np.inf), toys.gaussian_noise(values)), 20_000)
    null, alternative = (
        np.linalg.lstsq(np.array([X**0, X, toys.bump(4)][:n]).T, values)[1][0] for n in (2, 3)
    )
    assert (result.null_statistic, result.alt_statistic) == pytest.approx((null, alternative), abs=1e-7)
    assert stats.kstest(result.null_distribution, stats.chi2(1).cdf).pvalue > 1e-3
    assert result.pvalue == pytest.approx(stats.chi2(1).sf(null - alternative), abs=4 * result.pvalue_error)


def test_one_sided_fixed_line_has_half_its_mass_at_zero():
    counts = np.random.default_rng(1).poisson(5000 - 300 * toys.bump(4))
    result = toys.ppp(toys.nested(toys.slope(), fixed_line(0), toys.poisson_noise(counts)), 100_000)
    values = result.null_distribution
    assert_share(values == 0, 0.5)
    assert stats.kstest(values[values > 0], stats.chi2(1).cdf).pvalue > 1e-3
    assert (result.statistic, result.pvalue) == (0, 1)


def test_replicates_come_from_the_posterior():
    counts = np.random.default_rng(2).poisson(0.05, X.size)
    level = toys.part("level", lambda level: level, level=(1.0, 0, np.inf))
    result = toys.ppp(toys.nested(level, fixed_line(0), toys.poisson_noise(counts)), 1000)
    assert (
        stats.kstest(result.null_draws[:, 0], stats.gamma(counts.sum() + 1, scale=1 / X.size).cdf).pvalue
        > 1e-3
    )


def test_free_position_matches_a_dense_linear_scan():
    hypotheses = toys.nested(toys.slope(), free_line(), toys.gaussian_noise(20 + NOISE))
    result = toys.ppp(hypotheses, 10_000)
    basis = np.linalg.qr(np.array([X**0, X]).T)[0]
    templates = toys.bump(np.linspace(1, 9, 2001)[:, None])
    templates -= templates @ basis @ basis.T
    templates /= np.linalg.norm(templates, axis=1, keepdims=True)
    assert result.statistic == pytest.approx((templates @ NOISE).max() ** 2, abs=1e-3)
    direct = np.maximum(np.random.default_rng(3).normal(size=(5000, X.size)) @ templates.T, 0).max(1) ** 2
    assert stats.ks_2samp(result.null_distribution, direct).pvalue > 1e-3


def test_a_parameter_that_the_null_fixes_is_not_held_near_that_value():
    null = toys.model(toys.part("fixed", lambda: 2 * np.exp(-0.1 * X)))
    for function in (lambda a: a * np.exp(-0.1 * X), lambda a: np.sqrt(2 * a) * np.exp(-0.1 * X)):
        alternative = toys.model(toys.part("free", function, a=(2.0, 1e-3, np.inf)))
        result = toys.ppp(Hypotheses(null, alternative, toys.gaussian_noise(50 * np.exp(-0.1 * X))), 2000)
        assert result.alt_statistic == pytest.approx(0, abs=1e-5)


def test_models_that_are_not_nested():
    values = 20 + NOISE + 0.02 * X**2
    curve = toys.part("curve", lambda base, bend: base + bend * X**2, base=1.0, bend=0.0)
    result = toys.ppp(
        Hypotheses(toys.model(toys.slope()), toys.model(curve), toys.gaussian_noise(values)), 2000
    )
    straight, curved = (np.linalg.lstsq(np.array([X**0, X**n]).T, values)[1][0] for n in (1, 2))
    assert result.statistic == pytest.approx(straight - curved, abs=1e-6)
    assert (result.null_distribution < 0).mean() > 0.5


@pytest.mark.parametrize("unit", [1e-17, 1e12, 1e40])
def test_flux_units_do_not_matter(unit):
    plain, scaled = (
        toys.ppp(toys.nested(toys.slope(u), free_line(u), toys.gaussian_noise(u * (20 + NOISE), u)), 300)
        for u in (1.0, unit)
    )
    assert scaled.statistic == pytest.approx(plain.statistic, abs=1e-5)
    np.testing.assert_allclose(scaled.null_distribution, plain.null_distribution, atol=0.05)


def test_one_seed_gives_one_answer():
    one, two = (
        toys.ppp(
            toys.nested(toys.slope(), free_line(start=start), toys.gaussian_noise(20 + NOISE)),
            1500,
            numcores=cores,
        )
        for start, cores in ((2.0, 1), (8.5, 2))
    )
    assert one == two
    assert one != toys.ppp(
        toys.nested(toys.slope(), free_line(), toys.gaussian_noise(20 + NOISE)), 1500, seed=2
    )


def test_failed_replicates_count_against_the_alternative():
    problem = BinnedProblem(toys.model(toys.slope()), toys.gaussian_noise(NOISE))

    def statistic(data, truth):
        return {"statistic": np.where(np.arange(len(data)) < 3, np.nan, 0.0)}

    outcomes = simulate_outcomes(
        Simulator(problem, np.zeros((1, 2))), statistic, 5.0, 50, Options(1, 100, numcores=1)
    )
    assert (outcomes["statistic"] >= 5).sum() == 6


@pytest.mark.parametrize(
    "options",
    [
        {"num": 0},
        {"num": 2.5},
        {"num": 10**9},
        {"num": 9, "precision": 0.1},
        {"precision": 2},
        {"numcores": -1},
    ],
)
def test_bad_options(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Options(1, **options)


@pytest.mark.parametrize("strength", [0, 1.1, 1.3, 3])
def test_costly_replicates_begin_with_few_and_still_reach_the_precision(monkeypatch, strength):
    values = 20 + NOISE + strength * toys.bump(4)
    hypotheses = toys.nested(toys.slope(), fixed_line(-np.inf), toys.gaussian_noise(values))
    monkeypatch.setattr(LikelihoodRatio, "work", 1e9)
    result = toys.ppp(hypotheses, None)
    assert result.pvalue_error <= 0.1 * result.pvalue
    assert result.pvalue == pytest.approx(stats.chi2.sf(result.statistic, 1), abs=3.5 * result.pvalue_error)
    assert (len(result.null_distribution) < 500) == (result.pvalue > 0.2)


def test_a_small_pvalue_is_importance_sampled_also_with_a_precision():
    values = 20 + NOISE + 3 * toys.bump(4)
    hypotheses = toys.nested(toys.slope(), fixed_line(-np.inf), toys.gaussian_noise(values))
    result = toys.ppp(hypotheses, None, precision=0.2)
    assert result.weights is not None
    assert result.pvalue == pytest.approx(stats.chi2.sf(result.statistic, 1), abs=3.5 * result.pvalue_error)

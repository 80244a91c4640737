import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse, stats

from astro_plr import InputError
from astro_plr.core.background import Background
from astro_plr.core.model import Fold
from astro_plr.core.noise import Counts, simulate
from astro_plr.core.parameters import Parameter
from astro_plr.core.poisson import draw_poisson
from astro_plr.core.priors import Prior
from astro_plr.core.statistics import ChiSquare, OnOff, Pearson, Poisson

seeds = st.integers(0, 2**32)


@given(st.integers(0, 30), st.integers(0, 30), st.floats(0.01, 5), st.floats(0.01, 40))
def test_wstat_is_the_profile_likelihood(on, off, alpha, mean):
    def deviance(background):
        counts = np.array([on, off])
        fitted = stats.poisson.logpmf(counts, [mean + alpha * background, background])
        return 2 * (stats.poisson.logpmf(counts, counts) - fitted).sum()

    best = optimize.minimize_scalar(deviance, bounds=(0, 100), method="bounded", options={"xatol": 1e-10})
    statistic, data = OnOff(np.array([alpha])), np.array([[[on], [off]]], float)
    assert statistic.value(data, np.array([[mean]])) + statistic.offset(data) == pytest.approx(
        best.fun, abs=1e-6
    )


@pytest.mark.parametrize(
    "statistic", [Poisson(), OnOff(np.full(8, 0.3)), ChiSquare(), Pearson(np.full(8, 0.5))]
)
@given(seeds)
def test_slope_is_the_derivative_of_the_statistic(statistic, seed):
    rng = np.random.default_rng(seed)
    data, mean = rng.poisson(2, (1, 2, 8)).astype(float), rng.uniform(0.2, 6, (1, 8))
    steps = 1e-6 * np.eye(8)
    numerical = (statistic.value(data, mean - steps) - statistic.value(data, mean + steps)) / 4e-6
    slope, curvature = statistic.derivatives(data, mean, expected=True)
    np.testing.assert_allclose(slope[0], numerical, atol=1e-5)
    assert (curvature >= 0).all()


@given(seeds, st.sampled_from([0.02, 0.5]))
def test_fold_is_the_matrix_product(seed, density):
    rng = np.random.default_rng(seed)
    matrix = rng.random((40, 30)) * (rng.random((40, 30)) < density)
    rows = rng.random((3, 40))
    np.testing.assert_allclose(Fold.from_matrix(sparse.csr_array(matrix)).apply(rows), rows @ matrix)


def test_sparse_background_keeps_its_total_and_stays_poisson():
    rng = np.random.default_rng(1)
    counts = rng.poisson(0.1, 2000).astype(float)
    background = Background.estimate(counts, np.ones(2000), np.ones(2000))
    simulated = simulate(Counts(counts, [background]), np.zeros((200, 2000)), rng)[:, 1]
    assert simulated.sum(1).mean() == pytest.approx(counts.sum(), rel=0.03)
    assert simulated.var() / simulated.mean() == pytest.approx(1, abs=0.05)


def test_a_well_measured_background_line_is_kept():
    expected = np.full(200, 100.0)
    expected[80] = 1000
    counts = np.random.default_rng(2).poisson(expected).astype(float)
    background = Background.estimate(counts, np.ones(200), np.ones(200))
    assert (background.shape / background.rate)[80] == pytest.approx(1000, rel=0.2)


def test_a_priors_support_narrows_the_limits():
    parameter = Parameter("a", 9, 0, 10).with_prior(Prior.from_distribution("a", stats.uniform(-1, 3)))
    assert (parameter.value, parameter.lower, parameter.upper) == (2, 0, 2)
    with pytest.raises(InputError, match="do not overlap"):
        Parameter("a", 9, 5, 10).with_prior(Prior.from_distribution("a", stats.uniform(-1, 3)))
    with pytest.raises(InputError, match="frozen"):
        Prior.from_distribution("a", stats.norm)


@pytest.mark.parametrize("mean", [1e-4, 0.05, 0.0625, 2.71, 63.99, 64, 131.3, 255.9, 700])
def test_poisson_draws_follow_the_distribution(mean):
    counts = draw_poisson(np.full(1_000_000, mean), np.random.default_rng(5))
    edges = np.unique(stats.poisson(mean).ppf(stats.norm.cdf(np.linspace(-4, 4, 60))))
    edges = edges[stats.poisson(mean).sf(edges) > 1e-5]
    expected = np.diff([0, *stats.poisson(mean).cdf(edges), 1]) * len(counts)
    assert stats.chisquare(np.bincount(np.searchsorted(edges, counts)), expected).pvalue > 1e-3


def test_no_counts_are_drawn_where_none_are_expected():
    assert not draw_poisson(np.array([[0, -1e-9], [-5, 0.0]]), np.random.default_rng(0)).any()

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from astro_plr.core.arrays import row_norm
from astro_plr.core.background import Background
from astro_plr.core.likelihood import Likelihood
from astro_plr.core.model import Axis
from astro_plr.core.noise import Counts
from astro_plr.core.problem import Hypotheses
from astro_plr.core.statistics import OnOff
from astro_plr.fitting.evaluate.compiler import compile_model
from astro_plr.fitting.evaluate.interpolation import Table
from astro_plr.fitting.evaluate.linear_terms import Separator
from astro_plr.fitting.evaluate.shapes import Differenced
from astro_plr.fitting.evaluate.stamps import Stamp
from astro_plr.fitting.optimise.steps import box_step
from astro_plr.fitting.ratio import narrow_feature, pilot
from astro_plr.fitting.ratio.fast_models import fast_models
from astro_plr.fitting.ratio.setup import build_setup
from astro_plr.fitting.ratio.statistic import Effort, LikelihoodRatio
from astro_plr.fitting.scan import choice as scan
from astro_plr.fitting.scan import correlation
from astro_plr.fitting.scan.shift_bank import ShiftBank
from validation import toys
from validation.toys import X


@given(st.integers(0, 2**32), st.integers(1, 6))
def test_box_step_is_bounded_least_squares(seed, size):
    rng = np.random.default_rng(seed)
    design, target = rng.normal(size=(12, size)), 3 * rng.normal(size=12)
    lower, upper = -rng.random(size) * rng.integers(2, size=size), rng.random(size) + 0.01
    step = box_step((design.T @ target)[None], (design.T @ design)[None], lower[None], upper[None])[0]
    np.testing.assert_allclose(step, optimize.lsq_linear(design, target, (lower, upper), "bvls").x, atol=1e-6)


def lines(points):
    return toys.bump(points[:, :1], points[:, 1:])


def line_table(function=lines, allowance=np.inf):
    exact = Differenced(function, np.array([1e-3, 1e-3]), np.array([0, 0.2]), np.array([10, 2]))
    return Table(
        exact, [np.array([0, 5, 10.0]), np.array([0.2, 2])], X.size, row_norm, 1e-4, allowance
    ), exact


POINTS = np.random.default_rng(0).uniform([0, 0.2], [10, 2], (300, 2))


def test_table_meets_its_tolerance():
    table, exact = line_table()
    ours, true = table(POINTS, True), exact(POINTS, True)
    assert (row_norm(ours - true) / row_norm(true))[:, 0].max() < 1e-3
    assert (row_norm(ours - true) / row_norm(true))[:, 1:].max() < 2e-2


def test_a_cut_off_power_law_needs_few_cells_and_keeps_its_derivatives():
    energy, calls = np.geomspace(0.3, 30, 200), []

    def spectrum(points):
        calls.append(len(points))
        return energy ** -points[:, :1] * np.exp(-energy * points[:, 1:])

    exact = Differenced(spectrum, np.ones(2), np.zeros(2), np.array([3, 1]))
    table = Table(exact, [np.array([0, 3.0]), np.array([0, 1.0])], energy.size, row_norm, 1e-8, np.inf)
    points = np.random.default_rng(0).uniform([0, 0], [3, 1], (50, 2))
    ours = table(points, True)
    assert sum(calls) == 36
    true = spectrum(points)
    np.testing.assert_allclose(ours, np.stack([true, -np.log(energy) * true, -energy * true], 1), rtol=1e-8)


def test_table_does_not_depend_on_what_was_asked_before():
    first, second = line_table()[0], line_table()[0]
    first(POINTS[::-1], False)
    np.testing.assert_array_equal(first(POINTS[:20], True), second(POINTS[:20], True))


def test_table_calls_the_true_function_outside_its_edges_and_when_it_does_not_pay():
    outside = np.array([[11.0, 1.0]])
    np.testing.assert_array_equal(line_table()[0](outside, False)[:, 0], lines(outside))
    np.testing.assert_array_equal(line_table(allowance=100)[0](POINTS, False)[:, 0], lines(POINTS))


@pytest.mark.parametrize(
    ("function", "amplitudes"),
    [
        (lambda a, b, c: a + b * toys.bump(c), ["a", "b"]),
        (lambda a, b, c: a * b * toys.bump(c), ["a"]),
        (lambda a, b, c: 3 + a * np.exp(-1e-9 * b * X) / c, ["a"]),
        (lambda a, b, c: np.exp(-1e-4 * a * X) + np.float32(b) * toys.bump(c).astype("f4"), ["b"]),
        (lambda a, b, c: np.abs(a) * X + b**2 * c**2, []),
    ],
)
def test_amplitudes_are_found_by_probing(function, amplitudes):
    model = toys.model(toys.part("f", function, a=2.0, b=(3.0, 0, np.inf), c=(4.0, 1, 9)))
    compiled = compile_model(model, Separator(), model.parameters.values[None])
    assert [
        name for name, length in model.parameters.named(compiled.lengths).items() if length == np.inf
    ] == amplitudes
    theta = np.array([[-1.5, 0.2, 7.0], [30, 5, 2]])
    np.testing.assert_allclose(compiled.predict(theta), model.predict(theta), rtol=1e-5, atol=1e-6)


def test_positions_and_widths_are_recognised_whatever_their_names():
    line = toys.part("line", lambda a, b, c: a * toys.bump(c, b), a=1.0, b=(1e3, 1e-38, np.inf), c=-50.0)
    ranges = build_setup(toys.nested(toys.slope(), line, toys.gaussian_noise(20 + np.sin(X)))).search_ranges
    assert ranges["c"] == (0, 10)
    assert 0.02 <= ranges["b"][0] <= 0.1
    assert ranges["b"][1] == 2.5


def test_one_of_two_positions_is_not_taken_for_a_width():
    pair = toys.part(
        "pair", lambda a, b, c: a * (toys.bump(b) + toys.bump(c)), a=1.0, b=(3, 1, 10.5), c=(7, 1, 10.5)
    )
    ranges = build_setup(toys.nested(toys.slope(), pair, toys.gaussian_noise(20 + np.sin(X)))).search_ranges
    assert ranges == {"b": (1, 10.5), "c": (1, 10.5)}


@pytest.mark.parametrize("largest_direct_kernel", [0, 400])
def test_shifted_templates_find_what_the_stored_ones_find(monkeypatch, largest_direct_kernel):
    y, x = (axis.ravel() for axis in np.mgrid[:28, :32].astype(float))
    inside = np.hypot(x - 15, y - 13) < 14
    x, y = x[inside], y[inside]

    def spot(flux, x0, y0):
        return flux * np.exp(-((x - x0) ** 2 + (y - y0) ** 2) / 2)

    hypotheses = toys.nested(
        toys.part("sky", lambda level: level, x.size, level=(1.0, 0, np.inf)),
        toys.part("spot", spot, x.size, flux=(1.0, 0, np.inf), x0=(9, 5, 25), y0=(9, 4, 22)),
        toys.poisson_noise(np.random.default_rng(3).poisson(0.8, x.size)),
        [Axis(x, x.min(), x.max(), 1), Axis(y, y.min(), y.max(), 1)],
    )
    monkeypatch.setattr(scan, "_SHIFTS_PAY_ABOVE", np.inf)
    monkeypatch.setattr(LikelihoodRatio, "batch", 200)
    stored = toys.ppp(hypotheses, 200)
    monkeypatch.setattr(scan, "_SHIFTS_PAY_ABOVE", 0)
    monkeypatch.setattr(correlation, "_FFT_PAYS_ABOVE_PIXELS", largest_direct_kernel)
    setup = build_setup(hypotheses)
    bank = setup.scans[0].bank
    assert isinstance(getattr(bank, "first", bank), ShiftBank)
    assert any(isinstance(term.shape, Stamp) for term in fast_models(setup, 200).alternative.terms)
    shifted = toys.ppp(hypotheses, 200)
    assert shifted.statistic == pytest.approx(stored.statistic, abs=1e-4)
    assert (np.abs(shifted.null_distribution - stored.null_distribution) > 0.05).sum() <= 2


def on_off(mean, rng):
    alpha = np.linspace(0.2, 0.4, len(mean))
    background = Background.estimate(rng.poisson(30, len(mean)).astype(float), alpha, np.ones(len(mean)))
    return Likelihood("wstat", OnOff(alpha), (Counts(rng.poisson(mean + 30 * alpha) * 1.0, [background]),))


@pytest.mark.parametrize(
    "noise",
    [
        lambda mean, rng: toys.poisson_noise(rng.poisson(mean)),
        lambda mean, rng: toys.gaussian_noise(rng.normal(mean, 3), 3),
        on_off,
    ],
)
def test_fits_on_windows_give_what_fits_on_every_bin_give(monkeypatch, noise):
    x = np.geomspace(1, 10, 1200)
    hypotheses = toys.nested(
        toys.part("power", lambda norm, index: norm * x**-index, x.size, norm=40.0, index=0.4),
        toys.part(
            "line", lambda a, at: a * np.exp(-0.5 * ((x - at) / 0.02) ** 2), x.size, a=1.0, at=(3, 2, 7)
        ),
        noise(40 * x**-0.5, np.random.default_rng(4)),
        [Axis(x, 1, 10, 0.005)],
    )
    # The same batches make the same replicates.
    monkeypatch.setattr(LikelihoodRatio, "batch", 500)
    windowed = toys.ppp(hypotheses, 500)
    monkeypatch.setattr(narrow_feature, "_FEWEST_BINS", np.inf)
    whole = toys.ppp(hypotheses, 500)
    assert windowed.settings["windowed"]
    assert not whole.settings["windowed"]
    assert (np.abs(windowed.null_distribution - whole.null_distribution) > 0.05).sum() <= 2
    np.testing.assert_allclose(windowed.replicate_null_statistics, whole.replicate_null_statistics, atol=0.3)


def test_a_line_inside_an_opaque_model_is_fitted_through_its_first_order_effect(monkeypatch):
    def saturated(level, tilt, flux=0.0, at=5.0):
        return 3000 * np.tanh((level * np.exp(-tilt * X) + flux * toys.bump(at)) / 3000)

    continuum = {"level": 900.0, "tilt": 0.1}
    hypotheses = Hypotheses(
        toys.model(toys.part("null", saturated, **continuum)),
        toys.model(toys.part("all", saturated, **continuum, flux=(1.0, 0, np.inf), at=(3, 1, 9))),
        toys.poisson_noise(np.random.default_rng(0).poisson(saturated(900, 0.1))),
        (Axis(X, 0, 10, 0.1),),
    )
    quick = toys.ppp(hypotheses, 300)
    monkeypatch.setattr(pilot, "first_order_setup", lambda *_: None)
    plain = toys.ppp(hypotheses, 300)
    assert quick.settings["first_order"]
    assert quick.statistic == pytest.approx(plain.statistic, abs=1e-5)
    np.testing.assert_allclose(quick.null_distribution, plain.null_distribution, atol=0.05)


def test_a_swap_finds_what_every_rearrangement_does_when_a_line_can_replace_the_nulls():
    known = toys.part(
        "known", lambda k, where: k * toys.bump(where, 0.25), k=(9.0, 0, np.inf), where=(4, 1, 9)
    )
    likelihood = toys.gaussian_noise(20 + 9 * toys.bump(4, 0.25) + toys.NOISE)
    null, alternative = toys.model(toys.slope(), known), toys.model(toys.slope(), known, toys.free_line())
    setup = build_setup(Hypotheses(null, alternative, likelihood, (Axis(X, 0, 10, 0.1),)))
    ratio = LikelihoodRatio(setup, fast_models(setup, 100))
    truth = np.tile(setup.centre, (100, 1))
    data = np.repeat(likelihood.observed, 100, axis=0)
    data[:, 0] = null.predict(truth) + np.random.default_rng(1).normal(size=(100, X.size))

    def minima(effort):
        return ratio.without_short_cuts(effort).fit(data, truth).alternative.fits.value

    best = minima(Effort())
    assert (minima(Effort(moves_null_features=False)) > best + 0.05).sum() >= 5
    assert (minima(Effort(only_swaps=True)) > best + 0.05).sum() <= 1

"""What detect, plr_at and contrast_curve find in simulated sequences."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import ndimage, stats

from astro_plr.imaging import contrast_curve, detect, plr_at, simulate_sequence
from astro_plr.imaging.calibration.peaks import peak_distribution
from astro_plr.imaging.speckles.field import make_field
from astro_plr.imaging.speckles.neighbourhood import neighbourhood_of
from astro_plr.imaging.speckles.scores import compute_scores
from astro_plr.running.options import Options

from .checks import PLANET, assert_only, changed


def test_a_planet_is_found(found):
    assert_only(found, PLANET)
    row = found.candidates[0]
    assert row["sigma_local"] == pytest.approx(np.nanmax(found.significance))
    assert np.nanargmax(found.significance) == 20 * 65 + 45
    assert row["position_angle"].value == pytest.approx(np.degrees(np.arctan2(-12.4, 13.3)) + 270, abs=1)
    assert row["plr"] == 1
    assert row["pvalue_global"] < 1e-9
    assert row["log_bayes_factor"] < -20
    assert found.opposite_sign is None


def test_the_map_is_the_slope_of_the_likelihood_that_is_fitted(dual):
    field = make_field(dual, Options(0))
    scores = compute_scores(field)
    noise = scores.maps(dual).std()
    for x, y in ((40.3, 25.2), (12.0, 50.5), (63.0, 30.0)):
        near = neighbourhood_of(field, x, y)
        exact = near.derivatives(near.data, near.template(x, y), np.eye(2)).gradient
        np.testing.assert_allclose(
            scores.at(dual, np.array([x]), np.array([y]))[:, 0], exact, atol=0.2 * noise
        )


@pytest.mark.slow
def test_empty_sequences_are_calibrated():
    results = [detect(simulate_sequence(frames=20, size=49, rng=seed), alpha=0.2) for seed in range(40)]
    low, high = stats.binom.interval(0.99, len(results), 0.2)
    assert low <= sum(len(result.candidates) > 0 for result in results) <= high
    maps = np.array([result.significance for result in results])
    radii = np.hypot(*np.mgrid[-24:25, -24:25])
    for inner in (8, 12, 16, 20):
        assert np.nanstd(maps[:, (radii >= inner) & (radii < inner + 4)]) == pytest.approx(1, abs=0.08)


def test_the_chance_of_a_peak_in_a_gaussian_field():
    noise = np.random.default_rng(0).standard_normal((1000, 96, 96), np.float32)
    maps = ndimage.gaussian_filter(noise, 3, axes=(1, 2), mode="wrap")
    maps /= maps.std()
    threshold = np.mean([peak_distribution(image).threshold(0.1) for image in maps[:20]])
    assert (maps.max((1, 2)) > threshold).mean() == pytest.approx(0.1, abs=3 * np.sqrt(0.09 / 1000))


@pytest.mark.parametrize("flux", [2e4, 3e6])
def test_a_bright_companion_has_no_side_lobes_and_hides_nothing(empty, flux):
    faint = (16.5, 39.0, 900)
    result = detect(empty.inject(*PLANET[:2], flux).inject(*faint))
    assert_only(result, (*PLANET[:2], flux), faint)
    assert ndimage.label(result.significance > 5)[1] == 2


def test_an_imperfect_psf_leaves_no_candidates(empty):
    blurred = changed(empty, psf=ndimage.gaussian_filter(empty.psf, (0.8, 0.3)))
    (row,) = detect(changed(blurred.inject(*PLANET[:2], 3e4), psf=empty.psf)).candidates
    assert (row["x"], row["y"]) == pytest.approx(PLANET[:2], abs=0.2)


def test_a_companion_star_seen_through_cloud(empty):
    transmission = np.random.default_rng(0).uniform(0.7, 1.3, (30, 1, 1))
    cube = empty.cube + transmission * (empty.inject(56, 36, 1e6).cube - empty.cube)
    (row,) = detect(changed(empty, cube=cube)).candidates
    assert (row["x"], row["y"]) == pytest.approx((56, 36), abs=0.3)
    assert row["sigma_local"] > 8


def test_planets_on_one_ring_do_not_hide_each_other(empty):
    planets = [(32 + 20 * np.cos(angle), 32 + 20 * np.sin(angle), 700) for angle in np.arange(6) + 0.3]
    for planet in planets:
        empty = empty.inject(*planet)
    assert_only(detect(empty), *planets)


@pytest.mark.parametrize("turn", [1501, 1502, 1507])
def test_a_faint_planet_beside_the_star_is_not_hidden_by_its_own_side_lobes(turn):
    empty = simulate_sequence(frames=60, size=41, fwhm=3.5, rng=15)
    (flux,) = contrast_curve(empty, completeness=0.95, separations=[4.06]).flux
    place = empty.star + 4.06 * np.exp(2j * np.pi * np.random.default_rng(turn).random())
    assert_only(detect(empty.inject(place.real, place.imag, flux), rng=0), (place.real, place.imag, flux))


def test_a_close_pair(empty):
    pair = [(50, 20, 3000), (53, 25, 2000)]
    assert_only(detect(empty.inject(*pair[0]).inject(*pair[1])), *pair)


@pytest.mark.parametrize("flux", [1000, 1e5])
def test_angles_of_the_opposite_sign(empty, flux):
    result = detect(empty.inject(*PLANET[:2], flux).reversed())
    assert len(result.candidates) == 0
    assert np.nanmax(result.significance) < 5
    assert result.opposite_sign[0] == pytest.approx(np.hypot(13.3, 12.4), abs=0.5)
    assert "opposite sign" in str(result)


def test_channels_with_their_own_flux_and_psf(dual):
    assert dual.fwhm[1] / dual.fwhm[0] == pytest.approx(1.75 / 1.59, rel=0.01)
    result = detect(dual)
    assert_only(result, (*PLANET[:2], [1500, 300]))
    blind = detect(changed(dual, wavelengths=None))
    assert result.candidates["sigma_local"][0] > blind.candidates["sigma_local"][0] + 1
    assert_only(detect(dual, spectrum=[1, 0.2]), (*PLANET[:2], [1500, 300]))


def test_both_channels_go_deeper_than_either(dual):
    singles = [
        changed(dual, cube=cube, psf=psf, wavelengths=None)
        for cube, psf in zip(dual.cube, dual.psf, strict=True)
    ]
    both = contrast_curve(dual, separations=[22]).flux[0]
    each = [contrast_curve(single, separations=[22]).flux[0] for single in singles]
    assert both < 0.8 * min(each)


def test_many_channels_in_any_order():
    wavelengths = np.linspace(1, 1.3, 6)
    spectrum = np.array([900, 700, 100, 300, 600, 900.0])
    made = simulate_sequence([(37, 14, spectrum)], frames=12, size=49, fwhm=3, wavelengths=wavelengths, rng=3)
    result = detect(made)
    order = [3, 5, 0, 2, 1, 4]
    assert_only(result, (37, 14, spectrum))
    shuffled = detect(
        changed(made, cube=made.cube[order], psf=made.psf[order], wavelengths=wavelengths[order])
    )
    np.testing.assert_allclose(shuffled.significance, result.significance, atol=0.02)
    posterior = plr_at(made, 37, 14, rng=1)
    assert posterior.tested == tuple(f"flux_{channel}" for channel in range(6))
    assert np.all(np.abs(posterior.estimates["mean"] - spectrum) < 4 * posterior.estimates["std"])


@pytest.mark.parametrize("name", ["sequence", "dual"])
def test_a_quarter_turn_of_the_cube_turns_the_answer(name, request):
    before = request.getfixturevalue(name)
    before = changed(before, cube=before.cube[..., 3:, :-2], center=(32.1, 28.8))
    x, y = before.center
    turned = {part: np.rot90(getattr(before, part), axes=(-1, -2)) for part in ("cube", "psf")}
    first = detect(before, rng=1)
    second = detect(changed(before, **turned, center=(61 - y, x)), rng=1)
    np.testing.assert_allclose(second.significance, np.rot90(first.significance, -1), atol=0.01)
    (old,) = first.candidates
    (new,) = second.candidates
    assert (new["x"], new["y"]) == pytest.approx((61 - old["y"], old["x"]), abs=1e-3)
    assert (new["position_angle"] - old["position_angle"]).value % 360 == pytest.approx(90, abs=0.01)
    for column in ("flux", "flux_error", "sigma_local", "log_bayes_factor"):
        np.testing.assert_allclose(new[column], old[column], rtol=0.005)


@pytest.mark.parametrize("factor", [1e-30, 7.0, 1e25])
def test_flux_units_do_not_matter(sequence, found, factor):
    scaled = detect(
        changed(sequence, cube=factor * sequence.cube.astype(float), psf=sequence.psf / factor), rng=1
    )
    np.testing.assert_allclose(scaled.significance, found.significance, atol=0.005)
    (old,) = found.candidates
    (new,) = scaled.candidates
    # Contrasts and magnitudes are relative to the PSF, whose scale has changed the other way.
    columns = [name for name in found.candidates.colnames if not name.startswith(("contrast", "delta_mag"))]
    for column in columns:
        power = {"flux": 1, "flux_error": 1, "flux_covariance": 2}.get(column, 0)
        ratio = float(np.squeeze(new[column] / old[column])) / factor**power
        assert ratio == pytest.approx(1, abs=0.02 if "pvalue" in column else 1e-3)


def test_one_answer_on_any_workers(sequence, found):
    with ThreadPoolExecutor(2) as pool:
        assert detect(sequence, rng=1, executor=pool) == detect(sequence, rng=1, numcores=2) == found


def test_plr_at_agrees_with_detect(sequence, found):
    row = found.candidates[0]
    result = plr_at(sequence, row["x"], row["y"], rng=1)
    assert result.estimates["mean"][0] == pytest.approx(row["flux"], abs=0.3 * row["flux_error"])
    # The table has the larger error, and so the weaker evidence, since the position is free there.
    assert 0.8 < result.estimates["std"][0] / row["flux_error"] < 1.03
    assert result.log_bayes_factor == pytest.approx(row["log_bayes_factor"], rel=0.2)
    assert result.calibrate(num=50).is_upper_bound


def test_plr_at_sees_no_planet_in_speckles_or_side_lobes(empty):
    bright = empty.inject(*PLANET[:2], 1e5)
    for x, y in ((20, 40), (50, 25), (40, 14), (32, 42)):
        result = plr_at(bright, x, y, rng=1)
        assert result.log_bayes_factor > np.log(0.1)
        assert not result.reject(0.01, 0.8)


@pytest.mark.slow
def test_the_contrast_curve_gives_the_stated_completeness(empty):
    curve = contrast_curve(empty, completeness=0.5, separations=[15, 24])
    assert np.all(contrast_curve(empty, completeness=0.95, separations=[15, 24]).flux > 1.15 * curve.flux)
    np.testing.assert_allclose(curve.contrast, curve.flux / 3e6, rtol=0.15)
    places = [
        (32 + radius * np.cos(angle), 32 + radius * np.sin(angle), flux)
        for radius, flux in zip(curve.radii, curve.flux, strict=True)
        for angle in np.arange(15) * 0.42
    ]
    low, high = stats.binom.interval(0.99, len(places), 0.5)
    assert low <= sum(len(detect(empty.inject(*place)).candidates) for place in places) <= high

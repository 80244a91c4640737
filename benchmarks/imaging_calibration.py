"""Whether the significance, the false-alarm rate, the errors and the contrast curve mean what they say."""

import argparse
from functools import partial

import numpy as np
from scipy import ndimage, signal

from astro_plr.imaging import ImageSequence, contrast_curve, detect, simulate_sequence

from .imaging_data import STAR, beta_pictoris

RATES = (0.01, 0.05, 0.2)


def gaussian_speckles(rng):
    """Quite another kind of sequence: smooth autoregressive noise under a steep halo, and a Gaussian PSF."""
    rng, radii = np.random.default_rng(rng), np.hypot(*np.mgrid[-30:31, -30:31])
    fields = ndimage.gaussian_filter(rng.standard_normal((80, 61, 61)), (0, 1.5, 1.5), mode="wrap")
    speckles = signal.lfilter([1], [1, -0.9], fields, axis=0)[40:]
    cube = 300 * speckles / (1 + (radii / 4) ** 2) + rng.standard_normal(speckles.shape)
    return ImageSequence(cube, np.linspace(0, 50, 40), 0.5 ** (radii[23:38, 23:38] ** 2 / 4))


SIMULATIONS = {
    "one": simulate_sequence,
    "short": partial(simulate_sequence, frames=12, rotation=25),
    "coarse": partial(simulate_sequence, fwhm=2.2, size=48),
    "gaussian": gaussian_speckles,
    "dual": partial(simulate_sequence, wavelengths=[1.593, 1.667]),
    "ifs": partial(
        simulate_sequence, wavelengths=np.linspace(0.96, 1.33, 8), frames=16, rotation=30, size=55
    ),
}


def planet(_):
    for name, sequence in (
        ("beta Pictoris", real := beta_pictoris(center=STAR, angle_offset=-104.39)),
        ("with its angles negated", real.reversed()),
        ("without the planet", beta_pictoris("betapic_empty", center=STAR)),
    ):
        found = detect(sequence, rng=0)
        elsewhere, (y, x) = found.significance.copy(), np.indices(sequence.shape)
        for row in found.candidates:
            elsewhere[np.hypot(x - row["x"], y - row["y"]) < sequence.resolution] = np.nan
        print(f"{name}: {found}\n  highest elsewhere: {np.nanmax(elsewhere):.2f} sigma")


def scatter(_):
    sequence = beta_pictoris("betapic_empty", center=STAR)
    significance, radii = detect(sequence, rng=0).significance, sequence.radii() / sequence.resolution
    for width in (1, 0.5):
        rings = [
            np.nanstd(significance[(radii >= inner) & (radii < inner + width)])
            for inner in np.arange(2, 11, width)
        ]
        print(f"scatter in rings {width} FWHM wide, from 2 FWHM:", np.round(rings, 2))


def _placed(sequence, radius, rng):
    point = complex(*sequence.center) + radius * np.exp(2j * np.pi * rng.random())
    return point.real, point.imag


def _recovered(sequence, x, y, flux):
    table = detect(sequence.inject(x, y, flux), rng=0).candidates
    return table[np.hypot(table["x"] - x, table["y"] - y) < sequence.resolution][:1]


def coverage(seeds):
    """Sources from 2 to 9 FWHM, 1.2 to 5 times the flux at which 95% are found."""
    empty = beta_pictoris("betapic_empty", center=STAR)
    curve, pulls = contrast_curve(empty, separations=[9, 13, 18, 25, 33, 43]), []
    for rng in map(np.random.default_rng, seeds):
        x, y = _placed(empty, radius := rng.uniform(2, 9) * empty.resolution, rng)
        flux = np.exp(np.interp(radius, curve.radii, np.log(curve.flux)) + rng.uniform(*np.log([1.2, 5])))
        for row in _recovered(empty, x, y, flux):
            truth = {"flux": flux, "x": x, "y": y}
            pulls.append([(row[name] - value) / row[f"{name}_error"] for name, value in truth.items()])
    print(
        f"{len(pulls)} of {len(seeds)} found. For flux, x and y: within one error",
        (np.abs(pulls) < 1).mean(0).round(3),
        "mean pull",
        np.mean(pulls, 0).round(2),
    )


def completeness(seeds):
    empty = beta_pictoris("betapic_empty", center=STAR)
    for share in (0.5, 0.95):
        curve, found = contrast_curve(empty, completeness=share, separations=[10, 15, 21, 28, 36]), []
        for seed in seeds:
            place = _placed(empty, curve.radii[seed % 5], np.random.default_rng(seed))
            found.append(len(_recovered(empty, *place, curve.flux[seed % 5])))
        print(f"at the {share:.0%} contrast curve: {sum(found)} of {len(found)} found")


def false_alarms(seeds, kinds):
    for kind in kinds:
        counts, opposite = np.zeros(len(RATES), int), 0
        for seed in seeds:
            sequence = SIMULATIONS[kind](rng=seed)
            results = [detect(sequence, alpha=RATES[-1], rng=0)]
            # A lower alpha tries fewer peaks, so it can only matter where this one has a candidate.
            if len(results[0].candidates):
                results = [*(detect(sequence, alpha=rate, rng=0) for rate in RATES[:-1]), *results]
                counts += [len(own.candidates) > 0 for own in results]
            opposite += results[0].opposite_sign is not None
        rates = ", ".join(
            f"{count} at {rate} (expected {rate * len(seeds):g})"
            for count, rate in zip(counts, RATES, strict=True)
        )
        print(f"{kind}: of {len(seeds)} empty sequences, {rates}; opposite sign {opposite}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "studies", nargs="*", default=["planet", "scatter", "coverage", "completeness", "false_alarms"]
    )
    parser.add_argument(
        "--num", type=int, help="instead of 300 injections, 100 on each curve and 400 empty sequences"
    )
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--kinds", nargs="*", default=list(SIMULATIONS), help="of empty sequence")
    arguments = parser.parse_args()
    studies = {
        "planet": (planet, 0),
        "scatter": (scatter, 0),
        "coverage": (coverage, 300),
        "completeness": (completeness, 100),
        "false_alarms": (lambda seeds: false_alarms(seeds, arguments.kinds), 400),
    }
    for study, count in map(studies.get, arguments.studies):
        study(range(arguments.first, arguments.first + (arguments.num or count)))


if __name__ == "__main__":
    main()

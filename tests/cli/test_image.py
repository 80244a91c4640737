from pathlib import Path

import pytest
from astropy.io import fits

import astro_plr
from astro_plr.cli import main
from astro_plr.imaging import ImageSequence, detect, simulate_sequence

FILES = ("cube.fits", "--angles", "angles.fits", "--psf", "psf.fits")


def save(planets, **options):
    sequence = simulate_sequence(planets, rng=1, **options)
    for name in ("cube", "angles", "psf"):
        fits.writeto(f"{name}.fits", getattr(sequence, name))


@pytest.mark.parametrize("options", [{}, {"wavelengths": [1.6, 1.7], "frames": 12}])
def test_same_numbers_as_python(run, options):
    save([(45, 20, 3000)], **options)
    outputs = (
        "--map",
        "map.fits",
        "-o",
        "found.fits",
        "-o",
        "found.html",
        "-o",
        "found.tex",
        "-o",
        "found.csv",
    )
    printed = run("image", *FILES, "--center", 32, 32, "--pixel-scale", 0.03, *outputs)
    found = detect(ImageSequence.read(*FILES[::2], center=(32, 32), pixel_scale=0.03), rng=1)
    (candidate,), (expected,) = printed["candidates"], found.candidates
    assert list(printed) == ["candidates"]
    for name in ("x", "flux", "sigma_local", "log_bayes_factor"):
        assert candidate[name] == expected[name].tolist()
    assert candidate["separation"] == expected["separation"].value
    assert astro_plr.read("found.fits") == found.named("cube.fits")
    assert run("show", "found.fits") == printed
    assert fits.getdata("map.fits")[20, 45] > 5


def test_an_empty_field_one_position_and_the_contrast(run):
    save([])
    assert run("image", *FILES, "-o", "none.html", "-o", "none.tex") == {"candidates": []}
    printed = run("image", *FILES, "--at", 45, 20, "-o", "plr.html", "-o", "plr.fits", "--plot", "plr.png")
    assert printed["plr"] < 0.99
    assert run("show", "plr.fits") == printed
    rows = run("image", *FILES, "--contrast", "-o", "curve.html", "-o", "curve.fits")["rows"]
    assert rows[0]["contrast"] > rows[-1]["contrast"]
    assert run("show", "curve.fits")["rows"] == rows


def test_errors(refused):
    save([])
    assert "--psf" in refused("image", "cube.fits", "--angles", "angles.fits")
    assert "inside the 65 x 65 frame" in refused("image", *FILES, "--center", 70, 70)


def test_the_planet_demo(capfd):
    assert main(["demo", "planet"]) == 0
    assert "candidates   1" in capfd.readouterr().out
    assert Path("astro-plr-demo-planet.png").exists()

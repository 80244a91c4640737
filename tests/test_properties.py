"""What must not change an answer, and the limits on size."""

import subprocess
import sys

import numpy as np
import pytest
from astropy.modeling import models
from scipy import stats

from astro_plr import InputError
from astro_plr.modeling import Dataset, plr_test, ppp_test

X = np.linspace(1, 10, 120)


def pair(unit=1.0):
    continuum = models.Linear1D(0, 20 * unit)
    bounds = {"amplitude": (0, 10 * unit), "mean": (2, 9)}
    return continuum, continuum + models.Gaussian1D(unit, 5, 0.2, fixed={"stddev": True}, bounds=bounds)


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_the_data_sets(seed):
    rng = np.random.default_rng(seed)
    sets = [Dataset(x, rng.poisson(20, x.size)) for x in (X, X[::3], X[50:])]
    one, other = (ppp_test(*pair(), own, num=2000, rng=1) for own in (sets, sets[::-1]))
    assert other.statistic == pytest.approx(one.statistic, abs=1e-4)
    assert other.alt_fit == pytest.approx(one.alt_fit, rel=1e-2, abs=1e-3)
    assert stats.ks_2samp(one.null_distribution, other.null_distribution).pvalue > 1e-3


@pytest.mark.parametrize("unit", [1e-17, 1e9])
def test_the_unit_of_flux(unit):
    values = 20 + np.random.default_rng(0).normal(size=X.size) + 3 * np.exp(-0.5 * ((X - 4) / 0.2) ** 2)
    (plain, plain_plr), (scaled, scaled_plr) = (
        [test(*pair(own), X, own * values, uncertainty=own, rng=1) for test in (ppp_test, plr_test)]
        for own in (1, unit)
    )
    assert plain.weights is not None
    assert abs(scaled.pvalue - plain.pvalue) < 4 * np.hypot(scaled.pvalue_error, plain.pvalue_error)
    assert scaled_plr.log_bayes_factor == pytest.approx(plain_plr.log_bayes_factor, abs=0.06)


TOO_LARGE = """
import resource
import numpy as np
from astropy.modeling import models
from astro_plr.modeling import ppp_test

resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9,) * 2)
sky = models.Const2D(1)
ppp_test(sky, sky + models.Gaussian2D(), np.broadcast_to(1, (100_000, 100_000)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_too_many_bins_are_refused_before_they_are_copied():
    error = subprocess.run([sys.executable, "-c", TOO_LARGE], capture_output=True, text=True).stderr
    assert "InputError: The data have 10,000,000,000 values" in error


def test_too_large_a_grid_is_refused_before_it_is_laid_out():
    calls = []

    def blip(x, height=1.0, first=3.0, second=5.0, third=7.0):
        calls.append(1)
        return height * sum(np.exp(-0.5 * ((x - at) / 0.01) ** 2) for at in (first, second, third))

    x, level = np.linspace(1, 10, 1000), models.Const1D(1)
    lines = models.custom_model(blip)(bounds=dict.fromkeys(("first", "second", "third"), (1, 10)))
    with pytest.raises(InputError, match="third_1 needs more than 300,000 grid points"):
        ppp_test(level, level + lines, x, np.sin(x), uncertainty=1)
    assert len(calls) < 10_000

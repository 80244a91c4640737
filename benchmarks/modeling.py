"""astro_plr.modeling: speed against the loop that users write today, and false-alarm rates.

python -m benchmarks.modeling [calibration | SPEED_CASE ...]
"""

import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from astropy.modeling import models
from astropy.modeling.fitting import TRFLSQFitter
from photutils.psf import CircularGaussianPRF
from scipy import stats
from threadpoolctl import threadpool_limits

from astro_plr.modeling import PoissonFitter, ppp_test

from .timing import each_in_a_process


def spectrum(size, spacing=np.linspace):
    """A power law with about 20 counts a bin, and a line 2.5 bins in sigma anywhere in the band."""
    x = spacing(1, 10, size)
    continuum = models.PowerLaw1D(40, 1, 0.5, fixed={"x_0": True})
    bounds = {"amplitude": (0, None), "mean": (1.2, 9.8)}
    return (
        continuum,
        continuum + models.Gaussian1D(3, 5, 22.5 / size, fixed={"stddev": True}, bounds=bounds),
        (x,),
    )


def image(size):
    y, x = np.mgrid[:size, :size]
    bounds = {"flux": (0, None), "x_0": (2, size - 3), "y_0": (2, size - 3)}
    sky = models.Const2D(5)
    return sky, sky + CircularGaussianPRF(flux=20, x_0=size / 2, y_0=size / 2, fwhm=4, bounds=bounds), (x, y)


# The models and coordinates, and the replicates for ppp_test and for the loop.
SPEED = {
    "500-bins": (lambda: spectrum(500), 50_000, 60),
    "20000-bins": (lambda: spectrum(20_000), 20_000, 60),
    "20000-log-bins": (lambda: spectrum(20_000, np.geomspace), 20_000, 60),
    "64x64": (lambda: image(64), 10_000, 60),
    "512x512": (lambda: image(512), 500, 2),
}


def loop_per_replicate(null, alternative, grid, num):
    rng, fitter, mean = np.random.default_rng(1), TRFLSQFitter(), null(*grid)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        started = time.perf_counter()
        for _ in range(num):
            counts = rng.poisson(mean)
            for model in (null, alternative):
                fitter(model, *grid, counts, weights=1 / np.sqrt(np.maximum(counts, 1)))
        return (time.perf_counter() - started) / num


def speed(name):
    setup, num, peer_num = SPEED[name]
    null, alternative, grid = setup()
    peer, counts = (
        loop_per_replicate(null, alternative, grid, peer_num),
        np.random.default_rng(2).poisson(null(*grid)),
    )
    started = time.perf_counter()
    ppp_test(null, alternative, *grid, counts, num=num, rng=1, numcores=1)
    ours = (time.perf_counter() - started) / num
    return f"num={num:,}: {ours * 1e3:.3f} ms against {peer * 1e3:.1f} ms: {peer / ours:.0f} times"


def pvalue(case, index):
    null, alternative, grid = image(12) if case == "2-D source" else spectrum(100)
    rng, mean = np.random.default_rng([index, 4]), null(*grid)
    values, errors = (rng.normal(mean, 3), 3) if case == "1-D Gaussian" else (rng.poisson(mean / 10), None)
    return ppp_test(null, alternative, *grid, values, uncertainty=errors, num=39, rng=rng, numcores=1).pvalue


def calibration(count=200):
    with ProcessPoolExecutor() as pool:
        for case in ("1-D Poisson", "1-D Gaussian", "2-D source"):
            alarms = sum(p <= 0.05 for p in pool.map(pvalue, [case] * count, range(count), chunksize=10))
            agreement = stats.binomtest(alarms, count, 0.05).pvalue
            print(
                f"{case}: {alarms / count:.1%} of {count} with p ≤ 0.05; binomial p = {agreement:.2f}",
                flush=True,
            )
    x, truth, rng = (
        np.linspace(1, 10, 1000),
        models.PowerLaw1D(1.1, 1, 0.5, fixed={"x_0": True}),
        np.random.default_rng(5),
    )
    ratios = (
        np.array([PoissonFitter()(truth, x, rng.poisson(truth(x))).parameters for _ in range(count)])
        / truth.parameters
    )
    for name, own in zip(truth.param_names[::2], ratios.T[::2], strict=True):
        print(
            f"PoissonFitter, {truth(x).mean():.2f} counts a bin: {name}/truth = {own.mean():.3f} ± {stats.sem(own):.3f}"
        )


if __name__ == "__main__":
    each_in_a_process(
        __spec__.name, lambda name: speed(name) if name in SPEED else calibration() or "done", SPEED
    )

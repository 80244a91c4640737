"""Repeated simulation of what the PLR's tests check once: stated errors, and uniform p-values under the null.

python -m benchmarks.plr_validation [NAME ...]
"""

import logging
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy import stats
from sherpa.astro import ui

from astro_plr.sherpa import calc_goodness, calc_plr
from tests import setups, test_plr, toys

from .calibration import with_background


def bayes_factor_pull(index):
    """(estimate - truth, stated error), for ln BF from +5 to below -500."""
    if index % 2:
        z, width = [(0.1, 150), (2, 5), (8, 20), (32, 30)][index // 2 % 4]
        hypotheses = test_plr.normal_mean(z, mean=stats.norm(0, width))
        truth = stats.norm.logpdf(z) - stats.norm.logpdf(z, scale=np.hypot(1, width))
    else:
        flux, most = [(0, 150), (3, 10), (20, 50), (70, 120)][index // 2 % 4]
        hypotheses, log_ratio, log_prior = test_plr.poisson_line(flux, most, seed=index)
        truth = test_plr.log_fbf(log_ratio, log_prior, 0)
    result = toys.plr(hypotheses, seed=index)
    return result.log_bayes_factor - truth, result.log_bayes_factor_error, truth


def simulate(index, flux, background=None):
    """Replace the counts by a draw from a power law."""
    pl, rng = ui.get_model_component("pl"), np.random.default_rng([index, 3])
    pl.gamma, pl.ampl = 1.9, flux
    mean = ui.get_data().eval_model(ui.get_model())
    if background is not None:
        ui.get_bkg().counts = rng.poisson(background[0])
        mean = mean + background[1] * background[0]
    ui.get_data().counts = rng.poisson(mean)
    return rng


def calibrated(index):
    models = setups.emission("3c273.pi", pos=(2, 1.5, 3))
    ui.notice()
    ui.notice(1, 4)
    return calc_plr(*models, rng=simulate(index, 1.8e-4), numcores=1).calibrate(num=39).pvalue


def goodness(index, flux, wstat=False):
    _, background = with_background(0.15, 1.0) if wstat else (setups.emission("3c273.pi"), None)
    return calc_goodness(num=199, rng=simulate(index, flux, background), numcores=1).pvalue


STUDIES = {
    "bayes-factor": (bayes_factor_pull, 120, ()),
    "calibrate": (calibrated, 200, ()),
    "goodness, 0.1 counts a bin": (goodness, 400, (1.3e-5,)),
    "goodness, 1.5 counts a bin": (goodness, 400, (1.8e-4,)),
    "goodness, sparse wstat": (goodness, 400, (6e-5, True)),
}


def report(name):
    job, count, arguments = STUDIES[name]
    with ProcessPoolExecutor() as pool:
        values = np.array(list(pool.map(job, range(count), *([argument] * count for argument in arguments))))
    if job is bayes_factor_pull:
        misses, errors, truths = values.T
        covered = ", ".join(f"{(np.abs(misses) < n * errors).mean():.0%} within {n} sigma" for n in (1, 2))
        extent = f"ln BF from {truths.max():+.1f} to {truths.min():.0f}"
        return f"{count} cases, {extent}: largest error {np.abs(misses).max():.3f}; {covered}"
    # Monte Carlo p-values are discrete. Spreading each over its step makes them exactly uniform if all is well.
    step = np.diff(np.unique(values)).min()
    uniformity = stats.kstest(values - step * np.random.default_rng(0).random(count), "uniform").pvalue
    share = (values <= 0.05 + 1e-9).mean()
    return f"{count} data sets: {share:.1%} with p ≤ 0.05; Kolmogorov-Smirnov p = {uniformity:.2f}"


if __name__ == "__main__":
    logging.getLogger("sherpa").setLevel(logging.ERROR)
    for name in STUDIES:
        if not sys.argv[1:] or name.startswith(tuple(sys.argv[1:])):
            print(f"{name}: {report(name)}", flush=True)

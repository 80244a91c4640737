"""Is the whole procedure calibrated? Run calc_ppp on data sets simulated from the null.

    python -m benchmarks.calibration [--sets 1000] [NAME ...]

The data come from Sherpa's own prediction and NumPy, not from astro_plr's simulator.
"""

import argparse
import logging
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
from scipy import stats
from sherpa.astro import ui

from astro_plr.sherpa import calc_ppp
from tests import setups

# With 99 replicates, p <= 0.05 has a probability of exactly 5% if the procedure is right.
REPLICATES = 99


def background_spectrum(level):
    """A falling continuum with two instrumental lines, with a mean of ``level`` counts in the band."""
    rmf = ui.get_rmf()
    energy = (rmf.e_min + rmf.e_max) / 2
    shape = 1 + 3 * np.exp(-energy / 0.8)
    shape += 4 * np.exp(-0.5 * ((energy - 1.75) / 0.05) ** 2) + 3 * np.exp(
        -0.5 * ((energy - 2.15) / 0.06) ** 2
    )
    return level * shape / shape[ui.get_data().get_mask()].mean()


def with_background(level, alpha):
    models = setups.emission("3c273.pi", "wstat")
    data, background = ui.get_data(), ui.get_bkg()
    background.exposure, background.backscal = data.exposure, data.backscal / alpha
    return models, (background_spectrum(level), alpha)


def subtracted():
    models, background = with_background(3, 0.3)
    ui.group_width(8)
    ui.set_stat("chi2gehrels")
    ui.subtract()
    return models, background


SETUPS = {
    "cstat": lambda: (setups.emission("3c273.pi"), None),
    "chi-square": subtracted,
    "joint": lambda: (setups.joint(), None),
    "wstat-dominant": lambda: with_background(20, 0.5),
    "wstat-sparse": lambda: with_background(0.15, 1.0),
}


@cache
def prepare(name):
    logging.getLogger("sherpa").setLevel(logging.ERROR)
    (null, alternative), background = SETUPS[name]()
    null.gamma, null.ampl = (1.7, 2e-6) if name == "joint" else (1.9, 1.8e-4)
    means = {id: ui.get_data(id).eval_model(ui.get_model(id)) for id in ui.list_data_ids()}
    return null, alternative, means, background


def pvalue(name, index):
    null, alternative, means, background = prepare(name)
    rng = np.random.default_rng([index, 2027])
    for id, mean in means.items():
        if background is not None:
            expected, alpha = background
            ui.get_bkg(id).counts = rng.poisson(expected)
            mean = mean + alpha * expected
        ui.get_data(id).counts = rng.poisson(mean)
    return calc_ppp(null, alternative, num=REPLICATES, rng=rng, numcores=1).pvalue


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SETUPS))
    parser.add_argument("--sets", type=int, default=1000)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    print(
        "| Set-up | Data sets | p ≤ 0.01 | p ≤ 0.05 | p ≤ 0.5 | Binomial p of the 5% |\n|---|---|---|---|---|---|"
    )
    for name in options.names:
        with ProcessPoolExecutor(options.workers) as pool:
            values = np.array(
                list(pool.map(pvalue, [name] * options.sets, range(options.sets), chunksize=10))
            )
        counts = [int((values <= level + 1e-9).sum()) for level in (0.01, 0.05, 0.5)]
        shares = " | ".join(f"{count / options.sets:.1%}" for count in counts)
        agreement = stats.binomtest(counts[1], options.sets, 0.05).pvalue
        print(f"| {name} | {options.sets} | {shares} | {agreement:.2f} |", flush=True)


if __name__ == "__main__":
    main()

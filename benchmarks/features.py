"""Every test through every interface, with default settings and one core, on a spectrum and one ten times as long.

python -m benchmarks.features [sherpa | astropy | command] ...

The spectra hold no line. The peer is one replicate of plot_pvalue, or of a loop of astropy's fitter.
"""

import subprocess
import sys
import tempfile

import numpy as np
from astropy.table import Table
from sherpa.astro import ui

from astro_plr import modeling, sherpa

from .modeling import loop_per_replicate, spectrum
from .timing import each_in_a_process, plot_pvalue_per_replicate, seconds
from .unusual import calorimeter

SIZES = (700, 7_000)
RUN = {"rng": 1, "numcores": 1}


def timed(functions, null, alternative, *data):
    both, alone = (null, alternative, *data), (null, *data)
    arguments = {"ppp": both, "plr": both, "goodness": alone, "limit": both, "search": alone}
    return {
        test: seconds(function, *own, **RUN)[0]
        for (test, own), function in zip(arguments.items(), functions, strict=True)
    }


def in_sherpa(size):
    def setup():
        return calorimeter(size, position=(0.4, 0.31, 0.29 + size / 2000))

    functions = (
        sherpa.calc_ppp,
        sherpa.calc_plr,
        sherpa.calc_goodness,
        sherpa.calc_upper_limit,
        sherpa.search_lines,
    )
    times = timed(functions, *setup())
    ui.set_rng(np.random.default_rng(1))
    return times | {"peer": plot_pvalue_per_replicate(*setup(), 3)}


def counts(size):
    null, alternative, (x,) = spectrum(size, np.geomspace)
    return null, alternative, x, np.random.default_rng(2).poisson(null(x))


def in_astropy(size):
    null, alternative, x, values = counts(size)
    functions = (
        modeling.ppp_test,
        modeling.plr_test,
        modeling.goodness,
        modeling.upper_limit,
        modeling.search_lines,
    )
    return timed(functions, null, alternative, x, values) | {
        "peer": loop_per_replicate(null, alternative, (x,), 30)
    }


def on_the_command_line(size):
    """From the start of Python, with the choice of a continuum."""
    commands = {test: ["line", "--test", test] for test in ("ppp", "plr", "goodness", "limit")} | {
        "search": ["search"]
    }
    start = [sys.executable, "-c", "import sys, astro_plr.cli; sys.exit(astro_plr.cli.main())"]
    with tempfile.TemporaryDirectory() as folder:
        Table(counts(size)[2:], names=("energy", "counts")).write(path := f"{folder}/spectrum.csv")
        options = [path, "--seed", "1", "--numcores", "1"]
        return {
            test: seconds(subprocess.run, [*start, *own, *options], check=True, capture_output=True)[0]
            for test, own in commands.items()
        }


INTERFACES = {"sherpa": in_sherpa, "astropy": in_astropy, "command": on_the_command_line}


def measure(name):
    return "".join(
        f"\n  {size:,} bins, seconds: "
        + ", ".join(f"{test} {time:.3g}" for test, time in INTERFACES[name](size).items())
        for size in SIZES
    )


if __name__ == "__main__":
    each_in_a_process(__spec__.name, measure, INTERFACES)

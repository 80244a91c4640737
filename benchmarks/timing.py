"""What the speed benchmarks share."""

import logging
import subprocess
import sys
import time

from sherpa.astro import ui
from threadpoolctl import threadpool_limits

logging.getLogger("sherpa").setLevel(logging.ERROR)


def seconds(function, *arguments, **keywords):
    """Wall time on one thread, and the function's value."""
    with threadpool_limits(1):
        started = time.perf_counter()
        value = function(*arguments, **keywords)
        return time.perf_counter() - started, value


def plot_pvalue_per_replicate(null, alternative, num):
    """Seconds for each replicate of plot_pvalue with neldermead. Its two fits of the real data count as one."""
    ui.set_method("neldermead")
    ui.set_source(null)
    ui.fit()
    start = alternative.thawedpars
    convolution = ui.get_response()
    elapsed, _ = seconds(ui.get_pvalue_plot, null, alternative, convolution, num=num, numcores=1, recalc=True)
    alternative.thawedpars = start
    return elapsed / (num + 1)


def each_in_a_process(module, measure, defaults):
    """Measure the cases named on the command line, so that none profits from another's caches or peak memory."""
    names = sys.argv[1:] or list(defaults)
    if len(names) == 1:
        print(f"{names[0]}: {measure(names[0])}", flush=True)
        return
    for name in names:
        subprocess.run([sys.executable, "-m", module, name], check=True)

"""What the speed benchmarks share."""

import logging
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
    elapsed, _ = seconds(
        ui.get_pvalue_plot, null, alternative, ui.get_response(), num=num, numcores=1, recalc=True
    )
    alternative.thawedpars = start
    return elapsed / (num + 1)

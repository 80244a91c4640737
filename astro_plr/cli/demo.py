"""``astro-plr demo``."""

import logging
import time
from itertools import count
from pathlib import Path

from matplotlib.figure import Figure

from ..core.errors import InputError


def run_demo(num: int, seed: int, plot: str | None) -> None:
    figure = Figure(layout="constrained")
    path = _unused_name() if plot is None else Path(plot)
    if path.suffix[1:].lower() not in (formats := figure.canvas.get_supported_filetypes()):
        raise InputError(f"The name of the plot must end in one of {', '.join(formats)}, unlike {path}.")
    # Sherpa warns, as it is imported, of optional parts that the demo does not need.
    logging.disable(logging.WARNING)
    try:
        from ..sherpa.demo import search_3c273

        print("Is there a narrow emission line between 1 and 6.5 keV in Chandra's spectrum of 3C 273?\n")
        started = time.perf_counter()
        result = search_3c273(num, seed)
    finally:
        logging.disable(logging.NOTSET)
    print(result)
    print(
        f"\nWith no line there, {result.pvalue:.0%} of such spectra would show a bump at least this strong."
    )
    result.plot(figure.subplots())
    figure.savefig(path, dpi=130)
    print(f"That took {time.perf_counter() - started:.1f} s. The plot is in {path}.")


def _unused_name() -> Path:
    names = (Path(f"astro-plr-demo{f'-{n}' if n > 1 else ''}.png") for n in count(1))
    return next(name for name in names if not name.exists())

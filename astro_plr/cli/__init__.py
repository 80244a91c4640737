"""The ``astro-plr`` command: arguments in, result out."""

import argparse
import sys
from collections.abc import Sequence

from ..core.errors import ConvergenceError, InputError


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="astro-plr", description="Is this line real? Calibrated tests.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    summary = "search the Chandra spectrum of 3C 273 that Sherpa ships for an emission line"
    demo = commands.add_parser("demo", help=summary, description=summary)
    demo.add_argument("--num", type=int, default=20_000, help="data sets to simulate (default: %(default)s)")
    demo.add_argument("--seed", type=int, default=1, help="random seed (default: %(default)s)")
    demo.add_argument(
        "--plot", metavar="FILE", help="where to save the plot (default: a new astro-plr-demo*.png)"
    )
    demo.set_defaults(run=_demo)
    options = parser.parse_args(arguments)
    try:
        options.run(options)
    except (InputError, ConvergenceError, ModuleNotFoundError, OSError) as error:
        print(f"astro-plr: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _demo(options: argparse.Namespace) -> None:
    from .demo import run_demo

    run_demo(options.num, options.seed, options.plot)

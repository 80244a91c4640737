"""The distribution of any test statistic over posterior-predictive replicates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from tqdm.auto import tqdm

from ..core.arrays import Array
from ..core.problem import Problem
from .options import MOST_REPLICATES, Options, Stream
from .pvalues import tail_probability
from .workers import Workers

DEFAULT_PRECISION = 0.1
_FEWEST_BY_DEFAULT, _MOST_BY_DEFAULT = 2_000, 20_000

Statistic = Callable[[Array, Array], Array]
"""Maps (data sets, their true parameters) to one row each: the statistic, NaN if it failed, then anything."""


@dataclass(frozen=True)
class Simulator:
    """Data sets simulated from a problem at draws from its posterior."""

    problem: Problem
    draws: Array

    def __call__(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        truth = self.draws[rng.integers(len(self.draws), size=count)]
        return self.problem.simulate(truth, rng), truth


def simulate_null(
    simulator: Simulator,
    statistic: Statistic,
    observed: float,
    batch: int,
    options: Options,
    stream: Stream = Stream.REPLICATES,
) -> tuple[Array, Array]:
    """The statistic's rows and the true parameters, for ``num`` replicates or until the p-value is precise.

    A failed replicate's statistic becomes infinite, so that it counts against a detection.
    """
    rounds: list[tuple[Array, Array]] = []
    sizes: list[int] = []

    def job(task: tuple[int, int]) -> tuple[Array, Array]:
        index, size = task
        data, truth = simulator(size, options.stream(stream, index))
        rows = statistic(data, truth)
        rows[np.isnan(rows[:, 0]), 0] = np.inf
        return rows, truth

    workers = Workers(job, options)
    hidden = None if options.progress is None else not options.progress
    with tqdm(disable=hidden, delay=0 if options.progress else 2, unit=" replicates", leave=False) as bar:
        while more := _still_needed(
            np.concatenate([[], *(rows[:, 0] for rows, _ in rounds)]), observed, options
        ):
            first, count = len(sizes), -(-more // batch)
            sizes += [more // count + (index < more % count) for index in range(count)]
            bar.total = sum(sizes)
            for rows, truth in workers.map(list(enumerate(sizes))[first:]):
                rounds.append((rows, truth))
                bar.update(len(rows))
    return np.concatenate([rows for rows, _ in rounds]), np.concatenate([truth for _, truth in rounds])


def _still_needed(values: Array, observed: float, options: Options) -> int:
    done = len(values)
    if options.num is not None:
        return options.num - done
    if not done:
        return _FEWEST_BY_DEFAULT
    precision, most = (
        (options.precision, MOST_REPLICATES) if options.precision else (DEFAULT_PRECISION, _MOST_BY_DEFAULT)
    )
    pvalue, error = tail_probability(values, observed)
    if error <= precision * pvalue:
        return 0
    wanted = 1.1 * done * (error / (precision * pvalue)) ** 2
    return int(min(wanted, 8 * done, most)) - done

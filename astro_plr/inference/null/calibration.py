"""The distribution of any test statistic, by direct simulation of posterior-predictive replicates."""

from dataclasses import dataclass

import numpy as np

from astro_plr.core.arrays import Array
from astro_plr.core.problem import Problem
from astro_plr.core.pvalues import tail_probability
from astro_plr.running.batches import Run
from astro_plr.running.options import MOST_REPLICATES, Options, Stream

from .outcomes import Outcomes, Statistic, measure

# These give a p-value above 1/6 to the default precision of 10%, so a test that finds nothing ends here.
FIRST_REPLICATES = 500
# Costly replicates begin with fewer, whose work adds up to about a second. The fewest give p > 0.5 to 10%.
_WORK_IN_FIRST_REPLICATES = 4_000_000
FEWEST_REPLICATES = 100
# Limits on the time that is spent unasked. The first gives p = 0.005 to 10%, and the second alpha = 5e-5.
MOST_BY_DEFAULT = 20_000
_MOST_FOR_A_THRESHOLD = 2_000_000
# If none of this many replicates reaches the observed statistic, no affordable number gives a precise p-value.
_ENOUGH_TO_GIVE_UP = 200_000
# A p-value's relative error is about 1 when no replicate reaches the observed statistic, and 0.7 when one does.
_ERROR_WITHOUT_EXCEEDANCES = 0.9
# The number of replicates needed is itself an estimate. So take a few more, but approach a large number in stages.
_MARGIN = 1.1
_MOST_GROWTH = 8


@dataclass(frozen=True)
class Simulator:
    """Simulates data sets from a problem, at ``draws`` from its posterior."""

    problem: Problem
    draws: Array

    def truths(self, count: int, rng: np.random.Generator) -> Array:
        """The true parameters of ``count`` replicates, picked at random from the draws."""
        return self.draws[rng.integers(len(self.draws), size=count)]

    def __call__(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """``count`` data sets, and the true parameters of each."""
        truth = self.truths(count, rng)
        return self.problem.simulate(truth, rng), truth


@dataclass
class DirectSample:
    """Replicates of a statistic. Unless the user fixed their number, more are simulated as questions need them."""

    run: Run
    options: Options
    outcomes: Outcomes

    @property
    def statistics(self) -> Array:
        """The statistic of each replicate so far."""
        return self.outcomes["statistic"]

    def extend_for_pvalue(self, observed: float, most_by_default: int = MOST_BY_DEFAULT) -> None:
        """Simulate until the p-value of ``observed`` has the wanted precision, or that proves out of reach."""
        if self.options.num is not None:
            return
        most = most_by_default if self.options.precision is None else MOST_REPLICATES
        while len(self.outcomes) < most:
            done = len(self.outcomes)
            pvalue, error = tail_probability(self.statistics, observed)
            needed = done * (error / (self.options.wanted_precision * pvalue)) ** 2
            never_reached = done >= _ENOUGH_TO_GIVE_UP and error > _ERROR_WITHOUT_EXCEEDANCES * pvalue
            if needed <= done or (never_reached and needed > MOST_REPLICATES):
                return
            total = int(min(_MARGIN * needed, _MOST_GROWTH * done, most))
            self.outcomes = self.run.extend(total - done)

    def extend_for_threshold(self, alpha: float) -> None:
        """Simulate until a tail of probability ``alpha`` has the wanted precision, if that is affordable."""
        done = len(self.outcomes)
        needed = int(1 / (alpha * self.options.wanted_precision**2))
        if self.options.num is None and done < needed <= _MOST_FOR_A_THRESHOLD:
            self.outcomes = self.run.extend(needed - done)


def affordable_replicates(work: float) -> int:
    """How many replicates to begin with, if each takes this much ``work``."""
    return int(np.clip(_WORK_IN_FIRST_REPLICATES / max(work, 1), FEWEST_REPLICATES, FIRST_REPLICATES))


def start_direct_sample(
    simulator: Simulator,
    statistic: Statistic,
    observed: float,
    batch: int,
    options: Options,
    key: tuple[int, ...],
    first: int = FIRST_REPLICATES,
) -> DirectSample:
    """A sample of ``options.num`` replicates, or else of ``first``. ``key`` names its random numbers."""

    def simulation(size: int, rng: np.random.Generator) -> Outcomes:
        data, truth = simulator(size, rng)
        return measure(statistic, data, truth)

    run = Run(simulation, batch, options, key, observed)
    return DirectSample(run, options, run.extend(options.num or first))


def simulate_outcomes(
    simulator: Simulator,
    statistic: Statistic,
    observed: float,
    batch: int,
    options: Options,
    stream: Stream = Stream.REPLICATES,
) -> Outcomes:
    """The outcomes of ``options.num`` replicates, or else of enough to make the p-value of ``observed`` precise."""
    sample = start_direct_sample(simulator, statistic, observed, batch, options, (stream,))
    sample.extend_for_pvalue(observed)
    return sample.outcomes

"""The global p-value of a search's peak."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from astro_plr.core.pvalues import critical_value, tail_probability
from astro_plr.fitting.ratio.statistic import LikelihoodRatio
from astro_plr.inference.null.calibration import FEWEST_REPLICATES, FIRST_REPLICATES, MOST_BY_DEFAULT
from astro_plr.inference.null.replicates import Replicates
from astro_plr.inference.ppp import FEWEST_EXCEEDANCES, MOST_DIRECT_IN_A_SEARCH, RARE_BELOW, NullDistribution
from astro_plr.running.batches import Run
from astro_plr.running.options import Options, Stream

from .chi_bar import has_known_gaussian_errors
from .crossings import ACCURACY, Crossings, crossings_of
from .lists.replicates import ScannedRatio
from .lists.tail import scan_tail
from .screening import Screen, screened_pvalue, trained_screen

# All lines beyond this many sigma share one simulation, which bounds their p-values near 1e-30.
MOST_SIGMA_IN_A_SEARCH = 12.0
# The first replicates hold this many bins in all. Even the fewest would reveal a formula that is 50% off.
_BINS_IN_FIRST_REPLICATES = 1_000_000
# Fits on every bin take at least this many times as long as those on windows.
_COST_OF_EVERY_BIN = 4
# Less than once in a thousand times does noise get this many sigma beyond the highest of the first replicates.
_FAR_BEYOND_IN_SIGMA = 1.0


class Verdict(NamedTuple):
    """A p-value, its Monte Carlo error, and whether the true one is only known to be smaller."""

    pvalue: float
    error: float
    is_upper_bound: bool


def verdict_on(statistic: float, distribution: NullDistribution) -> Verdict:
    """The p-value of T = ``statistic``."""
    replicates = distribution.replicates
    ratio, options = replicates.ratio, replicates.options
    if (
        isinstance(ratio, ScannedRatio)
        and has_known_gaussian_errors(ratio.likelihood)
        and options.num is None
    ):
        tested = replicates.uncertainty.as_if_known(statistic)
        if tail_probability(distribution.direct.statistics, tested)[0] < RARE_BELOW:
            most = MOST_SIGMA_IN_A_SEARCH**2
            pvalue, error = scan_tail(
                ratio, min(tested, most), options.wanted_precision, options.stream(Stream.TAILS)
            )
            return Verdict(pvalue, error, tested > most)
    test = distribution.test(statistic, MOST_SIGMA_IN_A_SEARCH)
    return Verdict(test.pvalue, test.pvalue_error, test.is_upper_bound)


@dataclass(frozen=True, eq=False)
class HighestPeak(NullDistribution):
    """The distribution of the T of the highest peak of noise. `highest_peak` makes one.

    Where its first replicates are too few, a p-value comes from the ``formula`` if they bear that out, or else
    from injections if it is small, or else from more replicates, which are screened.
    """

    formula: Crossings | None = None
    _screened_runs: dict[float, Run] = field(default_factory=dict, repr=False)
    """By the threshold that each is aimed at."""

    @cached_property
    def crossings(self) -> Crossings | None:
        """The formula, if it has passed its check."""
        return self.formula if self.formula and self.formula.agrees_with(self.direct.statistics) else None

    def verdict(self, statistic: float, precision: float | None = None) -> Verdict:
        """The global p-value of T = ``statistic``. A rougher ``precision`` than the options' may save replicates."""
        options = self.replicates.options
        precision = max(precision or 0, options.wanted_precision)
        tested = self.replicates.uncertainty.as_if_known(statistic)
        pvalue, error = tail_probability(self.direct.statistics, tested)
        if error <= precision * pvalue:
            return Verdict(pvalue, error, False)
        if self.crossings is not None:
            return verdict_by_formula(tested, self.crossings)
        if options.num is None and options.precision is None and _is_worth_screening(self.replicates.ratio):
            if not self._needs_importance_sampling(pvalue):
                return self._screened_verdict(tested, precision, MOST_BY_DEFAULT)
            if self._sample_tail(tested, MOST_SIGMA_IN_A_SEARCH) is None:
                return self._screened_verdict(tested, precision, MOST_DIRECT_IN_A_SEARCH)
        return verdict_on(statistic, self)

    def known_threshold(self, pvalue: float) -> float | None:
        """The T that has this p-value, or None if the replicates so far are too few to fix it."""
        if self.crossings is not None:
            known = self.crossings.threshold(pvalue)
        elif pvalue * len(self.direct.statistics) >= FEWEST_EXCEEDANCES:
            known = critical_value(self.direct.statistics, pvalue)
        else:
            return None
        return self.replicates.uncertainty.as_estimated(known)

    def _screened_verdict(self, tested: float, precision: float, most: int) -> Verdict:
        direct = self.direct.statistics
        # All the lines that are far beyond the first replicates share one run.
        aim = min(tested, (np.sqrt(direct.max()) + _FAR_BEYOND_IN_SIGMA) ** 2)
        if aim not in self._screened_runs:
            key = (Stream.REPLICATES, *self.key, 1 + len(self._screened_runs))
            self._screened_runs[aim] = self._screen.run(aim, key)
        return Verdict(*screened_pvalue(self._screened_runs[aim], direct, tested, precision, most))

    @cached_property
    def _screen(self) -> Screen:
        rng = self.replicates.options.stream(Stream.PILOT, *self.key)
        return trained_screen(self.replicates, self._statistic, rng)


def highest_peak(replicates: Replicates, key: tuple[int, ...]) -> HighestPeak:
    """The distribution for a set-up. ``key`` names its random numbers."""
    ratio = replicates.ratio
    has_formula = may_use_formula(replicates.options) and not isinstance(ratio, ScannedRatio)
    formula = crossings_of(ratio) if has_formula else None
    first = FIRST_REPLICATES
    if formula is not None:
        first = fewer_replicates(ratio.models.null.size)
    elif replicates.options.precision is None and _is_worth_screening(ratio):
        first = fewer_replicates(_COST_OF_EVERY_BIN * ratio.models.null.size)
    return HighestPeak(replicates, key, first, formula)


def _is_worth_screening(ratio: LikelihoodRatio) -> bool:
    """Whether a replicate's fits cost much more than its scan. Those on windows do not, and a list has none."""
    on_every_bin = ratio.windowing is None and ratio.stand_in is None and not isinstance(ratio, ScannedRatio)
    return on_every_bin and len(ratio.setup.scans) == 1


def may_use_formula(options: Options) -> bool:
    """Whether the user has asked neither for a number of replicates nor for more than the formula's accuracy."""
    return options.num is None and options.wanted_precision >= ACCURACY


def fewer_replicates(bins: int) -> int:
    """How many replicates of so many bins come first, if there is a quicker way on from them."""
    return int(np.clip(_BINS_IN_FIRST_REPLICATES // bins, FEWEST_REPLICATES, FIRST_REPLICATES))


def verdict_by_formula(statistic: float, crossings: Crossings) -> Verdict:
    """The p-value of T = ``statistic`` under known noise."""
    most = MOST_SIGMA_IN_A_SEARCH**2
    pvalue = crossings.pvalue(min(statistic, most))
    return Verdict(pvalue, ACCURACY * pvalue, statistic > most)

"""Weighted replicates that give a small p-value precisely, and the checks that their weights can be trusted."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from astro_plr.core.arrays import Array
from astro_plr.core.pvalues import tail_probability
from astro_plr.inference.null.outcomes import Outcomes, Statistic
from astro_plr.inference.null.replicates import Replicates
from astro_plr.running.batches import Run
from astro_plr.running.options import MOST_REPLICATES, Stream
from astro_plr.sampling import diagnostics as weight_diagnostics

from .fitted import FittedSignals
from .injections import build_injector, can_inject
from .proposal import GridSignals, TiltedRuns
from .raw_values import describe_raw_values

# Beyond this many sigma a p-value is too small for a floating-point number.
MOST_SIGMA = 36.0
# When the observed T is out of reach, a lower one gives a bound. Below this many sigma, p = 3e-6 at a known place,
# that bound would be little better than direct simulation's.
_LEAST_SIGMA_FOR_A_BOUND = 4.5
# A bound from this many sigma already says that a line is beyond doubt. A tighter one is worth only this share of
# what a p-value may cost.
_ENOUGH_SIGMA_FOR_A_BOUND = 7.5
_COST_SHARE_OF_A_BOUND = 0.1
# From about this much work, careful fits take several milliseconds a replicate. Tuning a proposal then takes minutes,
# which a line that is beyond doubt is not worth unless the user gives a precision.
_COSTLY_WORK = 20_000
# This many of those replicates take about a minute. A p-value that needs more gives way to a bound.
_MOST_COSTLY_REPLICATES = 4000
# The strength is lowered in small steps until it is affordable, which is quick to check. The threshold is lowered in
# large steps until its weights pass, since each try is a whole run.
_STRENGTH_STEP = 0.9
_THRESHOLD_DIVISOR = 3
# √T scatters by 1 about the injected strength, so a run also serves thresholds this many sigma from its own.
_REUSE_WITHIN_SIGMA = 0.5
# The draws of the null that give the typical variances. Those only shape the injections, so a few are enough.
_TYPICAL_DRAWS = 32

# The first round, which leaves some hundreds of weights above the threshold from which to judge them.
_FIRST_REPLICATES = 1000
# For a rough bound, about a hundred such weights will do.
_FIRST_REPLICATES_OF_A_BOUND = 300
# A run ends when it is as long as weights of this relative variance would need, for a precision of 10% or better.
_LARGEST_RELATIVE_VARIANCE = 1000
_PRECISION_FOR_LENGTH = 0.1
# With a larger relative error than this, the estimate of the error is itself unreliable.
_WORST_PRECISION = 0.15
# A bound lies orders of magnitude above the p-value, so it can be rougher, if it would cost more than this share.
_PRECISION_OF_A_BOUND = 0.3
_COST_SHARE_OF_A_PRECISE_BOUND = 0.02
# Well-aimed injections exceed the threshold about half the time. Below this share they have missed.
_LEAST_SHARE_EXCEEDING = 0.02
# The number of replicates needed is itself an estimate. So take a few more, but approach a large number in stages.
_MARGIN = 1.2
_MOST_GROWTH = 4

# Vehtari et al. (2024), JMLR 25, 72: an estimate is reliable below a Pareto k of 0.7, and above 1 the weights seem to
# have no mean. A short run can show a large k by chance, so only a long one is given up for it.
_RELIABLE_PARETO_K = 0.7
_HOPELESS_PARETO_K = 1.0
_REPLICATES_TO_GIVE_UP = 12_000
# The largest fifth of the weights must take this many different values for a distribution to be fitted to them.
_FEWEST_DISTINCT_WEIGHTS = 10


@dataclass(frozen=True)
class WeightedSample:
    """Importance-sampled replicates. The ``weights`` average 1, and give a precise p-value for T = ``threshold``."""

    outcomes: Outcomes
    weights: Array
    threshold: float
    diagnostics: dict[str, Any]


@dataclass(frozen=True)
class _AimedRun:
    """A run whose injections have about this ``strength``."""

    strength: float
    run: Run


@dataclass
class TailSampler:
    """Makes importance samples for thresholds of T, reusing what it can. `build_tail_sampler` makes one."""

    signals: GridSignals | FittedSignals
    runs: TiltedRuns
    precision: float
    is_costly: bool
    """Whether replicates are so slow that a T beyond doubt gets a bound, unless its p-value comes easily."""
    _samples: dict[tuple[float, bool], WeightedSample | None] = field(default_factory=dict)
    """By their threshold, and by whether they are only for a bound."""
    _latest: _AimedRun | None = None

    def sample(self, observed: float, most_sigma: float, highest_by_chance: float) -> WeightedSample | None:
        """A sample for T = ``observed`` or else for a lower threshold, whose p-value is then an upper bound.

        The threshold is lowered if it is beyond ``most_sigma``², if its injections are too many, or if its weights
        fail their checks. The answer is None if no useful threshold works: one above ``highest_by_chance``, the
        largest T of the direct simulations.
        """
        least_sigma = max(_LEAST_SIGMA_FOR_A_BOUND, np.sqrt(max(highest_by_chance, 0)))
        while not self.signals.is_affordable(min(most_sigma, np.sqrt(observed))):
            most_sigma *= _STRENGTH_STEP
            if most_sigma < least_sigma:
                return None
        if observed > most_sigma**2:
            most_sigma = self.sigma_for_a_bound(most_sigma)
        threshold = min(observed, most_sigma**2)
        while True:
            key = (threshold, threshold < observed)
            if key not in self._samples:
                self._samples[key] = (
                    self._bound_at(threshold) if threshold < observed else self._sample_at(threshold)
                )
            if self._samples[key] is not None:
                return self._samples[key]
            if self._is_luxury(threshold):
                threshold = _ENOUGH_SIGMA_FOR_A_BOUND**2
            else:
                threshold /= _THRESHOLD_DIVISOR
            if threshold < least_sigma**2:
                return None

    def sigma_for_a_bound(self, most_sigma: float) -> float:
        """The strength, up to ``most_sigma``, beyond which a tighter bound is not worth its cost."""
        while _STRENGTH_STEP * most_sigma > _ENOUGH_SIGMA_FOR_A_BOUND:
            if self.signals.is_affordable(most_sigma, _COST_SHARE_OF_A_BOUND):
                break
            most_sigma *= _STRENGTH_STEP
        return most_sigma

    def _is_luxury(self, threshold: float) -> bool:
        """Whether a sample for this threshold would be slow, and would say no more than a bound does."""
        return self.is_costly and threshold > _ENOUGH_SIGMA_FOR_A_BOUND**2

    def _bound_at(self, threshold: float) -> WeightedSample | None:
        """A sample for a bound. Unless that is cheap, a rough one is tried first, which needs no pilots."""
        is_cheap = self.signals.is_affordable(np.sqrt(threshold), _COST_SHARE_OF_A_PRECISE_BOUND)
        if is_cheap and not self.is_costly:
            return self._sample_at(threshold)
        proposal = self.signals.plain_proposal(self.runs, threshold)
        if proposal is None:
            return None
        run = self.runs.start(proposal, threshold)
        rough = _extend_until_reliable(run, threshold, _PRECISION_OF_A_BOUND, _REPLICATES_TO_GIVE_UP)
        # A tuned proposal has several times as many injections.
        if rough is None and self.signals.is_affordable(np.sqrt(threshold), _COST_SHARE_OF_A_BOUND):
            return self._sample_at(threshold)
        return rough

    def _sample_at(self, threshold: float) -> WeightedSample | None:
        """A sample for exactly this threshold, or None if its weights fail their checks.

        The latest run is tried first if it was aimed nearby. The lines of a search are often of like strength, and
        building a proposal costs more than simulating from it.
        """
        strength = np.sqrt(threshold)
        if self._latest is not None and abs(self._latest.strength - strength) < _REUSE_WITHIN_SIGMA:
            sample = self._precise_sample(self._latest.run, threshold)
            if sample is not None:
                return sample
        # The old run's tilts can be large, so they are freed before the next are made.
        self._latest = None
        proposal = self.signals.proposal(self.runs, threshold, may_tune=not self._is_luxury(threshold))
        if proposal is None:
            return None
        self._latest = _AimedRun(strength, self.runs.start(proposal, threshold))
        return self._precise_sample(self._latest.run, threshold)

    def _precise_sample(self, run: Run, threshold: float) -> WeightedSample | None:
        most = min(
            _LARGEST_RELATIVE_VARIANCE / min(self.precision, _PRECISION_FOR_LENGTH) ** 2, MOST_REPLICATES
        )
        if self._is_luxury(threshold):
            most = _MOST_COSTLY_REPLICATES
        return _extend_until_reliable(run, threshold, min(self.precision, _WORST_PRECISION), most)


def build_tail_sampler(
    replicates: Replicates, statistic: Statistic, key: tuple[int, ...], direct: Outcomes
) -> TailSampler:
    """A sampler whose injections are made about a typical draw of the null. ``key`` names its random numbers.

    An alternative with no switch takes its first signals from the ``direct`` replicates.
    """
    ratio = replicates.ratio
    rng = replicates.options.stream(Stream.TAILS)
    draws = replicates.simulator.truths(_TYPICAL_DRAWS, rng)
    means = ratio.models.null.predict(draws)
    raw = describe_raw_values(ratio.likelihood, means, rng)
    # The medians of correlated parameters need not fit the data. The draw nearest to the average prediction does.
    chi_squares = (means - means.mean(0)) ** 2 @ raw.net_inverse_variance
    typical = draws[chi_squares.argmin()]
    signals: GridSignals | FittedSignals
    if can_inject(ratio):
        signals = GridSignals(build_injector(ratio, raw, typical))
    else:
        _, (null_jacobian,) = ratio.models.null.linearise(typical[None])
        signals = FittedSignals(raw, ratio.models, null_jacobian, direct)
    runs = TiltedRuns(replicates, statistic, key)
    return TailSampler(signals, runs, replicates.options.wanted_precision, _is_costly(replicates))


def _is_costly(replicates: Replicates) -> bool:
    """Whether the replicates are large and have no short cut, and the user has not asked for a precision."""
    ratio = replicates.ratio
    return ratio.effort.careful and ratio.work > _COSTLY_WORK and replicates.options.precision is None


def _extend_until_reliable(
    run: Run, threshold: float, precision: float, most: float
) -> WeightedSample | None:
    """The run's replicates, once there are enough to give the p-value of ``threshold`` to that relative error.

    None if the injections miss the threshold, if the weights have too heavy a tail, or if ``most`` are too few.
    """
    first = _FIRST_REPLICATES if precision < _PRECISION_OF_A_BOUND else _FIRST_REPLICATES_OF_A_BOUND
    more = max(first - len(run), 0)
    while len(run) + more <= most:
        outcomes = run.extend(more)
        count = len(outcomes)
        weights = np.exp(outcomes["log_weight"])
        exceeds = outcomes["statistic"] >= threshold
        if np.count_nonzero(weights[exceeds]) < _LEAST_SHARE_EXCEEDING * count:
            return None
        pareto_k = _pareto_k(outcomes["log_weight"][exceeds])
        if pareto_k > _HOPELESS_PARETO_K and count > _REPLICATES_TO_GIVE_UP:
            return None

        pvalue, error = tail_probability(outcomes["statistic"], threshold, weights)
        # The error falls as the root of the number of replicates.
        growth_needed = (error / (precision * pvalue)) ** 2
        if growth_needed > 1:
            more = int(count * (min(_MARGIN * growth_needed, _MOST_GROWTH) - 1))
        elif pareto_k < _RELIABLE_PARETO_K:
            # The weights below the threshold are noisy and play no part in the p-value. Scale them to the remainder.
            weights[~exceeds] *= (1 - pvalue) * count / max(weights[~exceeds].sum(), 1e-300)
            diagnostics = {"pareto_k": pareto_k, "effective_exceedances": (pvalue / error) ** 2}
            return WeightedSample(outcomes, weights, threshold, diagnostics)
        else:
            # The error looks small, but a heavy tail can hide rare large weights. Double the run and look again.
            more = count
    return None


def _pareto_k(log_weights: Array) -> float:
    """The shape k of a generalised Pareto distribution fitted to the largest weights. The larger, the heavier the tail.

    With few counts the weights take only a few values. They then have no tail, and k is given as 0.
    """
    largest = log_weights[log_weights >= np.quantile(log_weights, 0.8)]
    if len(np.unique(largest.round(3))) < _FEWEST_DISTINCT_WEIGHTS:
        return 0.0
    with np.errstate(all="ignore"):
        return weight_diagnostics.pareto_k(log_weights)

"""The likelihood-ratio test, calibrated by posterior-predictive simulation.

Protassov, van Dyk, Connors, Kashyap & Siemiginowska (2002), ApJ 571, 545.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import log, sqrt

import numpy as np

from astro_plr.core.arrays import Array
from astro_plr.core.problem import Hypotheses
from astro_plr.core.pvalues import critical_value, tail_probability
from astro_plr.fitting.ratio.statistic import LikelihoodRatio
from astro_plr.results.ppp import PPPResult
from astro_plr.running.options import Options, Stream
from astro_plr.running.progress import stage
from astro_plr.running.threads import single_threaded

from .measure.fields import feature_fields
from .measure.lines import USUAL, LineOptions
from .measure.scan_map import scan_maps
from .null.calibration import (
    FIRST_REPLICATES,
    MOST_BY_DEFAULT,
    DirectSample,
    affordable_replicates,
    start_direct_sample,
)
from .null.outcomes import Statistic, fields_of, ppp_result, with_textbook_statistic
from .null.replicates import Replicates, prepare_replicates
from .tails.sampler import MOST_SIGMA, TailSampler, WeightedSample, build_tail_sampler

# A threshold that fewer replicates exceed is uncertain by more than 45% in its false-alarm rate.
FEWEST_EXCEEDANCES = 5
# Above this p-value, direct simulation is as quick as importance sampling.
RARE_BELOW = 0.015
# A signal below one sigma is lost in the noise, so injecting it cannot help.
_LEAST_T_TO_INJECT = 1
# Data too large for importance sampling are slow to fit too. This many replicates still tell 3 sigma from less.
MOST_DIRECT_IN_A_SEARCH = 2000
# A replicate's T ties with the observed one if it falls short by less than both of these: the fits' own inaccuracy.
_TIE_ABSOLUTE = 5e-3
_TIE_RELATIVE = 1e-3
# Each guess at a threshold costs an importance sample, and direct simulation is still there if all miss.
_THRESHOLD_GUESSES = 3
# If the user asks for more replicates than this, the p-value with the errors as given has only the default precision.
_MOST_BESIDE_THE_TEST = 2000
# The contours of a scan's figure: 68, 90 and 99% as papers draw them, and 3, 4 and 5 sigma.
_CONTOUR_PVALUES = (0.32, 0.1, 0.01, 1.35e-3, 3.17e-5, 2.87e-7)


@single_threaded
def calibrate_likelihood_ratio(
    hypotheses: Hypotheses, options: Options, lines: LineOptions = USUAL
) -> PPPResult:
    """The posterior-predictive p-value of the observed T, the null's minimum less the alternative's."""
    lines.check(hypotheses.source)
    return calibrate(prepare_replicates(hypotheses, options), lines)


def calibrate(replicates: Replicates, lines: LineOptions = USUAL) -> PPPResult:
    """The same, for models that are already set up."""
    distribution = NullDistribution(replicates)
    statistic = replicates.observed.statistic
    with stage(replicates.options, f"T = {statistic:.5g}. Simulating the null"):
        test = distribution.test(statistic)
    with stage(replicates.options, f"T = {statistic:.5g}, p = {test.pvalue:.2g}. Measuring the feature"):
        fields = feature_fields(replicates, lines)
    thresholds = _known_thresholds(distribution.direct.statistics, test)
    result = replace(
        test,
        scans=tuple(scan_maps(replicates, fields["parameter_units"])),
        thresholds=tuple(
            (pvalue, replicates.uncertainty.as_estimated(known)) for pvalue, known in thresholds
        ),
        **fields,
    )
    return _with_textbook_figures(result, replicates)


def _known_thresholds(direct: Array, test: PPPResult) -> tuple[tuple[float, float], ...]:
    """Pairs of a p-value and its T, for those that the ``direct`` replicates or the test's weighted ones can fix."""
    thresholds = []
    for pvalue in _CONTOUR_PVALUES:
        if pvalue * len(direct) >= FEWEST_EXCEEDANCES:
            thresholds.append((pvalue, critical_value(direct, pvalue)))
        elif test.weights is not None:
            threshold = critical_value(test.null_distribution, pvalue, test.weights)
            chance, error = test.tail(threshold)
            # Where the weighted replicates do not reach, the chance is NaN or is not the one that was asked for.
            if abs(chance - pvalue) < 2 * error:
                thresholds.append((pvalue, threshold))
    return tuple(thresholds)


def _with_textbook_figures(result: PPPResult, replicates: Replicates) -> PPPResult:
    """The result with the T that the user's own fitter gives, and the p-value under the errors as given."""
    textbook = replicates.textbook
    result = with_textbook_statistic(result, textbook.observed.statistic)
    if not replicates.noise.is_measured:
        return result
    # A checkpoint holds the replicates of one test.
    options = replace(replicates.options, checkpoint=None)
    if (options.num or 0) > _MOST_BESIDE_THE_TEST:
        options = replace(options, num=None)
    as_given = replace(textbook, options=options).with_noise(replicates.noise.as_given(), options)
    with stage(options, "Simulating the null with the errors as given"):
        given = NullDistribution(as_given).test(as_given.observed.statistic)
    record = {**result.noise_record, "pvalue_given": given.pvalue, "is_given_a_bound": given.is_upper_bound}
    return replace(result, noise_record=record)


@dataclass(frozen=True, eq=False)
class NullDistribution:
    """The distribution of T under the null, simulated only as far as each question needs.

    If one call makes several, each needs another ``key`` for its random numbers. Direct simulation begins with
    ``first`` replicates, or by default with as many as their cost allows.
    """

    replicates: Replicates
    key: tuple[int, ...] = ()
    first: int | None = None

    @cached_property
    def direct(self) -> DirectSample:
        """The replicates that were simulated without importance sampling."""
        replicates = self.replicates
        return start_direct_sample(
            replicates.simulator,
            self._statistic,
            replicates.tested_statistic,
            replicates.batch,
            replicates.options,
            (Stream.REPLICATES, *self.key),
            self.first or self._affordable_first,
        )

    def test(self, observed: float, most_sigma: float = MOST_SIGMA) -> PPPResult:
        """The result with the p-value of T = ``observed``. Beyond T = ``most_sigma``² that is only a bound."""
        observed = self.replicates.uncertainty.as_if_known(observed)
        if self.first is None and len(self.direct.statistics) < FIRST_REPLICATES:
            # Fewer than the usual replicates can fix a large p-value, but not tell whether a small one is rare.
            self.direct.extend_for_pvalue(observed, FIRST_REPLICATES)
        pvalue, error = tail_probability(self.direct.statistics, observed)
        tail = None
        most_direct = MOST_BY_DEFAULT
        if self._needs_importance_sampling(pvalue) and error > self._precision * pvalue:
            tail = self._sample_tail(observed, most_sigma)
            if most_sigma < MOST_SIGMA and observed > _LEAST_T_TO_INJECT:
                most_direct = MOST_DIRECT_IN_A_SEARCH

        record = self.replicates.record()
        if tail is None:
            self.direct.extend_for_pvalue(observed, most_direct)
            outcomes = self.direct.outcomes
        else:
            outcomes = tail.outcomes
            record["diagnostics"] = record["diagnostics"] | tail.diagnostics
            record["settings"]["tail_threshold"] = tail.threshold
        return ppp_result(
            "T",
            observed,
            outcomes,
            null=self.replicates.simulator.problem.parameters,
            alternative=self.replicates.ratio.setup.alternative.parameters,
            record=record,
            weights=None if tail is None else tail.weights,
        )

    def threshold(self, alpha: float) -> float | None:
        """The T that chance exceeds with the probability ``alpha``, or None if that is too rare to simulate."""
        threshold = self._threshold_under_known_noise(alpha)
        return None if threshold is None else self.replicates.uncertainty.as_estimated(threshold)

    def _threshold_under_known_noise(self, alpha: float) -> float | None:
        if self._needs_importance_sampling(alpha):
            threshold = self._threshold_in_tail(alpha)
            if threshold is not None:
                return threshold
        self.direct.extend_for_threshold(alpha)
        if alpha * len(self.direct.statistics) < FEWEST_EXCEEDANCES:
            return None
        return critical_value(self.direct.statistics, alpha)

    def _threshold_in_tail(self, alpha: float) -> float | None:
        """The threshold from an importance sample that was aimed near it, or None if none was."""
        # The tail falls about as exp(-T / 2).
        guess = critical_value(self.direct.statistics, RARE_BELOW) + 2 * log(RARE_BELOW / alpha)
        for _ in range(_THRESHOLD_GUESSES):
            tail = self._sample_tail(guess, MOST_SIGMA)
            if tail is None:
                break
            guess = critical_value(tail.outcomes["statistic"], alpha, tail.weights)
            # Injected signals scatter in T by 2 √T, so within a quarter of that the sample is dense.
            if abs(guess - tail.threshold) < 0.5 * sqrt(tail.threshold):
                return guess
        return None

    def _needs_importance_sampling(self, pvalue: float) -> bool:
        """Whether the p-value is small, and the user has not fixed the number of replicates."""
        is_free = self.replicates.options.num is None
        return is_free and pvalue < RARE_BELOW

    def _sample_tail(self, threshold: float, most_sigma: float) -> WeightedSample | None:
        if threshold <= _LEAST_T_TO_INJECT:
            return None
        if most_sigma < MOST_SIGMA:
            # The caller has many strong lines, which are to share one bound.
            most_sigma = self._tail_sampler.sigma_for_a_bound(most_sigma)
        return self._tail_sampler.sample(threshold, most_sigma, float(self.direct.statistics.max()))

    @cached_property
    def _tail_sampler(self) -> TailSampler:
        return build_tail_sampler(self.replicates, self._statistic, self.key, self.direct.outcomes)

    @property
    def _affordable_first(self) -> int:
        """A user who names a precision gets the usual number, whatever they cost."""
        is_default = self.replicates.options.precision is None
        return affordable_replicates(self.replicates.ratio.work) if is_default else FIRST_REPLICATES

    @property
    def _precision(self) -> float:
        return self.replicates.options.wanted_precision

    @property
    def _statistic(self) -> Statistic:
        return partial(_fit_and_keep_ties, self.replicates.ratio, self.replicates.tested_statistic)


def _fit_and_keep_ties(
    ratio: LikelihoodRatio, observed: float, data: Array, truth: Array
) -> dict[str, Array]:
    """The fields of both fits, with a T that falls just short of the observed one raised to it.

    With few counts a replicate can repeat the observed data, and rounding must not break that tie.
    """
    fits = ratio.fit_replicates(data, truth)
    tolerance = min(_TIE_ABSOLUTE, _TIE_RELATIVE * abs(observed))
    tied = (observed - tolerance < fits.statistic) & (fits.statistic < observed)
    return fields_of(fits) | {"statistic": np.where(tied, observed, fits.statistic)}

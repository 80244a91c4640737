"""The likelihood-ratio statistic T, computed alike for the observed data and for batches of replicates."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from astro_plr.core.arrays import Array, Indices, Mask
from astro_plr.core.likelihood import Likelihood
from astro_plr.core.problem import Predictor
from astro_plr.fitting.evaluate.compiled_model import CompiledModel
from astro_plr.fitting.optimise.fits import Fits
from astro_plr.fitting.optimise.optimiser import Optimiser
from astro_plr.fitting.scan.maxima import MOST_PEAKS
from astro_plr.fitting.scan.peaks import Peaks

from .anchors import Anchors
from .fast_models import FastModels
from .lifting import lift_to_zero
from .narrow_feature import NarrowFeature
from .search import WIDEST_MARGIN, Progress, Search
from .setup import Setup
from .windows import WindowView, view_on_windows

MOST_ERROR_IN_T = 0.02
"""A short cut may change T by this much, which changes a p-value by a percent."""
# A smaller T is rounding. It must be exactly 0, to tie with the replicates whose feature is off.
_ZERO_BELOW = 1e-6
# A stand-in's fit is used if the true model changes its statistic by less than this. The minimum is then misplaced
# by much less.
_LARGEST_CORRECTION = 0.3
# A fit that is better by more than this has found another minimum.
_OTHER_MINIMUM = 0.01
# A batch holds about this many numbers for each array, which keeps its arrays in the processor's cache.
_NUMBERS_ON_EVERY_BIN = 2**19
_NUMBERS_ON_WINDOWS = 2**21
# Smaller batches spend their time in Python, and larger ones gain nothing.
_SMALLEST_BATCH = 16
_LARGEST_BATCH = 1024
# Empirical: how many times as much work a replicate takes with careful fits, and with the null's features moving.
_WORK_IF_CAREFUL = 4
_WORK_IF_NULL_MOVES = 10


@dataclass(frozen=True)
class Effort:
    """How hard each data set is searched."""

    margin: float = WIDEST_MARGIN
    """A peak is fitted if its estimated height is within this many sigma of the best fit so far."""
    careful: bool = True
    """Whether fits go on to a fine tolerance, and the null is fitted from several starts."""
    moves_null_features: bool = True
    """Whether the null's own features, such as a line that it already has, are looked for afresh."""
    only_swaps: bool = False
    """Whether, beside the tested feature, they move only if that takes their place."""
    iterations: int = 100
    most_peaks: int = MOST_PEAKS
    strong_starts: int = 0
    """From how many places each tested feature is also fitted with a strong start, whatever the scan says."""

    @property
    def tolerance(self) -> float:
        return 2e-4 if self.careful else 1e-2


THOROUGH = Effort(iterations=1000, most_peaks=5 * MOST_PEAKS, strong_starts=16)
"""For the observed data, and for replicates whose first fits failed."""


@dataclass(frozen=True)
class Windowing:
    """Fits on windows: about the truth if the null is ``linear`` enough, or else about its fit.

    They hold while the feature moves the continuum by less than ``largest_shift`` sigma.
    """

    feature: NarrowFeature
    linear: bool
    largest_shift: float = np.inf


@dataclass(frozen=True)
class Outcome:
    """Both fits of a batch, and the least margin with which the search would have found them."""

    null: Fits
    alternative: Progress
    needed_margin: float

    @property
    def converged(self) -> Mask:
        return self.null.converged & self.alternative.fits.converged

    @property
    def statistic(self) -> Array:
        with np.errstate(invalid="ignore"):
            return self.null.value - self.alternative.fits.value


@dataclass(frozen=True)
class BothFits:
    """The two global fits of a batch of data sets, with one row for each."""

    statistic: Array
    """T: the null's minimum less the alternative's. NaN if a fit failed."""
    null_statistic: Array
    """The null's minimum, in the fit statistic's own units."""
    null_theta: Array
    alternative_theta: Array


def snapped(statistic: Array) -> Array:
    """Values of T, with those that are only rounding set to 0."""
    return np.where(np.abs(statistic) < _ZERO_BELOW, 0.0, statistic)


def max_step_from(model: CompiledModel, start: Array, centre: Array) -> Array:
    """Step limits that are wide enough to get from ``start`` back to ``centre`` at once."""
    return 3 * model.lengths + np.abs(start - centre)


@dataclass(frozen=True, eq=False)
class LikelihoodRatio:
    """Fits both models to any number of data sets. It takes no short cuts but those that the pilot has given it."""

    setup: Setup
    models: FastModels
    effort: Effort = Effort()
    windowing: Windowing | None = None
    stand_in: "LikelihoodRatio | None" = None
    """The test of a first-order form of the alternative, which finds the fits that the true one then values."""
    referee: FastModels | None = None
    """The true models, if they must check the tables in every replicate, and fit those that the tables spoil."""

    @property
    def likelihood(self) -> Likelihood:
        return self.setup.likelihood

    @property
    def batch(self) -> int:
        """How many data sets are best fitted at once."""
        if self.windowing is None:
            count = _NUMBERS_ON_EVERY_BIN // self.models.null.size
        else:
            count = _NUMBERS_ON_WINDOWS // self.likelihood.observed.size
        if self.windowing is not None and not self.windowing.linear:
            # Here the many steps of the fits cost more than the memory of a Jacobian for each data set.
            rows = self.likelihood.observed.shape[1] + 2 + len(self.setup.centre)
            count = 4 * _NUMBERS_ON_WINDOWS // (rows * self.models.null.size)
        return int(np.clip(count, _SMALLEST_BATCH, _LARGEST_BATCH))

    @property
    def work(self) -> float:
        """A rough measure of what one replicate costs: the size of its Jacobian, times factors for its effort.

        A work of 10,000 takes a few milliseconds. It is 0 with windows or a stand-in, which leave little to save.
        """
        if self.windowing is not None or self.stand_in is not None:
            return 0
        alternative = self.models.alternative
        work = alternative.blocks.n_slots * alternative.size
        work *= _WORK_IF_CAREFUL if self.effort.careful else 1
        return work * (_WORK_IF_NULL_MOVES if self.effort.moves_null_features else 1)

    @property
    def settings(self) -> dict[str, Any]:
        """What a result records of how its fits were made."""
        nesting = self.setup.nesting
        return {
            "nested": nesting.shared is not None and bool(nesting.switches),
            "grid_points": sum(len(scan.grid.points) for scan in self.setup.scans),
            "tabulated": self.models.tabulated,
            "search_margin": self.effort.margin,
            "careful_fits": self.effort.careful,
            "windowed": self.windowing is not None,
            "first_order": self.stand_in is not None,
            "refereed": self.referee is not None,
        }

    def without_short_cuts(self, effort: Effort) -> "LikelihoodRatio":
        """The same test on every bin, with the alternative itself. It has no referee, so see `by_referee`."""
        return LikelihoodRatio(self.setup, self.models, effort)

    def by_referee(self) -> "LikelihoodRatio":
        """The same test with the true models if the tables need a referee, and otherwise this one."""
        return self if self.referee is None else LikelihoodRatio(self.setup, self.referee, self.effort)

    def fit_replicates(self, data: Array, truth: Array) -> BothFits:
        """Both models' fits of data sets that were simulated from the null at ``truth``."""
        outcome = self.fit(data, truth)
        if self.referee is not None:
            is_sound = np.abs(table_errors(self, data, outcome)) <= MOST_ERROR_IN_T
            self.by_referee()._refit(outcome, np.flatnonzero(~is_sound), data, truth)
        failed = np.flatnonzero(~outcome.converged)
        self.by_referee().without_short_cuts(THOROUGH)._refit(outcome, failed, data, outcome.null.theta)
        self.by_referee()._lift_to_zero(data, outcome)
        return BothFits(
            statistic=np.where(outcome.converged, snapped(outcome.statistic), np.nan),
            null_statistic=outcome.null.value + self.likelihood.statistic.offset(data),
            null_theta=outcome.null.theta,
            alternative_theta=outcome.alternative.fits.theta,
        )

    def fit(self, data: Array, start: Array) -> Outcome:
        """Both fits of each data set. The null's begin at ``start``. Those that a short cut cannot make get none."""
        if self.stand_in is not None:
            outcome = self.stand_in.fit(data, start)
            holds = (
                np.abs(revalue(self.models.alternative, self.likelihood, data, outcome)) < _LARGEST_CORRECTION
            )
        elif self.windowing is not None:
            view, outcome = self.fit_on_windows(self.windowing, data, start)
            holds = view.continuum_shift(outcome.alternative.fits.theta) <= self.windowing.largest_shift
        else:
            return self._fit_on_every_bin(data, start)
        doubtful = np.flatnonzero(~(holds & outcome.converged))
        self.without_short_cuts(self.effort)._refit(outcome, doubtful, data, start)
        return outcome

    def _lift_to_zero(self, data: Array, outcome: Outcome) -> None:
        """Weaken, in place, the dips with which the true models would predict negative counts."""
        setup, null, alternative = self.setup, outcome.null, outcome.alternative.fits
        is_same_fit = alternative.value == null.value
        was_better = alternative.value < null.value
        lift_to_zero(null, data, self.models.null, setup.null, setup.null_scans, setup)
        scans = [*setup.scans, *setup.shared_scans]
        lift_to_zero(alternative, data, self.models.alternative, setup.alternative, scans, setup)
        if setup.nesting.shared is not None:
            # T must stay exactly 0 where the feature is off, and a slight dip must not be lifted to a negative T.
            is_off = is_same_fit | (was_better & (alternative.value > null.value))
            alternative.value[is_off] = null.value[is_off]

    def _refit(self, outcome: Outcome, rows: Indices, data: Array, start: Array) -> None:
        """Replace some rows of ``outcome`` by this test's own fits."""
        if rows.size:
            again = self.fit(data[rows], start[rows])
            outcome.null[rows] = again.null
            outcome.alternative.fits[rows] = again.alternative.fits
            outcome.alternative.max_step[rows] = again.alternative.max_step

    def search(self, model: CompiledModel) -> Search:
        """The search of one of the two models at this effort."""
        optimiser = Optimiser(model, self.likelihood.statistic, self.effort.tolerance, self.effort.iterations)
        return Search(optimiser, self.effort.margin, self.effort.most_peaks)

    def fit_null(self, data: Array, start: Array) -> Fits:
        """The null's best fit to each data set."""
        null = self._descend_null(data, start)
        everyone = np.arange(len(data))
        for other_start in [self.setup.centre, *self.setup.null_fit.rivals] if self.effort.careful else ():
            null.improve(self._descend_null(data, np.broadcast_to(other_start, start.shape)), everyone)
        if self.effort.moves_null_features:
            progress = Progress(null, max_step_from(self.models.null, null.theta, self.setup.centre))
            search = replace(self.search(self.models.null), margin=WIDEST_MARGIN)
            search.relocate(self.setup.null_scans, data, progress)
        return null

    def _descend_null(self, data: Array, start: Array) -> Fits:
        max_step = max_step_from(self.models.null, start, self.setup.centre)
        return self.search(self.models.null).optimiser.minimise(data, start, max_step)

    def fit_on_windows(self, windowing: Windowing, data: Array, start: Array) -> tuple[WindowView, Outcome]:
        """Both fits, with the feature fitted on its own bins, and the view that made them."""
        search = self.search(self.models.alternative)
        origin = start if windowing.linear else self.fit_null(data, start).theta
        view = view_on_windows(windowing.feature, search, data, origin, windowing.linear)
        return view, Outcome(
            view.null, *search.add(self.setup.scans, data, self.features_off(view.null), view)
        )

    def _fit_on_every_bin(self, data: Array, start: Array) -> Outcome:
        null = self.fit_null(data, start)
        shared = self.setup.nesting.shared
        if self.setup.anchors is not None:
            return Outcome(null, *self._fit_unrelated(self.setup.anchors, data, null))
        found, needed_margin = self.add_features(data, null)
        if self.effort.moves_null_features:
            # A feature of the null may have left its place only to stand in for the tested one.
            unmoved = self._descend_null(data, start)
            rows = np.flatnonzero(unmoved.value > null.value + _OTHER_MINIMUM)
            if rows.size:
                found.improve(self.add_features(data[rows], unmoved[rows])[0], rows)
        if self.effort.careful:
            # The alternative may have gained by finding a better continuum. Then the null must have it too.
            again = self._descend_null(data, found.fits.theta[:, shared])
            moved = np.flatnonzero(again.value < null.value - _OTHER_MINIMUM)
            if moved.size:
                null[moved] = again[moved]
                found.improve(self.add_features(data[moved], null[moved])[0], moved)
        return Outcome(null, found, needed_margin)

    def _continuum_steps(self, theta: Array) -> Array:
        """Step limits for the alternative that hold its tested features."""
        max_step = max_step_from(self.models.alternative, theta, self.setup.reference)
        return np.where(self.setup.in_feature, 0, max_step)

    def features_off(self, null: Fits) -> Progress:
        """The null's fits, as fits of the alternative."""
        theta = np.tile(self.setup.reference, (len(null.theta), 1))
        theta[:, self.setup.nesting.shared] = null.theta
        return Progress(Fits(theta, null.value.copy(), null.converged.copy()), self._continuum_steps(theta))

    def add_features(self, data: Array, null: Fits) -> tuple[Progress, float]:
        """The fits of an alternative that contains the null, and the margin that they needed."""
        search, scans = self.search(self.models.alternative), self.setup.scans
        view = search.whole_view(data, self.models.null.predict(null.theta))
        base = self.features_off(null)
        found, needed_margin = search.add(scans, data, base, view)
        for first in range(1, len(scans)) if self.effort.careful else ():
            # The feature that goes first may take what another would have fitted better, so each has its turn.
            rivals, _ = search.add([*scans[first:], *scans[:first]], data, base)
            found.improve(rivals, np.arange(len(data)))
        for scan in scans if self.effort.strong_starts else ():
            search.restart_strongly(scan, data, found, self.effort.strong_starts)
        if scans and self.setup.shared_scans and self.effort.moves_null_features:
            rivals = (
                self._swapped(data, base) if self.effort.only_swaps else self._rearranged(data, base, found)
            )
            rivals.fits.value[rivals.fits.value > found.fits.value - _OTHER_MINIMUM] = np.inf
            found.improve(rivals, np.arange(len(data)))
        return found, needed_margin

    def _swapped(self, data: Array, base: Progress) -> Progress:
        """The fits in which the tested features choose their places first, and then those of the null."""
        search, null_scans = self.search(self.models.alternative), self.setup.shared_scans
        progress = search.without(null_scans, data, base)
        for scan in [*self.setup.scans, *null_scans]:
            progress, _ = search.add([scan], data, progress)
        return progress

    def _rearranged(self, data: Array, base: Progress, found: Progress) -> Progress:
        """The best fits in which the null's features may have left the places that they have in ``base``.

        The tested feature may fit what one of the null's did, and so set that free to fit something else.
        """
        search, scans, null_scans = (
            self.search(self.models.alternative),
            self.setup.scans,
            self.setup.shared_scans,
        )
        moved = found.copy()
        for null_scan in null_scans:
            # The best pair of places need not include the best place of either feature alone.
            elsewhere, owners = search.runners_up(null_scan, data, base)
            if owners.size:
                moved.improve(search.add(scans, data[owners], elsewhere)[0], owners)
        search = replace(search, margin=WIDEST_MARGIN)
        search.relocate([*null_scans, *scans], data, moved)
        tested_first, _ = search.add([*scans, *null_scans], data, search.without(null_scans, data, base))
        moved.improve(tested_first, np.arange(len(data)))
        return moved

    def _fit_unrelated(self, anchors: Anchors, data: Array, null: Fits) -> tuple[Progress, float]:
        """The fits of an alternative that does not contain the null, and the margin that they needed."""
        search, reference, count = self.search(self.models.alternative), self.setup.reference, len(data)
        theta = np.tile(reference, (count, 1))
        base = Progress(Fits(theta, np.full(count, np.inf), np.zeros(count, bool)), np.zeros(theta.shape))

        def descend(starts: Array, owners: Indices) -> Progress:
            starts = np.where(self.setup.in_feature, reference, starts)
            max_step = self._continuum_steps(starts)
            return Progress(
                search.optimiser.minimise(data, starts, max_step, owners, base.fits.value), max_step
            )

        def fit_from(peaks: Peaks) -> Progress:
            return descend(anchors.points[peaks.point] + peaks.steps, peaks.owner)

        anchor_margin = search.climb(anchors.peaks(data, null.value), null.value, base, fit_from)
        if self.effort.careful:
            # Data that are far from the null's, as the observed ones may be, are nearer to the observed fit.
            base.improve(descend(np.tile(reference, (count, 1)), np.arange(count)), np.arange(count))
        found, scan_margin = search.add(self.setup.scans, data, base)
        return found, max(anchor_margin, scan_margin)


def revalue(model: Predictor, likelihood: Likelihood, data: Array, outcome: Outcome) -> Array:
    """The corrections with which approximate fits of the alternative get the statistic of the real ``model``."""
    fits, null = outcome.alternative.fits, outcome.null
    switched_on = np.flatnonzero(fits.value != null.value)
    real = likelihood.statistic.value(data[switched_on], model.predict(fits.theta[switched_on]))
    corrections = np.zeros(len(data))
    corrections[switched_on] = real - fits.value[switched_on]
    fits.value[switched_on] = np.minimum(real, null.value[switched_on])
    return corrections


def table_errors(ratio: LikelihoodRatio, data: Array, outcome: Outcome) -> Array:
    """For each data set, by how much the fast models' T differs from the true models' at the same parameters."""
    setup, models = ratio.setup, ratio.models
    errors = null_table_errors(ratio, data, outcome)
    # In a test of goodness the minimum itself is the statistic.
    if setup.alternative is not setup.null:
        with np.errstate(invalid="ignore"):
            errors -= _excess(ratio, data, models.alternative, setup.alternative, outcome.alternative.fits)
    return errors


def null_table_errors(ratio: LikelihoodRatio, data: Array, outcome: Outcome) -> Array:
    """The same for the null's minimum alone."""
    return _excess(ratio, data, ratio.models.null, ratio.setup.null, outcome.null)


def _excess(ratio: LikelihoodRatio, data: Array, fast: Predictor, true: Predictor, fits: Fits) -> Array:
    """The fits' statistic with a fast model, less that with the true one."""
    value = ratio.likelihood.statistic.value
    with np.errstate(invalid="ignore"):
        return value(data, fast.predict(fits.theta)) - value(data, true.predict(fits.theta))

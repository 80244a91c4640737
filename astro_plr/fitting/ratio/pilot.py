"""The pilot: careful fits of a few replicates, which show what short cuts are safe for all the rest."""

from dataclasses import replace

import numpy as np

from astro_plr.core.arrays import Array

from .fast_models import fast_models
from .first_order import first_order_setup
from .narrow_feature import NarrowFeature
from .search import WIDEST_MARGIN
from .setup import WEAK_SIGMA
from .statistic import (
    MOST_ERROR_IN_T,
    Effort,
    LikelihoodRatio,
    Outcome,
    Windowing,
    null_table_errors,
    revalue,
    table_errors,
)

# Tables that spoil no more than this share of the replicates still pay, if the true models refit those.
_MOST_SHARE_SPOILT = 0.25
# The finer tables are ten times as accurate, which would leave this error twice too large.
_BEYOND_FINER_TABLES = 20 * MOST_ERROR_IN_T
# The share of the pilot for which windows must hold. The linear way must nearly always do, since the other is not
# much slower. That one still pays if it spares most fits.
_LEAST_SHARE_IF_LINEAR = 0.97
_LEAST_SHARE_IF_NOT = 0.6
# Windows are trusted up to this many times the largest shift of the continuum at which they were checked.
_MOST_EXTRAPOLATION = 8
# The margin is what the pilot needed, times this and plus that, for the rarer cases that it did not meet.
_MARGIN_FACTOR = 1.25
_LEAST_MARGIN = 0.05


def tuned(
    ratio: LikelihoodRatio, data: Array, truth: Array, may_have_referee: bool = False
) -> tuple[LikelihoodRatio, bool]:
    """The test with every short cut that leaves the T of these replicates as it is, and whether its tables will do.

    With a `LikelihoodRatio.referee` they will, even if they spoil a few replicates.
    """
    effort, careful = _effort_for_null_features(ratio, data, truth)
    ratio = replace(ratio, effort=effort)
    stand_in = _safe_stand_in(ratio, data, truth)
    if stand_in is not None:
        return replace(ratio, effort=stand_in.effort, stand_in=stand_in), True
    ratio = replace(ratio, windowing=_safe_windowing(ratio, data, truth))
    careful = careful or ratio.fit(data, truth)
    errors = table_errors(ratio, data, careful)[careful.converged] if ratio.models.tabulated else np.empty(0)
    needs_referee = _worst(errors) > MOST_ERROR_IN_T
    if needs_referee:
        # Replicates are simulated from the null's tables, where no referee looks.
        null_errors = null_table_errors(ratio, data, careful)[careful.converged]
        null_will_do = _worst(null_errors) < _BEYOND_FINER_TABLES
        if not (may_have_referee and null_will_do and _are_few_but_gross(errors)):
            return ratio, False
    margin = min(_LEAST_MARGIN + _MARGIN_FACTOR * careful.needed_margin, WIDEST_MARGIN)
    ratio = replace(ratio, effort=replace(ratio.effort, margin=margin))
    quick = replace(ratio, effort=replace(ratio.effort, careful=False))
    ratio = ratio if _loses_to(quick.fit(data, truth), careful) else quick
    return (_with_referee(ratio) if needs_referee else ratio), True


def _are_few_but_gross(errors: Array) -> bool:
    """Whether tables fail rarely but badly, as when two lines that nearly cancel magnify their errors."""
    share_spoilt = np.mean(~(np.abs(errors) <= MOST_ERROR_IN_T))
    return bool(share_spoilt <= _MOST_SHARE_SPOILT and _worst(errors) > _BEYOND_FINER_TABLES)


def _with_referee(ratio: LikelihoodRatio) -> LikelihoodRatio:
    true_models = fast_models(ratio.setup, ratio.models.expected_replicates, accuracy=None)
    return replace(ratio, referee=true_models)


def _worst(errors: Array) -> float:
    """The mean size of the two largest errors, so that one odd replicate does not decide alone."""
    return float(np.sort(np.abs(errors))[-2:].mean()) if errors.size else 0.0


def _loses_to(quick: Outcome, careful: Outcome) -> bool:
    """Whether any quick fit is markedly worse than its careful one."""
    with np.errstate(invalid="ignore"):
        losses = [
            quick.null.value - careful.null.value,
            quick.alternative.fits.value - careful.alternative.fits.value,
        ]
    return bool((np.concatenate(losses) > 0.75 * MOST_ERROR_IN_T).any())


def _effort_for_null_features(
    ratio: LikelihoodRatio, data: Array, truth: Array
) -> tuple[Effort, Outcome | None]:
    """The least effort that finds where the null's own features go in a replicate, and its fits if they move."""
    staying, swapping = Effort(moves_null_features=False), Effort(only_swaps=True)
    if ratio.setup.null_fit.weak:
        return Effort(), ratio.fit(data, truth)
    if not _could_be_set_free(ratio):
        return staying, None
    moving = ratio.fit(data, truth)
    if not _loses_to(ratio.without_short_cuts(staying).fit(data, truth), moving):
        return staying, None
    swapped = ratio.without_short_cuts(swapping).fit(data, truth)
    return (Effort(), moving) if _loses_to(swapped, moving) else (swapping, swapped)


def _could_be_set_free(ratio: LikelihoodRatio) -> bool:
    """Whether the alternative fits the null's expected data nearly as well without one of the null's features."""
    setup = ratio.setup
    if setup.nesting.shared is None:
        return bool(setup.null_scans)
    expected = ratio.likelihood.typical(ratio.models.null.predict(setup.centre[None]))
    staying = ratio.without_short_cuts(Effort(moves_null_features=False))
    whole = staying.features_off(staying.fit_null(expected, setup.centre[None]))
    search = staying.search(ratio.models.alternative)
    for scan in setup.shared_scans:
        replaced, _ = search.add(setup.scans, expected, search.without([scan], expected, whole))
        if not replaced.fits.value[0] - whole.fits.value[0] > WEAK_SIGMA**2:
            return True
    return False


def _safe_windowing(ratio: LikelihoodRatio, data: Array, truth: Array) -> Windowing | None:
    """The quickest way with windows whose T and null stand when its fits are evaluated on every bin."""
    feature = None if ratio.effort.moves_null_features else NarrowFeature.of(ratio.setup, ratio.models)
    if feature is None:
        return None
    null = ratio.fit_null(data, truth)
    evaluator = replace(ratio.search(ratio.models.alternative).optimiser, iterations=0)
    for linear, least_share in ((True, _LEAST_SHARE_IF_LINEAR), (False, _LEAST_SHARE_IF_NOT)):
        windowing = Windowing(feature, linear)
        view, outcome = ratio.fit_on_windows(windowing, data, truth)
        found = outcome.alternative
        on_every_bin = null.value - evaluator.minimise(data, found.fits.theta, found.max_step).value
        shifts = view.continuum_shift(found.fits.theta)
        by_shift = np.flatnonzero(outcome.converged)
        by_shift = by_shift[np.argsort(shifts[by_shift])]
        # The null's own minimum is reported too, and an error in it would cancel in T.
        errors = np.maximum(np.abs(outcome.statistic - on_every_bin), np.abs(outcome.null.value - null.value))
        errors = errors[by_shift]
        holding = next(
            (count for count in range(len(errors), 0, -1) if _worst(errors[:count]) <= MOST_ERROR_IN_T), 0
        )
        if holding >= least_share * len(data):
            # The error grows about as the square of the shift.
            extrapolation = np.clip(
                np.sqrt(MOST_ERROR_IN_T / (_worst(errors) + 1e-9)), 1, _MOST_EXTRAPOLATION
            )
            return replace(windowing, largest_shift=extrapolation * shifts[by_shift[holding - 1]])
    return None


def _safe_stand_in(ratio: LikelihoodRatio, data: Array, truth: Array) -> LikelihoodRatio | None:
    """The test of the first-order alternative, if its T stands when its fits are polished with the real one."""
    setup = first_order_setup(ratio.setup, ratio.models) if ratio.models.tabulated else None
    if setup is None:
        return None
    untuned = LikelihoodRatio(setup, fast_models(setup, ratio.models.expected_replicates))
    stand_in, tables_will_do = tuned(untuned, data, truth)
    if not tables_will_do:
        return None
    outcome = stand_in.fit(data, truth)
    revalue(ratio.models.alternative, ratio.likelihood, data, outcome)
    found = outcome.alternative
    polished = ratio.search(ratio.models.alternative).optimiser.minimise(
        data, found.fits.theta, found.max_step
    )
    errors = (found.fits.value - polished.value)[outcome.converged]
    return stand_in if _worst(errors) <= MOST_ERROR_IN_T else None

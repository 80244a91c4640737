"""The two minima of the observed data."""

from dataclasses import dataclass

import numpy as np

from astro_plr.core.arrays import Array
from astro_plr.core.problem import Hypotheses
from astro_plr.fitting.optimise.fits import Fits
from astro_plr.fitting.optimise.single_fit import fit_observed, minimum_at
from astro_plr.fitting.scan.placement import Plan

from .fast_models import fast_models
from .setup import build_setup
from .statistic import THOROUGH, LikelihoodRatio, max_step_from, snapped

# The null's fit also starts from this many of its posterior draws.
_NULL_STARTS = 48
# Fits whose statistics differ by less than this are taken for one minimum. The alternative is built on a few others.
_SAME_MINIMUM = 0.01
_MOST_OTHER_MINIMA = 4


@dataclass(frozen=True)
class ObservedFits:
    """The two minima of the true models, in the fit statistic's own units."""

    null_theta: Array
    alternative_theta: Array
    null_statistic: float
    alternative_statistic: float

    @property
    def statistic(self) -> float:
        return float(snapped(np.array(self.null_statistic - self.alternative_statistic)))


def fit_both(ratio: LikelihoodRatio, draws: Array) -> ObservedFits:
    """The observed data's fits: searched as a replicate is, with no short cut, then polished with the true models.

    A null left in a local minimum would inflate T, so it is also fitted from some of its posterior ``draws``.
    """
    with ratio.models.without_new_cells():
        return _thorough_fits(ratio.by_referee().without_short_cuts(THOROUGH), draws)


def _thorough_fits(ratio: LikelihoodRatio, draws: Array) -> ObservedFits:
    setup, models, likelihood = ratio.setup, ratio.models, ratio.likelihood
    data = likelihood.observed
    starts = draws[:: -(-len(draws) // _NULL_STARTS)]
    max_step = max_step_from(models.null, starts, setup.centre)
    from_draws = ratio.search(models.null).optimiser.minimise(
        data, starts, max_step, np.zeros(len(starts), np.intp)
    )
    outcome = ratio.fit(data, from_draws.theta[None, from_draws.value.argmin()])
    found = outcome.alternative
    if setup.nesting.shared is not None and setup.scans:
        # The alternative's best fit need not be built on the null's best.
        rivals = _other_minima(from_draws, outcome.null.value[0])
        owners = np.zeros(len(rivals.value), np.intp)
        if owners.size:
            found.improve(ratio.add_features(data[owners], rivals)[0], owners)
    null_theta = fit_observed(setup.null, likelihood, outcome.null.theta[0], models.separator)

    if setup.nesting.shared is not None and found.fits.value[0] == outcome.null.value[0]:
        theta = found.fits.theta[0]
        theta[setup.nesting.shared] = null_theta
    else:
        ratio.search(models.alternative).refine([*setup.scans, *setup.shared_scans], data, found)
        start = found.fits.theta[0]
        theta = fit_observed(
            setup.alternative, likelihood, start, models.separator, found.max_step[0], models.stepped
        )
    if setup.alternative_fit is not None:
        other = setup.alternative.parameters.confined(setup.alternative_fit[None])[0]
        theta = min(theta, other, key=lambda candidate: minimum_at(setup.alternative, likelihood, candidate))
    return ObservedFits(
        null_theta=null_theta,
        alternative_theta=theta,
        null_statistic=minimum_at(setup.null, likelihood, null_theta),
        alternative_statistic=minimum_at(setup.alternative, likelihood, theta),
    )


def rough_fits(hypotheses: Hypotheses, plan: Plan) -> ObservedFits:
    """The observed data's fits without a pilot or an audit. They may guide a test, but are never its result."""
    setup = build_setup(hypotheses, plan)
    return fit_both(LikelihoodRatio(setup, fast_models(setup, expected_replicates=0)), setup.centre[None])


def _other_minima(fits: Fits, best_value: float) -> Fits:
    """The best few of the fits that ended in minima of their own, above ``best_value``."""
    order = np.argsort(fits.value, kind="stable")
    order = order[fits.converged[order] & (fits.value[order] > best_value + _SAME_MINIMUM)]
    is_new = np.diff(fits.value[order], prepend=-np.inf) > _SAME_MINIMUM
    return fits[order[is_new][:_MOST_OTHER_MINIMA]]

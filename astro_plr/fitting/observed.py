"""The two minima of the observed data."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from .local import fit_observed, minimum_at
from .optimiser import Optimiser
from .ratio import LikelihoodRatio, reach_from, snapped

_NULL_STARTS = 48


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
    """Search the observed data as a replicate is searched, then polish with the true models.

    A null left in a local minimum would inflate T, so it is also fitted from some of its posterior ``draws``.
    """
    layout, models, likelihood = ratio.layout, ratio.models, ratio.likelihood
    data, starts = likelihood.observed, draws[:: -(-len(draws) // _NULL_STARTS)]
    reach, owners = reach_from(models.null, starts, layout.centre), np.zeros(len(starts), np.intp)
    fits = Optimiser(models.null, likelihood.statistic, 2e-4, 300).minimise(data, starts, reach, owners)
    null, found, _ = ratio.fit(data, fits.theta[None, fits.value.argmin()], thorough=True)
    null_theta = fit_observed(layout.null, likelihood, null.theta[0], models.separator)
    theta = found.fits.theta[0]
    if layout.structure.shared is not None and found.fits.value[0] == null.value[0]:
        theta[layout.structure.shared] = null_theta
    else:
        theta = fit_observed(
            layout.alternative, likelihood, theta, models.separator, found.reach[0], models.stepped
        )
    minima = (
        minimum_at(layout.null, likelihood, null_theta),
        minimum_at(layout.alternative, likelihood, theta),
    )
    return ObservedFits(null_theta, theta, *minima)

"""Starting points for an alternative that does not contain the null."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array
from ..core.likelihood import Likelihood
from ..core.model import Axis
from .compiled import CompiledModel
from .optimiser import Optimiser

_MOST_ANCHORS = 16
_PLAUSIBLE_WITHIN = 30.0


def find_anchors(
    model: CompiledModel, likelihood: Likelihood, theta: Array, reach: Array, axes: Sequence[Axis]
) -> Array:
    """Points along each shape parameter's profile that a replicate's best fit might be near, best first.

    A well-measured parameter adds none. The break of a broken power law adds one in each part of the band.
    """
    starts, reaches = [theta], [reach]
    for column in np.flatnonzero(np.isfinite(model.lengths) & (reach > 0)):
        parameter = model.parameters[column]
        values = [theta[column] * factor for factor in (0.1, 0.3, 3, 10)]
        values += [value for axis in axes for value in np.linspace(axis.lower, axis.upper, 14)[1:-1]]
        if parameter.upper - parameter.lower < 1e3 * model.lengths[column]:
            values += list(np.linspace(parameter.lower, parameter.upper, 8)[1:-1])
        for value in values:
            if parameter.lower <= value <= parameter.upper:
                starts.append(np.where(np.arange(len(theta)) == column, value, theta))
                reaches.append(np.where(np.arange(len(theta)) == column, 0, reach))
    optimiser = Optimiser(model, likelihood.statistic, tolerance=0.02, iterations=40)
    owners, limits = np.zeros(len(starts), np.intp), np.array(reaches)
    scaled = optimiser.minimise(
        likelihood.observed, np.array(starts), np.where(np.isinf(limits), np.inf, 0), owners
    )
    fits = optimiser.minimise(likelihood.observed, scaled.theta, limits, owners)
    order = np.argsort(fits.value, kind="stable")
    order = order[fits.value[order] <= fits.value[order[0]] + _PLAUSIBLE_WITHIN]
    return fits.theta[order[np.unique(np.linspace(0, len(order) - 1, _MOST_ANCHORS).astype(int))]]

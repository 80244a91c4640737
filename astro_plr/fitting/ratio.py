"""The likelihood-ratio statistic T, computed alike for the observed data and for batches of replicates."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.problem import Hypotheses, Predictor
from .compiled import CompiledModel
from .fast import FastModels
from .layout import Layout
from .local import fit_observed, minimum_at
from .optimiser import Fits, Optimiser
from .search import Progress, Search

_MOST_ERROR_IN_T = 0.02
_WIDEST_MARGIN = 2.5
_ZERO_BELOW = 1e-6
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
        return float(_snapped(np.array(self.null_statistic - self.alternative_statistic)))


def _snapped(statistic: Array) -> Array:
    return np.where(np.abs(statistic) < _ZERO_BELOW, 0.0, statistic)


def _reach(model: CompiledModel, start: Array, centre: Array) -> Array:
    return 3 * model.lengths + np.abs(start - centre)


class LikelihoodRatio:
    """Fits both models to any number of data sets. It takes no short cuts until `tune` has found them safe."""

    def __init__(self, hypotheses: Hypotheses, expected_replicates: int) -> None:
        self.layout, self.likelihood = Layout(hypotheses), hypotheses.likelihood
        self.models = FastModels(self.layout, expected_replicates)
        self._margin, self._careful = _WIDEST_MARGIN, True

    @property
    def settings(self) -> dict[str, Any]:
        structure = self.layout.structure
        return {
            "nested": structure.shared is not None and bool(structure.switches),
            "grid_points": sum(len(scan.grid.points) for scan in self.layout.scans),
            "tabulated": self.models.tabulated,
            "search_margin": self._margin,
            "careful_fits": self._careful,
        }

    def __call__(self, data: Array, truth: Array) -> Array:
        """Fit data sets simulated from the null at ``truth``.

        Each row holds T (NaN if a fit failed twice), the null's minimum, and the alternative's parameters.
        """
        return self.with_null_fits(data, truth)[0]

    def with_null_fits(self, data: Array, truth: Array) -> tuple[Array, Array]:
        """The same rows, and the null's best parameters."""
        rows, null_theta = np.arange(len(data)), np.empty(truth.shape)
        out = np.empty((len(data), 2 + len(self.layout.reference)))
        for thorough in (False, True):
            null, found, _ = self.fit(data, truth, thorough)
            converged = null.converged & found.fits.converged
            with np.errstate(invalid="ignore"):
                out[rows, 0] = np.where(converged, _snapped(null.value - found.fits.value), np.nan)
            out[rows, 1], out[rows, 2:] = (
                null.value + self.likelihood.statistic.offset(data),
                found.fits.theta,
            )
            null_theta[rows] = null.theta
            rows, data, truth = rows[~converged], data[~converged], null.theta[~converged]
            if not rows.size:
                break
        return out, null_theta

    def fit(self, data: Array, start: Array, thorough: bool = False) -> tuple[Fits, Progress, float]:
        """Both fits of each data set, and the margin that the search needed."""
        careful, shared = thorough or self._careful, self.layout.structure.shared
        tolerance, iterations = 2e-4 if careful else 2e-3, 1000 if thorough else 100
        optimiser = Optimiser(self.models.null, self.likelihood.statistic, tolerance, iterations)
        search = Search(
            replace(optimiser, model=self.models.alternative),
            self.layout.scans,
            _WIDEST_MARGIN if thorough else self._margin,
        )

        def fit_null(theta: Array) -> Fits:
            return optimiser.minimise(data, theta, _reach(optimiser.model, theta, self.layout.centre))

        null = fit_null(start)
        if careful:
            null.improve(fit_null(np.broadcast_to(self.layout.centre, start.shape)), np.arange(len(data)))
        found, needed = self._fit_alternative(search, data, null)
        if careful and shared is not None:
            # The alternative may have gained by finding a better continuum. Then the null must have it too.
            again = fit_null(found.fits.theta[:, shared])
            if (moved := np.flatnonzero(again.value < null.value - 0.01)).size:
                null.improve(again[moved], moved)
                found.improve(self._fit_alternative(search, data[moved], null[moved])[0], moved)
        return null, found, needed

    def _fit_alternative(self, search: Search, data: Array, null: Fits) -> tuple[Progress, float]:
        layout, model, count = self.layout, self.models.alternative, len(data)

        def reach(theta: Array) -> Array:
            return np.where(layout.in_feature, 0, _reach(model, theta, layout.reference))

        theta = np.tile(layout.reference, (count, 1))
        if layout.structure.shared is not None:
            theta[:, layout.structure.shared] = null.theta
            base, mean = Fits(theta, null.value, null.converged), self.models.null.predict(null.theta)
        else:
            base = Fits(theta, np.full(count, np.inf), np.zeros(count, bool))
            owners, starts = (
                np.repeat(np.arange(count), len(layout.anchors)),
                np.tile(layout.anchors, (count, 1)),
            )
            base.improve(search.optimiser.minimise(data, starts, reach(starts), owners, base.value), owners)
            mean = model.predict(base.theta)
        return search.run(data, Progress(base, reach(base.theta)), mean)

    def tune(self, data: Array, truth: Array) -> bool:
        """Learn from careful fits of a few replicates which short cuts are safe for the rest.

        Returns False if the tables are not. The models are then more cautious ones, to be tuned in their turn.
        """
        null, found, needed = self.fit(data, truth)
        if self.models.tabulated and not self._error_in_t(data, null, found.fits) <= _MOST_ERROR_IN_T:
            self.models = FastModels(self.layout, self.models.expected_replicates, self.models.caution + 1)
            return False
        self._margin, self._careful = min(0.05 + 1.25 * needed, _WIDEST_MARGIN), False
        quick_null, quick, _ = self.fit(data, truth)
        with np.errstate(invalid="ignore"):
            losses = np.concatenate([quick_null.value - null.value, quick.fits.value - found.fits.value])
        self._careful = bool((losses > 0.015).any())
        self.models.commit()
        return True

    def _error_in_t(self, data: Array, null: Fits, alternative: Fits) -> float:
        def error(fast: Predictor, true: Predictor, fits: Fits) -> Array:
            value = self.likelihood.statistic.value
            return value(data, fast.predict(fits.theta)) - value(data, true.predict(fits.theta))

        with np.errstate(invalid="ignore"):
            errors = error(self.models.null, self.layout.null, null)
            if self.layout.structure.features or self.layout.structure.shared is None:
                errors -= error(self.models.alternative, self.layout.alternative, alternative)
        errors = np.abs(errors[null.converged & alternative.converged])
        return float(np.sort(errors)[-2:].mean()) if errors.size else 0.0

    def fit_observed(self, draws: Array) -> ObservedFits:
        """Search the observed data as a replicate is searched, then polish with the true models.

        A null left in a local minimum would inflate T, so it is also fitted from some of its posterior ``draws``.
        """
        layout, models, statistic, data = (
            self.layout,
            self.models,
            self.likelihood.statistic,
            self.likelihood.observed,
        )
        starts = draws[:: -(-len(draws) // _NULL_STARTS)]
        reach, owners = _reach(models.null, starts, layout.centre), np.zeros(len(starts), np.intp)
        fits = Optimiser(models.null, statistic, 2e-4, 300).minimise(data, starts, reach, owners)
        null, found, _ = self.fit(data, fits.theta[None, fits.value.argmin()], thorough=True)
        null_theta = fit_observed(layout.null, self.likelihood, null.theta[0], models.separator)
        theta = found.fits.theta[0]
        if layout.structure.shared is not None and found.fits.value[0] == null.value[0]:
            theta[layout.structure.shared] = null_theta
        else:
            theta = fit_observed(
                layout.alternative, self.likelihood, theta, models.separator, found.reach[0], models.stepped
            )
        minima = (
            minimum_at(layout.null, self.likelihood, null_theta),
            minimum_at(layout.alternative, self.likelihood, theta),
        )
        return ObservedFits(null_theta, theta, *minima)

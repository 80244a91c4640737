"""The likelihood-ratio statistic T, computed alike for the observed data and for batches of replicates."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.arrays import Array, Mask, row_norm
from ..core.errors import ModelError
from ..core.model import Model
from ..core.parameters import Parameters
from ..core.problem import Hypotheses
from .anchors import find_anchors
from .compiled import CompiledModel, Tabulation, compile_model
from .grid import Grid
from .local import covariance, fit_observed, information
from .optimiser import Fits, Optimiser
from .scan import Scan
from .search import Progress, Search
from .separation import Separator
from .structure import Prober, switched_off
from .templates import Templates

# The error allowed in a table, in units of the noise. It moves T by about twice as much.
_ACCURACY = 1e-3
_MOST_ERROR_IN_T = 0.02
_CALLS_PER_GRID_POINT, _MOST_TEMPLATE_NUMBERS = 10, 3e7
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


class LikelihoodRatio:
    """Learns the two models' structure from the observed data, then fits any number of data sets."""

    def __init__(self, hypotheses: Hypotheses, expected_replicates: int) -> None:
        # How many true calls a table may cost: what it can save, and a few seconds' worth besides.
        spare = np.clip(1e8 / hypotheses.alternative.grid_size, 3_000, 30_000)
        self._allowance = min(spare + 10 * expected_replicates, 200_000)
        self.likelihood, self.axes = hypotheses.likelihood, hypotheses.axes
        self.true_null, self.true_alternative = hypotheses.null, hypotheses.alternative
        for model in (self.true_null, self.true_alternative):
            _check_start(model)
        self._fit_null()
        self.structure = (prober := self._prober()).structure()
        self._reference = switched_off(prober.theta, self.structure.switches)
        self._anchors = np.empty((0, len(self._reference)))
        if self.structure.shared is None:
            self._fit_base()
        self._build_scans()
        self.margin, self._careful = _WIDEST_MARGIN, True
        self._compile(_ACCURACY, Separator())

    def _prober(self) -> Prober:
        return Prober(self.true_null, self.true_alternative, self.centre, self._inverse_errors, self.axes)

    def _fit_null(self) -> None:
        model, separator = self.true_null, Separator()
        self._null_theta = fit_observed(model, self.likelihood, model.parameters.values, separator)
        # Where the user started leaves a trace in the last digits, which random draws would amplify.
        exact = compile_model(model, separator, self._null_theta[None])
        precision = np.diag(information(exact, self.likelihood, self._null_theta))
        quantum = 2.0 ** np.floor(np.log2(precision**-0.5 / 4))
        rounded = np.round(self._null_theta / quantum) * quantum
        self.centre = np.clip(rounded, model.parameters.lower, model.parameters.upper)
        exact = compile_model(model, separator, self.centre[None])
        self.covariance = covariance(information(exact, self.likelihood, self.centre))
        self._null_mean = model.predict(self.centre[None])[0]
        self._inverse_errors = self.likelihood.inverse_errors(self._null_mean)

    def _held(self) -> Mask:
        held = np.zeros(len(self._reference), bool)
        held[[*self.structure.searched, *(switch.column for switch in self.structure.switches)]] = True
        return held

    def _base_model(self) -> Model:
        """The alternative with its features held off, even where their limits would not allow that."""
        parameters = Parameters(
            replace(parameter, value=value, lower=value, upper=value) if held else parameter
            for parameter, value, held in zip(
                self.true_alternative.parameters, self._reference, self._held(), strict=True
            )
        )
        return replace(self.true_alternative, parameters=parameters)

    def _fit_base(self) -> None:
        model, separator = self._base_model(), Separator()
        theta = np.clip(self._reference, model.parameters.lower, model.parameters.upper)
        for _ in range(2):
            theta = fit_observed(model, self.likelihood, theta, separator)
            exact = compile_model(model, separator, theta[None])
            self._anchors = find_anchors(exact, self.likelihood, theta, 3 * exact.lengths, self.axes)
            theta = self._anchors[0]
        self._reference = theta

    def _build_scans(self) -> None:
        model, reference = self.true_alternative, self._reference
        base, theta = (
            (self.true_null, self.centre)
            if self.structure.shared is not None
            else (self._base_model(), reference)
        )
        jacobian = compile_model(base, Separator(), theta[None]).linearise(theta[None])[1][0]
        continuum = _orthonormal(jacobian * self._inverse_errors)
        mean = base.predict(theta[None])[0]
        parameters, self.scans = list(model.parameters), []
        for feature in self.structure.features:
            templates = Templates(model, feature, reference, mean, self._inverse_errors)
            self.scans.append(Scan(templates, continuum, self.axes, self.likelihood.statistic))
            for column, parameter in zip(feature.searched, self.scans[-1].grid.parameters, strict=True):
                parameters[column], reference[column] = parameter, parameter.value
        self.true_alternative = replace(model, parameters=Parameters(parameters))

    def _probes(self) -> Array:
        """The alternative with each feature a few sigma strong, at some points of its grid."""
        probes = np.tile(self._reference, (3, 1))
        for scan in self.scans:
            points, steps = scan.examples(len(probes))
            probes[:, scan.feature.searched] = points
            probes[:, [switch.column for switch in scan.feature.switches]] += steps
        limits = self.true_alternative.parameters
        return np.clip(probes, limits.lower, limits.upper)

    def _worth_tabulating(self, scan: Scan) -> bool:
        calls = _CALLS_PER_GRID_POINT * len(scan.grid.points)
        return calls < self._allowance and scan.bank.numbers < _MOST_TEMPLATE_NUMBERS

    def _compile(self, accuracy: float | None, separator: Separator) -> None:
        names = self.true_alternative.parameters.names
        edges = {
            names[column]: _cell_edges(scan.grid, index) if self._worth_tabulating(scan) else None
            for scan in self.scans
            for index, column in enumerate(scan.feature.searched)
        }
        self._stepped = frozenset(names[s.feature.searched[i]] for s in self.scans for i in s.grid.stepped)
        tabulation = None
        if accuracy is not None:
            signal = float(row_norm(self._null_mean * self._inverse_errors))
            tested = frozenset(names[switch.column] for switch in self.structure.switches)
            tabulation = Tabulation(self._inverse_errors, signal, accuracy, self._allowance, tested, edges)
        self.accuracy, self._separator = accuracy, separator
        self._tables = {} if tabulation is None else tabulation.tables
        self.null = compile_model(self.true_null, separator, self.centre[None], tabulation)
        self.alternative = compile_model(
            self.true_alternative, separator, self._probes(), tabulation, self._stepped
        )

    def __call__(self, data: Array, truth: Array) -> Array:
        """Fit data sets simulated from the null at ``truth``.

        Each row holds T (NaN if a fit failed twice), the null's minimum, and the alternative's parameters.
        """
        rows = np.arange(len(data))
        out = np.empty((len(data), 2 + len(self._reference)))
        for thorough in (False, True):
            null, found, _ = self.fit(data, truth, thorough)
            converged = null.converged & found.fits.converged
            with np.errstate(invalid="ignore"):
                out[rows, 0] = np.where(converged, _snapped(null.value - found.fits.value), np.nan)
            out[rows, 1], out[rows, 2:] = (
                null.value + self.likelihood.statistic.offset(data),
                found.fits.theta,
            )
            rows, data, truth = rows[~converged], data[~converged], null.theta[~converged]
            if not rows.size:
                break
        return out

    def fit(self, data: Array, start: Array, thorough: bool = False) -> tuple[Fits, Progress, float]:
        """Both fits of each data set, and the margin that the search needed."""
        iterations = 1000 if thorough else 100
        careful = thorough or self._careful
        null_optimiser = Optimiser(
            self.null, self.likelihood.statistic, 2e-4 if careful else 2e-3, iterations
        )
        optimiser = replace(null_optimiser, model=self.alternative)
        rows = np.arange(len(data))
        null = null_optimiser.minimise(data, start, _reach(self.null, start, self.centre))
        if careful:
            centre = np.broadcast_to(self.centre, start.shape)
            null.improve(null_optimiser.minimise(data, centre, 3 * self.null.lengths), rows)
        found, needed = self._fit_alternative(optimiser, data, null, thorough)
        if careful and self.structure.shared is not None:
            # The alternative may have gained by finding a better continuum. Then the null must have it too.
            theta = found.fits.theta[:, self.structure.shared]
            again = null_optimiser.minimise(data, theta, _reach(self.null, theta, self.centre))
            if (moved := np.flatnonzero(again.value < null.value - 0.01)).size:
                null.improve(again[moved], moved)
                rival, _ = self._fit_alternative(optimiser, data[moved], null[moved], thorough)
                found.improve(rival, moved)
        return null, found, needed

    def _fit_alternative(
        self, optimiser: Optimiser, data: Array, null: Fits, thorough: bool
    ) -> tuple[Progress, float]:
        rows, theta = np.arange(len(data)), np.tile(self._reference, (len(data), 1))
        if self.structure.shared is not None:
            theta[:, self.structure.shared] = null.theta
            base, mean = Fits(theta, null.value, null.converged), self.null.predict(null.theta)
        else:
            base = Fits(theta, np.full(len(data), np.inf), np.zeros(len(data), bool))
            owners, starts = np.repeat(rows, len(self._anchors)), np.tile(self._anchors, (len(data), 1))
            reach = np.where(self._held(), 0, _reach(self.alternative, starts, self._reference))
            base.improve(optimiser.minimise(data, starts, reach, owners, base.value), owners)
            mean = self.alternative.predict(base.theta)
        reach = np.where(self._held(), 0, _reach(self.alternative, base.theta, self._reference))
        search = Search(optimiser, self.scans, _WIDEST_MARGIN if thorough else self.margin)
        return search.run(data, Progress(base, reach), mean)

    def tune(self, data: Array, truth: Array) -> None:
        """Learn from careful fits of a few replicates which short cuts are safe for the rest.

        If the tables are not, the models are compiled afresh, and must be tuned again.
        """
        null, alternative, needed = self.fit(data, truth)
        if (
            self.accuracy is not None
            and not self._error_in_t(data, null, alternative.fits) <= _MOST_ERROR_IN_T
        ):
            if self.accuracy == _ACCURACY:
                self._compile(_ACCURACY / 10, self._separator)
            else:
                self._compile(None, Separator(probe=False))
            return
        self.margin = min(0.05 + 1.25 * needed, _WIDEST_MARGIN)
        self._careful = False
        quick_null, quick, _ = self.fit(data, truth)
        differences = np.concatenate(
            [quick_null.value - null.value, quick.fits.value - alternative.fits.value]
        )
        self._careful = bool(np.nan_to_num(differences).max() > 0.015)
        for table in self._tables.values():
            table.commit()

    def _error_in_t(self, data: Array, null: Fits, alternative: Fits) -> float:
        value = self.likelihood.statistic.value
        true = value(data, self.true_null.predict(null.theta)) - value(
            data, self.true_alternative.predict(alternative.theta)
        )
        fast = value(data, self.null.predict(null.theta)) - value(
            data, self.alternative.predict(alternative.theta)
        )
        with np.errstate(invalid="ignore"):
            errors = np.abs(true - fast)[null.converged & alternative.converged]
        return float(np.sort(errors)[-2:].mean()) if errors.size else 0.0

    def fit_observed(self, draws: Array) -> ObservedFits:
        """Search the observed data as a replicate is searched, then polish with the true models.

        A null left in a local minimum would inflate T, so it is also fitted from some of its posterior ``draws``.
        """
        likelihood, data = self.likelihood, self.likelihood.observed
        starts = draws[:: -(-len(draws) // _NULL_STARTS)]
        optimiser, owners = (
            Optimiser(self.null, likelihood.statistic, 2e-4, 300),
            np.zeros(len(starts), np.intp),
        )
        fits = optimiser.minimise(data, starts, _reach(self.null, starts, self.centre), owners)
        null, found, _ = self.fit(data, fits.theta[None, fits.value.argmin()], thorough=True)
        null_theta = fit_observed(self.true_null, likelihood, null.theta[0], self._separator)
        theta = found.fits.theta[0]
        unchanged = self.structure.shared is not None and abs(null.value[0] - found.fits.value[0]) < 1e-12
        if unchanged:
            theta[self.structure.shared] = null_theta
        else:
            theta = fit_observed(
                self.true_alternative, likelihood, theta, self._separator, found.reach[0], self._stepped
            )
        minima = (
            float(
                (
                    likelihood.statistic.value(data, model.predict(best[None]))
                    + likelihood.statistic.offset(data)
                )[0]
            )
            for model, best in ((self.true_null, null_theta), (self.true_alternative, theta))
        )
        return ObservedFits(null_theta, theta, *minima)

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "nested": self.structure.shared is not None and bool(self.structure.switches),
            "grid_points": sum(len(scan.grid.points) for scan in self.scans),
            "tabulated": self.accuracy is not None,
            "search_margin": self.margin,
            "careful_fits": self._careful,
        }

    @property
    def search_ranges(self) -> dict[str, tuple[float, float]]:
        return {p.name: (float(p.lower), float(p.upper)) for scan in self.scans for p in scan.grid.parameters}


def _check_start(model: Model) -> None:
    with np.errstate(all="ignore"):
        mean = model.predict(model.parameters.values[None])
    if not np.isfinite(mean).all():
        raise ModelError(
            f"The model {model.name} gives NaN or infinite values at its current parameter values."
        )


def _reach(model: CompiledModel, start: Array, centre: Array) -> Array:
    return 3 * model.lengths + np.abs(start - centre)


def _orthonormal(rows: Array) -> Array:
    norms = row_norm(rows)
    rows = rows[norms > 0] / norms[norms > 0, None]
    if not len(rows):
        return rows
    _, strengths, basis = np.linalg.svd(rows, full_matrices=False)
    return basis[strengths > 1e-6]


def _cell_edges(grid: Grid, index: int) -> Array | None:
    """Cells of a few grid steps, or None where a table would be too rough to help."""
    parameter, values = grid.parameters[index], grid.points[:, index]
    if index in grid.stepped or parameter.lower == parameter.upper:
        return None
    order = np.argsort(values)
    steps = np.cumsum(np.diff(values[order], prepend=values.min()) / grid.spacing[order, index])
    inner = np.interp(np.linspace(0, steps[-1], max(int(steps[-1] / 8), 2) + 1)[1:-1], steps, values[order])
    return np.unique([parameter.lower, *inner, parameter.upper])

"""What the observed data teach about two models before any replicate is fitted."""

from dataclasses import replace

import numpy as np

from ..core.arrays import Array, Mask, row_norm
from ..core.errors import ModelError
from ..core.model import Model
from ..core.parameters import Parameters
from ..core.problem import Hypotheses
from .anchors import Anchors, Profiler
from .compiled import compile_model
from .local import covariance, fit_observed, information, orthonormal
from .profiles import with_sampled_line
from .scan import Scan
from .separation import Separator
from .structure import Prober, Structure, switched_off
from .templates import Templates


class Layout:
    """The null's best fit, the alternative's features, and a scan for each.

    ``centre`` and ``covariance`` approximate the null's likelihood. ``reference`` is the alternative's best fit
    with its features off, and ``anchors`` give starts for a replicate's when it is not the null's.
    """

    def __init__(self, hypotheses: Hypotheses) -> None:
        self.likelihood, self._axes = hypotheses.likelihood, hypotheses.axes
        self.null, self.alternative = hypotheses.null, hypotheses.alternative
        for model in (self.null, self.alternative):
            _check_start(model)
        self._fit_null()
        self.reference: Array
        if self.alternative is self.null:
            self.structure, self.reference = Structure((), list(range(len(self.centre)))), self.centre.copy()
        else:
            prober = Prober(self.null, self.alternative, self.centre, self.inverse_errors, self._axes)
            self.structure = prober.structure()
            self.reference = switched_off(prober.theta, self.structure.switches)
        self.anchors: Anchors | None = None
        if self.structure.shared is None:
            self._fit_base()
            self._build_scans(self._base_model(), self.reference)
        else:
            self._build_scans(self.null, self.centre)

    @property
    def in_feature(self) -> Mask:
        """Which of the alternative's parameters belong to a feature."""
        columns = [*self.structure.searched, *(switch.column for switch in self.structure.switches)]
        return np.isin(np.arange(len(self.reference)), columns)

    @property
    def search_ranges(self) -> dict[str, tuple[float, float]]:
        return {p.name: (float(p.lower), float(p.upper)) for scan in self.scans for p in scan.grid.parameters}

    def examples(self) -> Array:
        """The alternative with each feature a few sigma strong, at some points of its grid."""
        examples = np.tile(self.reference, (3, 1))
        for scan in self.scans:
            points, steps = scan.examples(len(examples))
            examples[:, scan.feature.searched] = points
            examples[:, [switch.column for switch in scan.feature.switches]] += steps
        return np.clip(examples, self.alternative.parameters.lower, self.alternative.parameters.upper)

    def _fit_null(self) -> None:
        model = self.null

        def precision(theta: Array) -> Array:
            return information(compile_model(model, Separator(), theta[None]), self.likelihood, theta)

        best = fit_observed(model, self.likelihood, model.parameters.values, Separator())
        # Where the user started leaves a trace in the last digits, which random draws would amplify.
        quantum = 2.0 ** np.floor(np.log2(np.diag(precision(best)) ** -0.5 / 4))
        self.centre = np.clip(
            np.round(best / quantum) * quantum, model.parameters.lower, model.parameters.upper
        )
        self.covariance = covariance(precision(self.centre))
        mean = model.predict(self.centre[None])[0]
        self.inverse_errors = self.likelihood.inverse_errors(mean)
        self.signal = float(row_norm(mean * self.inverse_errors))

    def _base_model(self) -> Model:
        """The alternative with its features held off, even where their limits would not allow that."""
        parameters = Parameters(
            replace(parameter, value=value, lower=value, upper=value) if held else parameter
            for parameter, value, held in zip(
                self.alternative.parameters, self.reference, self.in_feature, strict=True
            )
        )
        return replace(self.alternative, parameters=parameters)

    def _fit_base(self) -> None:
        model, separator = self._base_model(), Separator()
        theta = np.clip(self.reference, model.parameters.lower, model.parameters.upper)
        for _ in range(2):
            theta = fit_observed(model, self.likelihood, theta, separator)
            exact = compile_model(model, separator, theta[None])
            profiler = Profiler(exact, self.likelihood, self.likelihood.observed, self._axes)
            fits, _ = profiler.along_each(theta)
            theta = fits.theta[fits.value.argmin()]
        self.reference = theta.copy()
        expected = self.likelihood.typical(self.null.predict(self.centre[None]))
        self.anchors = Anchors(replace(profiler, data=expected), theta, self.inverse_errors)

    def _build_scans(self, base: Model, theta: Array) -> None:
        jacobian = compile_model(base, Separator(), theta[None]).linearise(theta[None])[1][0]
        continuum, mean = orthonormal(jacobian * self.inverse_errors), base.predict(theta[None])[0]
        parameters, self.scans = list(self.alternative.parameters), []
        for feature in self.structure.features:
            templates = Templates(self.alternative, feature, self.reference, mean, self.inverse_errors)
            if sampled := with_sampled_line(templates, self._axes):
                self.alternative, feature = sampled
                templates = templates.of(feature, self.alternative)
            self.scans.append(scan := Scan(templates, continuum, self._axes, self.likelihood.statistic))
            for column, parameter in zip(feature.searched, scan.grid.parameters, strict=True):
                parameters[column] = parameter
                self.reference[column] = parameter.value
        self.alternative = replace(self.alternative, parameters=Parameters(parameters))
        self.structure = replace(self.structure, features=tuple(scan.feature for scan in self.scans))


def _check_start(model: Model) -> None:
    with np.errstate(all="ignore"):
        mean = model.predict(model.parameters.values[None])
    if not np.isfinite(mean).all():
        raise ModelError(
            f"The model {model.name} gives NaN or infinite values at its current parameter values."
        )

"""What the results of fitting a null and an alternative to binned data share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.noise import Counts
from ..core.problem import Hypotheses
from .result import Result

_STATISTIC_CITATIONS = {"cash": ("cash-1979",), "cstat": ("cash-1979",), "wstat": ("wachter-1979",)}


@dataclass(frozen=True, eq=False, repr=False)
class TwoFitResult(Result):
    """A result with two best fits.

    ``curves`` has a mapping for each data set, with one value for each bin under ``"x"`` (and ``"y"`` in an
    image), ``"data"``, ``"error"``, ``"null"`` and ``"alternative"``.
    """

    null_statistic: float
    alt_statistic: float
    null_fit: Mapping[str, float]
    alt_fit: Mapping[str, float]
    null_model: str
    alt_model: str
    fit_statistic: str
    priors: Mapping[str, str]
    search_ranges: Mapping[str, tuple[float, float]]
    curves: tuple[Mapping[str, Any], ...] = field(default=(), kw_only=True)

    @property
    def citations(self) -> tuple[str, ...]:
        return _STATISTIC_CITATIONS.get(self.fit_statistic, ())

    @property
    def _ranges(self) -> str:
        return ", ".join(
            f"{name} from {low:.5g} to {high:.5g}" for name, (low, high) in self.search_ranges.items()
        )

    def _model_lines(self) -> list[tuple[str, str]]:
        return [
            ("null", f"{self.null_model}  ({self.fit_statistic} {self.null_statistic:.3f})"),
            ("alternative", f"{self.alt_model}  ({self.fit_statistic} {self.alt_statistic:.3f})"),
            ("best fit", ", ".join(f"{name} = {value:.5g}" for name, value in self.alt_fit.items())),
            *([("searched", self._ranges)] if self.search_ranges else []),
        ]

    def _provenance(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(TwoFitResult) if own.name != "curves"}


def fitted_curves(hypotheses: Hypotheses, null: Array, alternative: Array) -> list[dict[str, Any]]:
    """Each data set beside the two predictions. Backgrounds are subtracted, and errors are those of the null."""
    curves, start = [], 0
    for part in hypotheses.likelihood.parts:
        data = part.observed[0]
        if isinstance(part, Counts):
            data = data - sum(background.alpha * background.counts for background in part.backgrounds)
        bins = slice(start, start := start + len(data))
        places = [axis.centres[bins] for axis in hypotheses.axes if np.isfinite(axis.centres[bins]).all()]
        curve = {"x": places[0] if places else np.arange(1.0, len(data) + 1)}
        # A second axis is either the first in other units, or an image's other coordinate.
        if others := [own for own in places[1:] if not _is_function_of(own, places[0])]:
            curve["y"] = others[0]
        error = np.sqrt(part.variance(null[bins]))
        curves.append(
            curve | {"data": data, "error": error, "null": null[bins], "alternative": alternative[bins]}
        )
    return curves


def _is_function_of(y: Array, x: Array) -> bool:
    order = np.argsort(x, kind="stable")
    return not (np.diff(y[order]) != 0)[np.diff(x[order]) == 0].any()

"""What a front end knows about spectra: where the source model is evaluated, and how it reaches the bins."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Array
from .model import Axis, Expression, Path


@dataclass(frozen=True, eq=False)
class Sightline:
    """One way from the source to a data set. A model that is added to the source enters ``path`` times ``gain``.

    ``grid`` is the cells' two edges if models are integrated over them, or else the points at which they are sampled.
    ``null`` and ``alternative`` are the source models on that grid.
    """

    grid: tuple[Array, ...]
    gain: Array
    path: Path
    null: Expression
    alternative: Expression

    @cached_property
    def edges(self) -> tuple[Array, Array]:
        """Each cell's lower and upper edge. A point's cell reaches halfway to its nearest neighbour."""
        if len(self.grid) == 2:
            return np.minimum(*self.grid), np.maximum(*self.grid)
        points, own = np.unique(self.grid[0], return_inverse=True)
        gaps = np.pad(np.diff(points), 1, mode="edge")
        # A gap in the data, such as a masked stretch, belongs to no cell.
        widest = 1.5 * np.minimum(gaps[:-1], gaps[1:])
        return (points - np.minimum(gaps[:-1], widest) / 2)[own], (points + np.minimum(gaps[1:], widest) / 2)[
            own
        ]

    @property
    def widths(self) -> Array:
        return self.edges[1] - self.edges[0]

    @property
    def flux_per_value(self) -> Array:
        return np.ones(len(self.gain)) if len(self.grid) == 2 else self.widths

    def fluxes(self, source: Expression, values: Mapping[str, float]) -> Array:
        """A source model's flux in each cell."""
        with np.errstate(all="ignore"):
            model = source.evaluate({name: np.array([value]) for name, value in values.items()})[0]
        return np.nan_to_num(model * self.flux_per_value, posinf=0, neginf=0)


@dataclass(frozen=True)
class Spectrum:
    """``is_wavelength`` is None where the axis has no unit to tell by."""

    sightlines: tuple[Sightline, ...]
    axis: Axis
    is_wavelength: bool | None
    position_unit: str
    flux_unit: str
    has_quantities: bool

    def continuum_at(self, position: float, values: Mapping[str, float]) -> float:
        """The null's flux per unit of the axis, in the data set whose cells lie nearest."""
        sightline = min(self.sightlines, key=lambda own: np.abs(sum(own.edges) / 2 - position).min())
        centres = (sightline.edges[0] + sightline.edges[1]) / 2
        order = np.argsort(centres)
        density = sightline.fluxes(sightline.null, values) / sightline.widths
        return float(np.interp(position, centres[order], density[order]))

    def excess(self, null: Mapping[str, float], alternative: Mapping[str, float]) -> tuple[float, float]:
        """The flux that the alternative adds to the null, and its equivalent width, where most of it is seen."""
        found = []
        for own in self.sightlines:
            continuum = own.fluxes(own.null, null)
            change = own.fluxes(own.alternative, alternative) - continuum
            depth = np.divide(change, continuum, out=np.zeros_like(change), where=continuum > 0)
            found.append((float(change.sum()), float(depth @ own.widths)))
        return max(found, key=lambda pair: abs(pair[0]))

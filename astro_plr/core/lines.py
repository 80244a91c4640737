"""Gaussian lines that this package adds to a model. Their form is known, so they need no probing of the whole grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from .arrays import Array, Indices
from .model import Component, Fold, Model, Path
from .parameters import Parameter, Parameters
from .spectrum import Sightline, Spectrum

SIGMA_PER_FWHM = 1 / np.sqrt(8 * np.log(2))
SPEED_OF_LIGHT = 299_792.458
_REACH_IN_SIGMA = 5.5
# A narrower line would move across the cells in jerks.
_LEAST_SIGMA_IN_CELLS = 0.4


def doppler_factor(velocity: Array | float, is_wavelength: bool) -> Array:
    """For a source that recedes at ``velocity``, in km/s."""
    return np.asarray(np.exp(np.arctanh(velocity / SPEED_OF_LIGHT) * (1 if is_wavelength else -1)))


@dataclass(frozen=True)
class WidthLaw:
    """A line's FWHM is its width parameter times (position / pivot) ** index, so as to follow an instrument's."""

    pivot: float = 1.0
    index: float = 0.0

    def factors(self, positions: Array) -> Array:
        return (positions / self.pivot) ** self.index


def ragged_ranges(first: Indices, counts: Indices) -> tuple[Indices, Indices]:
    """Ranges of indices laid end to end: the range that each entry belongs to, and the entry."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (first + counts - np.cumsum(counts))[owners]


def ragged_rows(blocks: Array, counts: Indices, columns: Indices, size: int) -> sparse.csr_array:
    """Each block of values, laid out as `ragged_ranges` does, as that many rows of a matrix."""
    starts = np.concatenate([[0], np.cumsum(np.tile(counts, len(blocks)))])
    return sparse.csr_array((blocks.ravel(), np.tile(columns, len(blocks)), starts), (len(starts) - 1, size))


class LineProfiles(Protocol):
    """Lines of unit amplitude on a fold's grid. ``centres`` are places that tell them apart."""

    @property
    def centres(self) -> Array: ...

    @property
    def fold(self) -> Fold: ...

    def __call__(self, positions: Array, widths: Array, derivatives: bool) -> sparse.csr_array:
        """A row for each line, and with ``derivatives`` two more blocks of rows: in the position and in the width."""

    def one(self, flux: float, position: float, width: float) -> Array: ...


class Profiles:
    """Gaussian lines of unit flux on one sightline's cells."""

    def __init__(self, sightline: Sightline, law: WidthLaw) -> None:
        self.sightline, self._law = sightline, law
        self._order = order = np.argsort(sightline.edges[0], kind="stable")
        self._low, self._high = (edge[order] for edge in sightline.edges)
        self._values = (sightline.gain / sightline.flux_per_value)[order]
        self.centres, self._widths = (self._low + self._high) / 2, self._high - self._low

    def __call__(self, positions: Array, widths: Array, derivatives: bool) -> sparse.csr_array:
        least = _LEAST_SIGMA_IN_CELLS * np.interp(positions, self.centres, self._widths)
        per_width = SIGMA_PER_FWHM * self._law.factors(positions)
        sigmas = np.maximum(per_width * widths, least)
        first = np.searchsorted(self._high, positions - _REACH_IN_SIGMA * sigmas)
        counts = np.maximum(np.searchsorted(self._low, positions + _REACH_IN_SIGMA * sigmas) - first, 0)
        line, cells = ragged_ranges(first, counts)
        below, above = ((edge[cells] - positions[line]) / sigmas[line] for edge in (self._low, self._high))
        blocks = [ndtr(above) - ndtr(below)]
        if derivatives:
            low, high = (np.exp(-0.5 * z * z) / (np.sqrt(2 * np.pi) * sigmas[line]) for z in (below, above))
            widening = (below * low - above * high) * (sigmas > least)[line]
            growth = (sigmas * self._law.index / positions)[line] if self._law.index else 0
            blocks += [low - high + widening * growth, widening * per_width[line]]
        return ragged_rows(blocks * self._values[cells], counts, self._order[cells], len(self._order))

    def one(self, flux: float, position: float, width: float) -> Array:
        return flux * self(np.array([position]), np.array([width]), False).toarray()[0]

    @property
    def fold(self) -> Fold:
        return self.sightline.path.fold


@dataclass(frozen=True)
class FreeLine:
    """A component's function of the flux, the position and, unless it is fixed, the width."""

    profiles: LineProfiles
    width: float | None

    def __call__(self, values: Array) -> Array:
        return self.profiles.one(values[0], values[1], values[2] if self.width is None else self.width)

    def folded(self, points: Array, derivatives: bool) -> sparse.csr_array:
        """The data set's bins for each point: blocks of rows as in `LineProfiles`, for the free parameters."""
        widths = points[:, 1] if self.width is None else np.full(len(points), self.width)
        rows = self.profiles(points[:, 0], widths, derivatives)[
            : len(points) * (1 + derivatives * points.shape[1])
        ]
        return self.profiles.fold.apply_sparse(rows)


def free_line(path: Path) -> FreeLine | None:
    function = path.source.function if isinstance(path.source, Component) else None
    return function if isinstance(function, FreeLine) else None


@dataclass(frozen=True)
class LineSet:
    """What one step of a search adds: a line at a free position, or the lines at ``rest`` with one free velocity.

    ``place`` is the range of that position or velocity. A range whose ends are equal fixes its parameter.
    """

    spectrum: Spectrum
    flux: tuple[float, float]
    place: tuple[float, float]
    width: tuple[float, float]
    law: WidthLaw
    rest: tuple[float, ...] = ()

    @cached_property
    def _profiles(self) -> list[Profiles]:
        return [Profiles(sightline, self.law) for sightline in self.spectrum.sightlines]

    def flux_names(self, label: str) -> list[str]:
        return [f"{label}.flux{index + 1}" for index in range(len(self.rest))] or [f"{label}.flux"]

    def shape_names(self, label: str) -> tuple[str, str]:
        return f"{label}.{'velocity' if self.rest else 'position'}", f"{label}.width"

    def positions(self, place: float) -> Array:
        if not self.rest:
            return np.array([place])
        return np.array(self.rest) * doppler_factor(place, bool(self.spectrum.is_wavelength))

    def fwhms(self, place: float, width: float) -> Array:
        return width * self.law.factors(self.positions(place))

    def shape(self, label: str, values: dict[str, float]) -> tuple[float, float]:
        """The place and the width among a model's parameter values."""
        place, width = self.shape_names(label)
        return values.get(place, self.place[0]), values.get(width, self.width[0])

    def fixed_at(self, place: float, width: float) -> "LineSet":
        return replace(self, place=(place, place), width=(width, width))

    def added_to(self, model: Model, label: str, typical_flux: float, column: int | None = None) -> Model:
        """The model plus these lines, whose parameters go in at ``column`` or last."""
        start = typical_flux if self.flux[1] > 0 else -typical_flux
        fluxes = [Parameter(name, start, *self.flux, vague=True) for name in self.flux_names(label)]
        free = [
            Parameter(name, (low + high) / 2, low, high)
            for name, (low, high) in zip(self.shape_names(label), (self.place, self.width), strict=True)
            if low < high
        ]
        paths = [
            replace(profiles.sightline.path, source=self._component(label, profiles, index, [flux, *free]))
            for profiles in self._profiles
            for index, flux in enumerate(fluxes)
        ]
        old, column = model.parameters, len(model.parameters) if column is None else column
        parameters = Parameters((*old[:column], *fluxes, *free, *old[column:]))
        return Model(f"{model.name} + {label}", parameters, (*model.paths, *paths), model.size)

    def _component(
        self, label: str, profiles: Profiles, index: int, parameters: Sequence[Parameter]
    ) -> Component:
        names, size = Parameters(parameters).names, len(profiles.centres)
        if not self.rest and self.place[0] < self.place[1]:
            return Component(
                label, names, FreeLine(profiles, None if len(names) == 3 else self.width[0]), size
            )

        def function(values: Array) -> Array:
            place, width = self.shape(label, dict(zip(names, values, strict=True)))
            return profiles.one(values[0], self.positions(place)[index], width)

        return Component(label, names, function, size)

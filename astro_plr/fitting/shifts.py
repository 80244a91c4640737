"""Templates that are shifted copies of each other, as a source's are across an image, matched by FFT."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy import fft, ndimage
from scipy.spatial import KDTree

from ..core.arrays import Array, Indices, Mask
from ..core.model import Axis
from ..core.parameters import Parameter, Parameters
from .bank import sign_if_one_signed
from .grid import Grid
from .pixels import Pixels, Shift
from .separation import varied
from .templates import Templates

_LEAST_LIKENESS = 0.95
_MOST_PHASES = 3


def _likeness(first: Array, second: Array) -> float:
    """1 for equal arrays, less when they differ in shape and, more slowly, in scale."""
    one, other, both = (first * first).sum(), (second * second).sum(), (first * second).sum()
    return float(both / np.sqrt(one * other)) if 0 < one < 4 * other < 16 * one else 0.0


def find_shift(
    templates: Templates, point: Array, parameters: Sequence[Parameter], axes: Sequence[Axis]
) -> Shift | None:
    pixels = Pixels.of(axes)
    if pixels is None or not templates.feature.switches:
        return None
    bounded = [
        index for index, parameter in enumerate(parameters) if parameter.upper - parameter.lower < np.inf
    ]
    noticed = pixels.image(templates.errors) > 0

    def picture(at: Array) -> Array:
        return pixels.image(templates(at[None])[0] * templates.errors)

    def slides(at: Array, index: int, axis: int, share: float) -> bool:
        parameter, step = parameters[index], pixels.steps[axis]
        target = parameter.lower + share * (parameter.upper - parameter.lower)
        distance = int(np.clip((target - at[index]) / step, -pixels.shape[axis], pixels.shape[axis]))
        offset = distance * (np.arange(len(axes)) == axis)
        both = noticed * ndimage.shift(noticed, offset, order=0)
        here, there = picture(at), picture(varied(at, index, np.array([at[index] + distance * step]))[0])
        moved = ndimage.shift(here, [0, *offset], order=0)
        return _likeness(moved * both, there * both) > _LEAST_LIKENESS > _likeness(here, there)

    positions: list[int] = []
    for axis, index in product(range(len(axes)), bounded):
        new = len(positions) == axis and index not in positions
        if new and sum(slides(point, index, axis, share) for share in (0.15, 0.3, 0.7, 0.85)) >= 3:
            positions.append(index)
    if len(positions) < len(axes):
        return None
    places = np.column_stack(pixels.index)
    inside = _allowed(pixels.coordinates(places), [parameters[index] for index in positions])
    clearance = ndimage.distance_transform_edt(np.pad(noticed, 1))[tuple(places.T + 1)]
    return Shift(pixels, positions, places[np.argmax(clearance * inside)]) if inside.any() else None


def _allowed(coordinates: Array, parameters: Sequence[Parameter]) -> Mask:
    limits = Parameters(parameters)
    return np.asarray(((coordinates >= limits.lower) & (coordinates <= limits.upper)).all(1))


class ShiftBank:
    """One template for each point of ``outer`` and each fraction of a pixel, and all their shifts.

    Near edges and holes the copies are not quite the true templates, which is enough to rank peaks.
    """

    def __init__(self, templates: Templates, shift: Shift, outer: Grid, mismatch: float) -> None:
        self._pixels = pixels = shift.pixels
        self._templates, self.shift = templates, shift
        self._canvas = [
            fft.next_fast_len(int(size + max(anchor, size - anchor)), real=True)
            for size, anchor in zip(pixels.shape, shift.anchor, strict=True)
        ]
        self._axes = tuple(range(-len(pixels.shape), 0))
        self._kernels: list[tuple[Array, tuple[Indices, ...], Array]] = []
        points, spacings, summaries, self._levels = [], [], [], []
        for point, outer_spacing in zip(outer.points, outer.spacing, strict=True):
            spacing = self._spacing(point, mismatch)
            phases = np.ceil(1 / spacing).astype(int)
            strides = np.maximum(spacing, 1).astype(int)
            lattice = np.array(list(product(*map(range, [0] * len(strides), pixels.shape, strides))))
            count = 0
            for phase in product(*(np.arange(n) / n for n in phases)):
                places = lattice[
                    _allowed(
                        pixels.coordinates(lattice + phase), [outer.parameters[i] for i in shift.positions]
                    )
                ]
                places, summary = self._add_kernel(point, np.array(phase), places)
                points.append(varied(point, shift.positions, pixels.coordinates(places + phase)))
                summaries.append(summary)
                count += len(places)
            spacings.append(
                varied(outer_spacing, shift.positions, np.tile(pixels.steps * strides / phases, (count, 1)))
            )
            self._levels.append(count)
        self.grid = Grid(np.concatenate(points), np.concatenate(spacings), outer.parameters, [])
        self.norms, self.one_signed, self.peaks = np.concatenate(summaries, axis=1)
        self.numbers = np.inf

    def _kernel(self, point: Array, phase: Array) -> Array:
        place = self._pixels.coordinates(self.shift.anchor + phase)
        return (
            self._templates(varied(point, self.shift.positions, place[None]), strict=True)[0]
            * self._templates.errors
        )

    def _spacing(self, point: Array, mismatch: float) -> Array:
        """In pixels along each axis, from how fast the template decorrelates."""
        origin = np.zeros(len(self._axes))
        here = self._kernel(point, origin)
        losses = np.array([1 - _likeness(here, self._kernel(point, step)) for step in np.eye(len(origin))])
        return np.clip(
            np.sqrt(mismatch / np.maximum(losses, 1e-6)),
            1 / _MOST_PHASES,
            np.array(self._pixels.shape) / 8 + 1,
        )

    def _add_kernel(self, point: Array, phase: Array, places: Indices) -> tuple[Indices, list[Array]]:
        kernel, weights = self._kernel(point, phase), self._templates.inverse_errors**2
        scale = np.maximum(np.abs(kernel).max(1), 1e-300)
        images = self._pixels.image(kernel / scale[:, None])
        spectra = np.conj(fft.rfftn([images, images**2], self._canvas, self._axes))
        where = tuple(((places - self.shift.anchor) % self._canvas).T)
        power = self._correlate(self._transform(weights[None]), spectra[1], where)[0]
        seen = power.min(1) > 1e-3 * power.max(initial=0)
        places, where, norms = places[seen], tuple(own[seen] for own in where), np.sqrt(power[seen])
        self._kernels.append((spectra.astype(np.complex64), where, norms.astype(np.float32)))
        local = np.maximum(self._pixels.image(weights)[tuple(places.T)], weights[weights > 0].min())
        signs = np.broadcast_to(sign_if_one_signed(kernel), norms.shape)
        return places, [(norms * scale).ravel(), signs.ravel(), (local[:, None] / norms).ravel()]

    def _transform(self, rows: Array, precision: type = np.float64) -> Array:
        return fft.rfftn(self._pixels.image(rows).astype(precision), self._canvas, self._axes)

    def _correlate(self, transformed: Array, spectra: Array, where: tuple[Indices, ...]) -> Array:
        """(rows, places, switches)."""
        return fft.irfftn(transformed[:, None] * spectra, self._canvas, self._axes)[(..., *where)].transpose(
            0, 2, 1
        )

    def match(self, rows: Array, power: int = 1) -> Array:
        unit = np.maximum(np.abs(rows).max(1, keepdims=True), 1e-300)
        transformed = self._transform(rows / unit, np.float32)
        parts = [
            self._correlate(transformed, spectra[power - 1], where) / norms**power
            for spectra, where, norms in self._kernels
        ]
        return (np.concatenate(parts, axis=1).reshape(len(rows), -1) * unit).astype(np.float32)

    def neighbours(self, absorbed: Array) -> Indices:
        """The adjacent positions, and the nearest position at the adjacent points of ``outer``."""
        levels = [
            own
            for own in np.split(np.arange(len(self.grid.points)), np.cumsum(self._levels)[:-1])
            if own.size
        ]
        places = self.grid.points[:, self.shift.positions]
        trees = [KDTree(places[own]) for own in levels]
        around = 3 ** len(self._axes)
        found = []
        for level, own in enumerate(levels):
            columns = [own[np.minimum(trees[level].query(places[own], around)[1][:, 1:], len(own) - 1)]]
            for other in (max(level - 1, 0), min(level + 1, len(levels) - 1)):
                columns.append(levels[other][trees[other].query(places[own])[1]][:, None])
            found.append(np.hstack(columns))
        return np.concatenate(found)

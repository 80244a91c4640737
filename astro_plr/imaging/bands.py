"""The cube as patches: overlapping tiles of the images in a few bands of spatial frequency.

Speckles of different size and place change differently with time, so each patch has its own mean and covariance,
which are integrated out as in Smith & Ferrari. Grids are centred on the star and stretched with wavelength, so
that a speckle stays at one sample in all channels. Lengths here are pixels at the shortest wavelength.
"""

from typing import NamedTuple

import numpy as np

from ..core import determinant
from ..core.arrays import Array, Indices
from .pixels import Pixels
from .sequence import ImageSequence

# Each band's upper edge in cycles per FWHM, and its samples along a cell. A tile is two cells by two.
_BANDS = ((0.3, 3), (0.6, 4), (0.9, 6), (1.6, 8))
_CELL = 2.0
_FILTER_REACH = 1.7
# Ψ, as a share of the geometric mean of the eigenvalues of a patch's Gram matrix.
_RIDGE, _RIDGE_FLOOR = 0.1, 1e-10


class Window(NamedTuple):
    """A rectangle of cells."""

    top: int
    bottom: int
    left: int
    right: int


class Grid:
    """The cells, and the cosine transform of a frame."""

    def __init__(self, sequence: ImageSequence) -> None:
        self.magnifications, self.shape = sequence.magnifications, sequence.shape
        self.fwhm = float(np.median(sequence.fwhm / self.magnifications))
        self.cell, self.center = _CELL * self.fwhm, sequence.center[::-1]
        self.edges = [
            self.cell
            * np.arange(
                np.floor(-centre / self.cell + 0.1), np.ceil((size - 1 - centre) / self.cell - 0.1) + 1
            )
            for centre, size in zip(self.center, self.shape, strict=True)
        ]
        self.whole = Window(0, len(self.edges[0]) - 1, 0, len(self.edges[1]) - 1)
        self.tiles = np.argwhere(np.ones((self.whole.bottom - 1, self.whole.right - 1)))
        self.transforms = [
            self.cosines(np.arange(size, dtype=float), size, _BANDS[-1][0]).T.copy() for size in self.shape
        ]

    def cosines(self, positions: Array, size: int, edge: float) -> Array:
        """The orthonormal cosines that a band can pass, at any positions. They are zero off the frame."""
        orders = np.arange(min(size, int(2 * size * _FILTER_REACH * edge / self.fwhm) + 1))
        phase = (positions[..., None] + 0.5) / size
        return (
            np.cos(np.pi * orders * phase) * np.sqrt((1 + (orders > 0)) / size) * (np.abs(phase - 0.5) <= 0.5)
        ).astype(np.float32)

    def tile_centres(self) -> Array:
        """As x + iy from the star."""
        return self.edges[1][self.tiles[:, 1] + 1] + 1j * self.edges[0][self.tiles[:, 0] + 1]


class Band:
    """``samples`` is (y, x, channel, frame). ``low`` and ``high`` are the band's edges."""

    def __init__(self, grid: Grid, pixels: Pixels, low: float, high: float, per_cell: int) -> None:
        self._per_cell = per_cell = min(per_cell, int(np.ceil(grid.cell - 0.01)))
        step = grid.cell / per_cell
        offsets = [own[0] + step * (np.arange(per_cell * (len(own) - 1)) + 0.5) for own in grid.edges]
        places = [
            centre + np.outer(grid.magnifications, own)
            for centre, own in zip(grid.center, offsets, strict=True)
        ]
        self._rows, self._columns = (
            grid.cosines(own, size, high) for own, size in zip(places, grid.shape, strict=True)
        )
        fy, fx = (
            np.arange(own.shape[2]) / (2 * size)
            for own, size in zip((self._rows, self._columns), grid.shape, strict=True)
        )
        frequency = np.multiply.outer(grid.magnifications * grid.fwhm, np.hypot(fy[:, None], fx))
        power = np.exp(-((frequency / high) ** 4)) - (np.exp(-((frequency / low) ** 4)) if low else 0)
        self._filter = np.sqrt(np.maximum(power, 1e-14)).astype(np.float32)
        self._independent = min(float(power.sum((1, 2)).max()) / np.prod(grid.shape) * step**2, 1.0)

        # A sample counts if one of its four nearest pixels has data.
        near = [
            [np.clip(end(own), 0, size - 1).astype(np.intp) for end in (np.floor, np.ceil)]
            for own, size in zip(places, grid.shape, strict=True)
        ]
        channels = np.arange(len(pixels.seen))[:, None, None]
        valid = np.any(
            [pixels.seen[channels, y[:, :, None], x[:, None]] for y in near[0] for x in near[1]], axis=0
        )
        valid &= (self._rows[:, :, :1] > 0) & (self._columns[:, None, :, 0] > 0)
        self._valid = np.moveaxis(valid, 0, 2)
        self._rings = (np.hypot(offsets[0][:, None], offsets[1]) / grid.cell + 1e-6).astype(np.intp)
        self._tapers = [_tapers(len(own) - 2, per_cell) for own in grid.edges]
        self._order = np.argsort(grid.magnifications, kind="stable")
        self._whiteners = np.ones((self._rings.max() + 1, 1, 1), np.float32)
        self.samples = np.zeros((*self._valid.shape, len(pixels.frames)), np.float32)

    def slices(self, window: Window) -> tuple[slice, slice]:
        top, bottom, left, right = (self._per_cell * own for own in window)
        return slice(top, bottom), slice(left, right)

    def sampled(self, spectra: Array, channel: int, window: Window) -> Array:
        """(y, x, frame) samples from the frames' cosine transforms."""
        (rows, columns), kept = self.slices(window), self._filter[channel]
        filtered = spectra[:, : kept.shape[0], : kept.shape[1]] * kept
        return np.moveaxis(self._rows[channel, rows] @ filtered @ self._columns[channel, columns].T, 0, 2)

    def add_transpose(self, samples: Array, channel: int, spectra: Array) -> None:
        """The transpose of `sampled`, added in place."""
        kept, frames = self._filter[channel], np.moveaxis(samples, 2, 0).copy()
        spectra[:, : kept.shape[0], : kept.shape[1]] += kept * (
            self._rows[channel].T @ frames @ self._columns[channel]
        )

    def whiten_channels(self) -> None:
        """Estimate the covariance between channels in rings. It is the part of Ψ that removes shared speckles.

        Each channel is cleaned with those of shorter wavelength only, since they see all that it sees.
        """
        channels = self.samples.shape[2]
        if channels == 1:
            return
        whiteners, order = (
            np.zeros((len(self._whiteners), channels, channels)),
            np.ix_(self._order, self._order),
        )
        shared, found = self._valid.all(2), []
        for ring in range(len(whiteners)):
            own = self.samples[shared & (self._rings == ring)]
            if (count := len(own) * (own.shape[2] - 1) * self._independent) > channels:
                whiteners[ring][order] = _whitener(own[:, self._order], count)
                found.append(ring)
        nearest = np.abs(np.subtract.outer(np.arange(len(whiteners)), found)).argmin(1) if found else None
        self._whiteners = (
            whiteners + np.eye(channels) if nearest is None else whiteners[found][nearest]
        ).astype(np.float32)

    def patches(self, tiles: Indices, window: Window) -> "Patches":
        """Of arrays that cover the window."""
        span = np.arange(2 * self._per_cell)
        rows, columns = (self._per_cell * own[:, None] + span for own in tiles.T)
        index = rows[:, :, None], columns[:, None]
        taper = self._tapers[0][tiles[:, 0], :, None] * self._tapers[1][tiles[:, 1], None]
        weights = (taper[..., None] * self._valid[index]).reshape(len(tiles), len(span) ** 2, -1)
        mixers = np.sqrt(weights)[..., None] * self._whiteners[self._rings[index].reshape(len(tiles), -1)]
        top, left = (own.start for own in self.slices(window))
        # Each sample is in four tiles.
        exponents = (self.samples.shape[3] + self._independent * weights.sum((1, 2), float)) / 4
        return Patches(rows - top, columns - left, mixers, exponents, (weights > 0).sum((1, 2)))

    @property
    def patch_size(self) -> int:
        """The numbers that one patch takes, with its mixers."""
        channels, frames = self.samples.shape[2:]
        return 4 * self._per_cell**2 * channels * (frames + channels)


class Patches(NamedTuple):
    """Some tiles of one band. ``mixers`` taper each sample and whiten its channels; ``exponents`` are dof + K."""

    rows: Indices
    columns: Indices
    mixers: Array
    exponents: Array
    sizes: Indices

    def _cut(self, samples: Array) -> Array:
        own = samples[self.rows[:, :, None], self.columns[:, None]]
        return own.reshape(len(own), -1, *own.shape[3:])

    def matrices(self, samples: Array) -> Array:
        """(tile, sample, frame), less the mean over frames."""
        own: Array = _mixed(self.mixers, self._cut(samples))
        own = own.reshape(len(own), -1, own.shape[3]).astype(float)
        own -= own.mean(2, keepdims=True)
        return own

    def matrices_by_channel(self, samples: Array) -> Array:
        """(tile, channel, sample, frame): the `matrices` of each channel's samples alone."""
        own = self._cut(samples).astype(float)
        own -= own.mean(3, keepdims=True)
        products = self.mixers.transpose(0, 3, 1, 2)[..., None] * own.transpose(0, 2, 1, 3)[:, :, :, None]
        return products.reshape(*products.shape[:2], -1, own.shape[3])

    def ridges(self, grams: Array, frames: int) -> Array:
        """Ψ for each patch, shaped to divide its Gram matrix."""
        floor = _RIDGE_FLOOR * np.einsum("tii->t", grams)[:, None, None] + 1e-30
        ranks = np.clip(self.sizes, 1, frames - 1)
        return _RIDGE * floor * np.exp(determinant.log_determinant(grams / floor) / ranks)[:, None, None]

    def scores(self, samples: Array) -> Array:
        """(tile, y, x, channel, frame): the slope of ln L as a source adds light to each sample."""
        residuals = self.matrices(samples)
        grams = determinant.gram(residuals)
        ridges = self.ridges(grams, residuals.shape[2])
        scores = determinant.score(residuals, grams / ridges) * (self.exponents[:, None, None] / ridges)
        back = _mixed(
            self.mixers.swapaxes(2, 3), scores.astype(np.float32).reshape(*self.mixers.shape[:3], -1)
        )
        return back.reshape(len(back), self.rows.shape[1], self.columns.shape[1], *back.shape[2:])


def make_bands(grid: Grid, pixels: Pixels) -> list[Band]:
    """Empty bands, without those that the pixels are too coarse to hold."""
    lows = [0.0, *(high for high, _ in _BANDS[:-1])]
    return [
        Band(grid, pixels, low, *own) for low, own in zip(lows, _BANDS, strict=True) if low < grid.fwhm / 2
    ]


def _mixed(mixers: Array, samples: Array) -> Array:
    return mixers * samples if mixers.shape[-1] == 1 else mixers @ samples


def _tapers(tiles: int, per_cell: int) -> Array:
    """Triangles that add up to 1 everywhere."""
    rising = (np.arange(per_cell) + 0.5) / per_cell
    tapers = np.tile(np.concatenate([rising, rising[::-1]]), (tiles, 1)).astype(np.float32)
    tapers[0, :per_cell] = tapers[-1, per_cell:] = 1
    return tapers


def _whitener(samples: Array, count: float) -> Array:
    """A lower triangle of determinant 1, from (sample, channel, frame) values worth ``count`` independent ones."""
    samples = samples.astype(float) - samples.mean(2, keepdims=True)
    by_frame: Array = samples.transpose(2, 1, 0) @ samples.transpose(2, 0, 1)
    spread: Array = np.sqrt(np.median(np.einsum("kll->kl", by_frame), axis=0)) + 1e-100
    by_frame = by_frame / np.outer(spread, spread)
    # No poor frame may dominate.
    powers = np.einsum("kll->k", by_frame)
    covariance = np.tensordot(1 / np.maximum(powers, np.median(powers) + 1e-100), by_frame, 1)
    values = np.linalg.eigvalsh(covariance)
    ridge = np.median(values) * len(values) / count + 1e-9 * values[-1] + 1e-100
    whitener = np.linalg.inv(np.linalg.cholesky(covariance + ridge * np.eye(len(values)))) / spread
    return whitener / np.exp(np.log(np.diag(whitener)).mean())

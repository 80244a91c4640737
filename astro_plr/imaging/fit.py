"""A source's position and flux by maximum likelihood, with errors calibrated on its ring."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..core import determinant
from ..core.arrays import Array, chunks
from .bands import Patches, Window
from .field import Field, Scores
from .rings import RING_WIDTH, Rings, value_at
from .sequence import Source

# In FWHM: how far from the track tiles are used, the longest move, and the step of a numerical slope.
_REACH, _LONGEST_MOVE, _STENCIL = 3.5, 0.3, 0.08
_MOST_STEPS = 25
# In twice the log-likelihood, which is a few times too sharp.
_SETTLED, _SAFE_STEP = 1.0, 100.0
_MOST_AZIMUTHS = 240


class Fit(NamedTuple):
    """``curvature`` is for the amplitude of each of the ``spectra``, and then for x and y if they were free.

    ``gain`` is twice the log of the likelihood over that with no source.
    """

    source: Source
    spectra: Array
    curvature: Array
    gain: float

    def slopes(self, spectra: Array) -> Array:
        """What a map for these spectra would show if ln L were a parabola with this gain.

        A real map levels off, since the model takes ever more of a bright source for noise.
        """
        mixing = np.linalg.pinv(self.spectra)
        amplitudes = self.source.flux @ mixing
        slopes = self.curvature[: len(amplitudes), : len(amplitudes)] @ amplitudes
        return (
            spectra @ mixing @ slopes * np.sqrt(max(self.gain, 0) / max(float(slopes @ amplitudes), 1e-300))
        )


class Neighbourhood:
    """The patches along one track. Images are lists with the samples of each band."""

    def __init__(self, field: Field, x: float, y: float) -> None:
        self._field, sequence, grid = field, field.sequence, field.grid
        along_x, along_y = sequence.track(x, y, sequence.frames)
        track = np.outer(
            np.quantile(1 / grid.magnifications, [0, 0.25, 0.5, 0.75, 1]),
            along_x - sequence.center[0] + 1j * (along_y - sequence.center[1]),
        )
        distances = np.array([np.abs(track - centre).min() for centre in grid.tile_centres()])
        self._tiles = tiles = grid.tiles[distances <= max(_REACH * grid.fwhm, distances.min())]
        self._window = Window(
            tiles[:, 0].min(), tiles[:, 0].max() + 2, tiles[:, 1].min(), tiles[:, 1].max() + 2
        )
        self.data = [band.samples[band.slices(self._window)] for band in field.bands]

    def render(self, x: float, y: float, along: float | None = None) -> list[Array]:
        return self._field.render(x, y, self._window, along)

    def _patches(self, parameters: int) -> Iterator[tuple[int, Patches]]:
        for index, band in enumerate(self._field.bands):
            for rows in chunks(len(self._tiles), (2 + parameters) * band.patch_size):
                yield index, band.patches(self._tiles[rows], self._window)

    def slopes(
        self, residual: list[Array], shape: list[Array], spectra: Array, others: Sequence[list[Array]] = ()
    ) -> determinant.Slopes:
        """For the amplitudes of ``shape`` times each of the spectra, and then of the other images."""
        parts = []
        for index, patches in self._patches(len(spectra) + len(others)):
            matrices = patches.matrices(residual[index])
            scale = patches.ridges(determinant.gram(matrices), matrices.shape[2]) ** -0.5
            if np.array_equal(spectra, np.eye(len(spectra))):
                templates = [patches.matrices_by_channel(shape[index])]
            else:
                templates = [patches.matrices(shape[index] * _column(own))[:, None] for own in spectra]
            templates += [patches.matrices(own[index])[:, None] for own in others]
            stacked = np.concatenate(templates, axis=1)
            stacked *= scale[:, None]
            parts.append(determinant.slopes(scale * matrices, stacked, patches.exponents))
        return determinant.Slopes(*(np.sum(own, axis=0) for own in zip(*parts, strict=True)))

    def loss_along(self, residual: list[Array], step: list[Array]) -> Callable[[float], float]:
        """-2 ln L when any multiple of the step is subtracted."""
        terms = []
        for index, patches in self._patches(1):
            old, change = (determinant.wide(patches.matrices(own[index])) for own in (residual, step))
            grams, cross = determinant.gram(old), old @ change.swapaxes(1, 2)
            ridges = patches.ridges(grams, residual[index].shape[3])
            powers = np.array([grams, -cross - cross.swapaxes(1, 2), determinant.gram(change)]) / ridges
            terms.append((patches.exponents, powers))

        def loss(multiple: float) -> float:
            return sum(
                float(
                    exponents @ determinant.log_determinant(np.tensordot(multiple ** np.arange(3), powers, 1))
                )
                for exponents, powers in terms
            )

        return loss


def _best_multiple(loss: Callable[[float], float]) -> float:
    """The power of two that makes the best use of a step."""
    multiple, least = 1.0, loss(1.0)
    for factor in (2.0, 0.5):
        while 2**-8 < multiple < 2**8 and (trial := loss(multiple * factor)) < least:
            multiple, least = multiple * factor, trial
    return multiple


def _column(flux: Array) -> Array:
    return flux.astype(np.float32)[:, None]


def scaled(images: list[Array], flux: Array) -> list[Array]:
    return [own * _column(flux) for own in images]


def added(images: list[Array], others: list[Array], flux: Array) -> list[Array]:
    """The images plus the others, scaled channel by channel."""
    return [own + other * _column(flux) for own, other in zip(images, others, strict=True)]


def fit_source(
    field: Field, start: Source, spectra: Array, movable: bool, removed: Sequence[Source] = ()
) -> Fit:
    """Newton's method. The flux is a mixture of the ``spectra``; the ``removed`` sources are first put back."""
    near, count, (x, y, flux) = Neighbourhood(field, start.x, start.y), len(spectra), start
    flux = np.linalg.lstsq(spectra.T, flux, rcond=None)[0] @ spectra
    data, shape, longest = near.data, near.render(x, y), _LONGEST_MOVE * field.grid.fwhm
    for source in removed:
        data = added(data, shape if source[:2] == (x, y) else near.render(source.x, source.y), source.flux)
    for _ in range(_MOST_STEPS):
        residual = added(data, shape, -flux)
        moving = movable and flux.any()
        moves = [scaled(near.render(x, y, along), flux) for along in (0, np.pi / 2) if moving]
        slopes = near.slopes(residual, shape, spectra, moves)
        curvature = slopes.definite
        step = np.linalg.solve(curvature, slopes.gradient)
        gain = step @ slopes.gradient
        if gain > _SAFE_STEP or curvature is slopes.information:
            change = scaled(shape, step[:count] @ spectra)
            for move, length in zip(moves, step[count:], strict=True):
                change = added(change, move, np.array([length]))
            step *= _best_multiple(near.loss_along(residual, change))
        flux = flux + step[:count] @ spectra
        if moving:
            x, y = np.array([x, y]) + step[count:] * longest / max(np.hypot(*step[count:]), longest)
            shape = near.render(x, y)
        if (gain < _SETTLED and moving == movable) or np.hypot(x - start.x, y - start.y) > field.grid.fwhm:
            break
    loss = near.loss_along(added(data, shape, -flux), scaled(shape, flux))
    gain = loss(-1) - loss(0)
    if curvature is slopes.information:
        # The fit ended off any peak, so all that is known of the curvature is what the gain implies.
        amplitudes = flux @ np.linalg.pinv(spectra)
        curvature = curvature * max(gain, 1e-3) / (amplitudes @ curvature[:count, :count] @ amplitudes)
    return Fit(Source(float(x), float(y), flux), spectra, curvature, gain)


def calibrated_covariance(field: Field, fit: Fit, scores: Scores, rings: Rings) -> tuple[Array, float]:
    """H⁻¹ J H⁻¹ (Godambe 1960), and the number of independent samples behind J.

    J is the covariance of the likelihood's slopes for sources elsewhere on the ring, where there are none.
    """
    sequence, source, count = field.sequence, fit.source, len(fit.spectra)
    centre, width = complex(*sequence.center), RING_WIDTH * sequence.resolution
    offset = complex(source.x, source.y) - centre
    azimuths = int(np.clip(2 * np.pi * abs(offset) / width, 4, _MOST_AZIMUTHS / 4)) * 4
    turns, steps = np.meshgrid(
        np.exp(2j * np.pi * np.arange(azimuths) / azimuths), width * np.arange(-2, 2.1, 0.5)
    )
    offsets = turns * np.exp(1j * np.angle(offset)) * np.maximum(abs(offset) + steps, 0)
    weights = np.exp(-((steps / width) ** 2) / 2) - np.exp(-(np.abs(offsets - offset) ** 2) / (2 * width**2))
    scatter = value_at(rings.scatter[0], offsets + centre) / value_at(rings.scatter[0], offset + centre)
    chosen = np.isfinite(scatter) & (weights > 0)
    turns, offsets, weights = turns[chosen], offsets[chosen], (weights * np.abs(offsets))[chosen]

    stencil = (
        _STENCIL * sequence.resolution * np.array([0, 1, -1, 1j, -1j] if len(fit.curvature) > count else [0])
    )
    points = centre + offsets + np.outer(stencil, turns)
    sampled = scores.at(sequence, points.real, points.imag) / scatter[chosen]
    nearby = np.tensordot(source.flux, sampled[:, 1:], 1)
    slopes = np.concatenate(
        [fit.spectra @ sampled[:, 0], (nearby[::2] - nearby[1::2]) / np.abs(2 * stencil[1::2, None])]
    )
    measured, dof = (slopes * weights) @ slopes.T / weights.sum(), float(value_at(rings.dof, offset + centre))
    # With many channels the ring has too few samples, and the model's own shape for J makes up for them.
    inverse = np.linalg.inv(fit.curvature)
    modelled = fit.curvature * np.trace(inverse @ measured) / len(inverse)
    return inverse @ ((dof * measured + (count - 1) * modelled) / (dof + count - 1)) @ inverse, dof

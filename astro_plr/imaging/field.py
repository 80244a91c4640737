"""The whole field's likelihood, and its slope for a source anywhere."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from scipy import fft, ndimage
from tqdm.auto import tqdm

from ..core.arrays import Array, Indices, chunks
from ..inference.options import Options
from ..inference.workers import Workers
from .bands import Grid, Window, make_bands
from .pixels import Pixels
from .sequence import ImageSequence, Source

T = TypeVar("T")

_LEAST_FWHM_FOR_LINEAR = 3.5
_FRAMES_FOR_SMOOTH_SUMS = 24
_LEAST_COVERAGE = 1 / 3
_GLARING = 4.0


class Field:
    """The data in bands, from which sources can be subtracted. Fluxes are in multiples of ``pixels.unit``."""

    def __init__(self, sequence: ImageSequence, options: Options) -> None:
        self.sequence, self.options = sequence, options
        self.pixels, self.grid = Pixels(sequence), Grid(sequence)
        self.bands = make_bands(self.grid, self.pixels)
        rows, columns = self.grid.transforms
        for channel, frames in self.pixels.blocks():
            self._add(rows @ self.pixels.residuals(channel, frames) @ columns.T, channel, frames)
        self.whiten()

    def _add(self, spectra: Array, channel: int, frames: slice) -> None:
        for band in self.bands:
            band.samples[:, :, channel, frames] += band.sampled(spectra, channel, self.grid.whole)

    def whiten(self) -> None:
        for band in self.bands:
            band.whiten_channels()

    def _spectra(self, x: float, y: float, channel: int, frames: slice, along: float | None = None) -> Array:
        """The cosine transforms of a source of unit flux, or of its change as it moves in a direction."""
        sequence, chosen = self.sequence, self.pixels.frames[frames]
        directions = None if along is None else along - np.radians(sequence.angles[chosen])
        images, *places = sequence.profile.stamps(channel, *sequence.track(x, y, chosen), directions)
        rows, columns = (
            transform.T[np.clip(own, 0, size - 1)] * ((own >= 0) & (own < size))[..., None]
            for transform, own, size in zip(self.grid.transforms, places, sequence.shape, strict=True)
        )
        return (
            rows.swapaxes(1, 2)
            @ self.pixels.masked(images, channel, frames, *places).astype(np.float32)
            @ columns
        )

    def subtract(self, source: Source) -> None:
        for channel, frames in self.pixels.blocks():
            self._add(
                -float(source.flux[channel]) * self._spectra(source.x, source.y, channel, frames),
                channel,
                frames,
            )

    def render(self, x: float, y: float, window: Window, along: float | None = None) -> list[Array]:
        """Each band's samples of a source of unit flux in every channel, as `_spectra` has it."""
        out = [np.empty_like(band.samples[band.slices(window)]) for band in self.bands]
        for channel, frames in self.pixels.blocks():
            spectra = self._spectra(x, y, channel, frames, along)
            for band, samples in zip(self.bands, out, strict=True):
                samples[:, :, channel, frames] = band.sampled(spectra, channel, window)
        return out

    def _band_scores(self) -> list[Array]:
        def job(task: tuple[int, Indices]) -> tuple[Indices, Indices, Array]:
            band = self.bands[task[0]]
            patches = band.patches(task[1], self.grid.whole)
            return patches.rows, patches.columns, patches.scores(band.samples)

        tiles, out = self.grid.tiles, [np.zeros_like(band.samples) for band in self.bands]
        tasks = [
            (index, tiles[rows])
            for index, band in enumerate(self.bands)
            for rows in chunks(len(tiles), 8 * band.patch_size)
        ]
        done = with_progress(Workers(job, self.options).map(tasks), tasks, self.options)
        for (index, _), patches in zip(tasks, done, strict=True):
            for rows, columns, scores in zip(*patches, strict=True):
                out[index][rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] += scores
        return out

    def glare(self, sources: Sequence[Source]) -> Array:
        """A plain derotated median without these sources, where it is far above a pixel's scatter, and else 0.

        It shows what is so bright that the patches take all of it for noise.
        """
        sequence, places = self.sequence, _spread(len(self.pixels.frames))
        frames, images = self.pixels.frames[places], np.zeros((len(places), *sequence.shape), np.float32)
        for channel in range(sequence.channels):
            own = self.pixels.residuals(channel, places)
            for source in sources:
                sequence.add(source._replace(flux=-source.flux), channel, frames, own)
            images += self.pixels.masked(own, channel, places)
        images -= images.mean(0)
        rings = (sequence.radii() / sequence.resolution + 1e-6).astype(np.intp)
        scatter = ndimage.median(
            images.std(0), np.where(self.pixels.seen.any(0), rings, -1), np.arange(rings.max() + 1)
        )
        y, x = np.indices(sequence.shape, float)
        derotated = [
            _along_tracks(image[None, None], sequence, frame[None], x, y, 1)[0]
            for image, frame in zip(images, frames, strict=True)
        ]
        median = np.median(derotated, axis=0)
        return median * (median > _GLARING * np.array(scatter)[rings])

    def scores(self) -> "Scores":
        sequence, profile, band_scores = self.sequence, self.sequence.profile, self._band_scores()
        order = 1 if self.grid.fwhm >= _LEAST_FWHM_FOR_LINEAR else 3
        padded = [fft.next_fast_len(size + profile.half, real=True) for size in sequence.shape]
        fy, fx = fft.fftfreq(padded[0])[:, None], fft.rfftfreq(padded[1])
        # Dividing by the splines' transform undoes, on average, the blur of interpolating with them.
        centring = np.exp(-2j * np.pi * profile.half * (fy + fx)) / (np.sinc(fy) * np.sinc(fx)) ** (order + 1)
        rows, columns = self.grid.transforms
        cube = np.empty((sequence.channels, len(self.pixels.frames), *sequence.shape), np.float32)
        for channel, frames in self.pixels.blocks():
            spectra = np.zeros((len(cube[channel, frames]), len(rows), len(columns)), np.float32)
            for band, scores in zip(self.bands, band_scores, strict=True):
                band.add_transpose(scores[:, :, channel, frames], channel, spectra)
            transformed = fft.rfft2(self.pixels.masked(rows.T @ spectra @ columns, channel, frames), padded)
            transformed *= (centring * fft.rfft2(profile.images[channel], padded).conj()).astype(np.complex64)
            cube[channel, frames] = fft.irfft2(transformed, padded)[
                :, : sequence.shape[0], : sequence.shape[1]
            ]
        return Scores(self.pixels, cube, order)


class Scores:
    """``cube`` has the slope of ln L with the flux of a source at each pixel of each channel and frame."""

    def __init__(self, pixels: Pixels, cube: Array, order: int) -> None:
        self._pixels, self.cube, self._order = pixels, cube, order

    def at(self, sequence: ImageSequence, x: Array, y: Array) -> Array:
        """Each channel's slope for sources that follow the sequence's angles from these points."""
        return _along_tracks(self.cube, sequence, self._pixels.frames, x, y, self._order)

    def combined(self, spectra: Array) -> "Scores":
        """For sources with these spectra, in place of the channels."""
        return Scores(self._pixels, np.tensordot(spectra.astype(np.float32), self.cube, 1), self._order)

    def maps(self, sequence: ImageSequence) -> tuple[Array, Array]:
        """The slopes in the derotated frame, and their scatter if frames were independent, which is NaN out of view."""
        y, x = np.indices(sequence.shape, float)
        frames = self._pixels.frames
        power = np.einsum("lkyx,lkyx->lyx", self.cube, self.cube)
        power = ndimage.gaussian_filter(power, sequence.resolution / 2, axes=(1, 2))
        some = frames[_spread(len(frames))]
        static = np.concatenate([self._pixels.seen.max(0, keepdims=True), power], dtype=np.float32)[:, None]
        means = _along_tracks(
            np.broadcast_to(static, (len(static), len(some), *x.shape)), sequence, some, x, y, 1
        ) / len(some)
        in_view = (means[0] > _LEAST_COVERAGE) & (means[1:] > 0).all(0)
        return self.at(sequence, x, y), np.sqrt(np.where(in_view, means[1:], np.nan))


def _spread(frames: int) -> Indices:
    """Enough of the frames for a sum that varies slowly."""
    return np.unique(np.linspace(0, frames - 1, _FRAMES_FOR_SMOOTH_SUMS).round().astype(np.intp))


def _along_tracks(
    cubes: Array, sequence: ImageSequence, frames: Indices, x: Array, y: Array, order: int
) -> Array:
    total = np.zeros((len(cubes), *x.shape))
    for index in range(len(frames)):
        places = np.concatenate(sequence.track(x, y, frames[index : index + 1])[::-1])
        for own, image in zip(total, cubes[:, index], strict=True):
            own += ndimage.map_coordinates(image, places, order=order, mode="grid-constant", prefilter=False)
    return total


def with_progress(results: Iterable[T], tasks: Sequence[Any], options: Options) -> Iterable[T]:
    hidden = None if options.progress is None else not options.progress
    return tqdm(results, total=len(tasks), disable=hidden, delay=0 if options.progress else 2, leave=False)

"""The frames less their mean, with bad pixels mended or masked."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from ..core.arrays import Array, Indices, Mask, chunks
from ..core.errors import InputError
from .sequence import ImageSequence


class Pixels:
    """Values are in multiples of ``unit``, which keeps single precision from overflowing."""

    def __init__(self, sequence: ImageSequence) -> None:
        self.sequence, self.frames = sequence, sequence.frames
        shape = (sequence.channels, *sequence.shape)
        total, count = np.zeros((2, *shape))
        low, high = np.full(shape, np.inf), np.full(shape, -np.inf)
        for channel, rows in self.blocks():
            block = self._read(channel, rows)
            known = np.isfinite(block)
            total[channel] += block.sum(0, float, where=known)
            count[channel] += known.sum(0)
            low[channel] = np.fmin(low[channel], np.fmin.reduce(block))
            high[channel] = np.fmax(high[channel], np.fmax.reduce(block))
        self._mean = total / np.maximum(count, 1)
        self.seen = high > low
        """The pixels of each channel that change from frame to frame."""
        if not (alive := self.seen.any((1, 2))).all():
            raise InputError(f"The frames of channel {alive.argmin()} are all the same.")
        self.unit = float(np.median((high - low)[self.seen]))
        self._gaps = bool((count[self.seen] < len(self.frames)).any())
        self._used = np.broadcast_to(self.seen[:, None], (shape[0], len(self.frames), *shape[1:]))
        if self._gaps:
            self._used = self._used.copy()
        self._whole = self.seen.all() and not self._gaps

    def blocks(self) -> Iterator[tuple[int, slice]]:
        """Channels, and slices of `frames` that fit in memory."""
        for channel in range(self.sequence.channels):
            for rows in chunks(len(self.frames), self.sequence.data[0, 0].size):
                yield channel, rows

    def seen_near(self, rows: Array, columns: Array) -> Mask:
        """Whether each point of a grid for each channel is on the frame, beside a pixel that is `seen`."""
        ys, xs = (
            [np.clip(end(own), 0, size - 1).astype(np.intp) for end in (np.floor, np.ceil)]
            for own, size in zip((rows, columns), self.sequence.shape, strict=True)
        )
        channels = np.arange(len(self.seen))[:, None, None]
        near = np.any([self.seen[channels, y[:, :, None], x[:, None]] for y in ys for x in xs], axis=0)
        return near & self.sequence.covers(columns[:, None], rows[:, :, None])

    def _read(self, channel: int, rows: slice | Indices) -> Array:
        block = self.sequence.data[channel][self.frames[rows]]
        block = block.astype(np.promote_types(block.dtype, np.float32), copy=False)
        block[np.isinf(block)] = np.nan
        block[~(np.fmax.reduce(block, (1, 2)) > np.fmin.reduce(block, (1, 2)))] = np.nan
        return block

    def residuals(self, channel: int, rows: slice | Indices) -> Array:
        """Pixels that are bad now and then are filled in, since the edge of a hole would look like a source."""
        block = ((self._read(channel, rows) - self._mean[channel]) / self.unit).astype(np.float32)
        if self._whole:
            return block
        known = np.isfinite(block) & self.seen[channel]
        block[~known] = 0
        if self._gaps:
            self._used[channel, rows] = known | _fill(
                block, known, self.seen[channel], int(self.sequence.fwhm[channel])
            )
        return block

    def masked(
        self,
        images: Array,
        channel: int,
        frames: slice | Indices,
        rows: Indices | None = None,
        columns: Indices | None = None,
    ) -> Array:
        """Zero where `residuals` has no data. The images are whole frames, or stamps at these rows and columns."""
        if self._whole:
            return images
        used = self._used[channel, frames]
        if rows is None or columns is None:
            return images * used
        rows, columns = (
            np.clip(own, 0, size - 1) for own, size in zip((rows, columns), used.shape[1:], strict=True)
        )
        return images * used[np.arange(len(used))[:, None, None], rows[:, :, None], columns[:, None]]


def _fill(frames: Array, known: Mask, wanted: Mask, depth: int) -> Mask:
    """Fill holes in place from their rims inwards. Returns the filled pixels that had mostly good neighbours."""
    mended = np.zeros_like(known)
    for step in range(depth):
        if not (missing := wanted & ~known).any():
            break
        near, weight = (ndimage.uniform_filter(own, 3, np.float32, axes=(1, 2)) for own in (frames, known))
        rim = missing & (weight > 0.05)
        frames[rim], known = near[rim] / weight[rim], known | rim
        if not step:
            mended = rim & (weight > 0.5)
    return mended

"""An estimate of T at every grid point for a batch of data sets, from a few matrix products."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Indices, chunks, row_dot, row_norm
from ..core.errors import InputError
from ..core.statistics import Statistic
from .grid import Grid
from .templates import Templates

_MOST_NUMBERS = 200_000_000
_DENSE_UP_TO = 2**19


@dataclass(frozen=True)
class Peaks:
    """Where to start fits, strongest first within each data set. ``height`` estimates the root of T."""

    owner: Indices
    point: Indices
    height: Array
    steps: Array

    def __getitem__(self, which: Indices) -> "Peaks":
        return Peaks(self.owner[which], self.point[which], self.height[which], self.steps[which])

    @property
    def rank(self) -> Indices:
        return np.arange(len(self.owner)) - np.searchsorted(self.owner, self.owner)


def signed_root(values: Array) -> Array:
    return np.sign(values) * np.sqrt(np.abs(values))


class Scan:
    """Templates of one feature on its grid, each scaled to one sigma."""

    def __init__(self, templates: Templates, grid: Grid, continuum: Array, statistic: Statistic) -> None:
        self.feature, self.grid, self.statistic = templates.feature, grid, statistic
        self._mean, self._errors = templates.mean, templates.inverse_errors
        self._errors = np.divide(1, self._errors, out=np.zeros_like(self._errors), where=self._errors > 0)
        self._switches = max(len(self.feature.switches), 1)
        bank, self._norms, sums, peaks = self._collect(templates)
        self.numbers = bank.nnz
        absorbed = bank @ continuum.T
        self._unabsorbed = np.clip(1 - row_dot(absorbed, absorbed), 1e-8, 1).astype(np.float32)
        self._neighbours = self._find_neighbours(bank, absorbed)
        if bank.nnz > 0.05 * np.prod(bank.shape) or np.prod(bank.shape) < _DENSE_UP_TO:
            bank = bank.toarray()
        self._bank, self._squares = bank.T, (bank * bank).T

        # A template of one sign on counts gets the skewed likelihood of `_gains`; others get a parabola.
        self._skewed = statistic.counts & (np.abs(sums[0]) > 0.9 * sums[1]) & (sums[1] > 0)
        self._totals = np.where(self._skewed, sums[0], 1).astype(np.float32)
        limits = np.array([[1.0, 1.0]])
        if self.feature.switches:
            own = [(templates.model.parameters[s.column], s.off) for s in self.feature.switches]
            limits = np.array([[p.lower - off, p.upper - off] for p, off in own])
        bounds = np.clip(np.tile(limits, (len(grid.points), 1)), -1e100, 1e100) * self._norms[:, None]
        self._lowest, self._highest = np.clip(bounds, -1e12, 1e12).astype(np.float32).T
        self.can_lower_counts = statistic.counts and bool(
            (np.where(self._totals > 0, self._lowest < 0, self._highest > 0) | ~self._skewed).any()
        )
        self._deepest = (1 / np.maximum(peaks, 1e-12)).astype(np.float32)

    def _collect(self, templates: Templates) -> tuple[sparse.csr_array, Array, Array, Array]:
        blocks, norms, sums, peaks = [], [], [], []
        for rows in chunks(len(self.grid.points), self._switches * len(self._mean)):
            block = templates(self.grid.points[rows], strict=True).reshape(-1, len(self._mean))
            norms.append(row_norm(block))
            block /= np.maximum(norms[-1], 1e-300)[:, None]
            size = np.abs(block)
            block[size < 3e-4 * size.max(1, keepdims=True)] = 0
            sums.append([block @ self._errors, np.abs(block) @ self._errors])
            peaks.append((size * templates.inverse_errors).max(1))
            blocks.append(sparse.csr_array(block.astype(np.float32)))
            if sum(block.nnz for block in blocks) > _MOST_NUMBERS:
                raise InputError(
                    f"The search needs more than {_MOST_NUMBERS:,} template values. "
                    "Narrow the limits of the searched parameters, or notice fewer bins."
                )
        bank = sparse.csr_array(sparse.vstack(blocks))
        return bank, np.concatenate(norms), np.concatenate(sums, axis=1), np.concatenate(peaks)

    def _find_neighbours(self, bank: sparse.csr_array, absorbed: Array) -> Indices:
        """For each grid point, the points with the most similar templates."""
        count, dimension = self.grid.points.shape
        wanted = min(2 * (dimension - len(self.grid.stepped)), count - 1)
        neighbours = np.tile(np.arange(count)[:, None], max(wanted, 1))
        if not wanted or self.grid.stepped:
            return np.arange(count)[:, None]
        own = slice(None, None, self._switches)
        bank, absorbed, scale = bank[own], absorbed[own], self._unabsorbed[own] ** -0.5
        if bank.nnz > 0.05 * np.prod(bank.shape):
            bank = bank.toarray()
        for rows in chunks(count, count):
            overlap = bank[rows] @ bank.T - absorbed[rows] @ absorbed.T
            overlap = np.asarray(overlap) * scale * scale[rows, None]
            index = np.arange(rows.start, rows.stop)
            overlap[index - rows.start, index] = -np.inf
            nearest = np.argpartition(overlap, -wanted, axis=1)[:, -wanted:]
            alike = np.take_along_axis(overlap, nearest, 1) > 0.6
            neighbours[rows] = np.where(alike, nearest, index[:, None])
        return neighbours

    def examples(self, count: int) -> tuple[Array, Array]:
        """Grid points where the feature shows well, and the steps of its switches that give three sigma."""
        norms = self._norms.reshape(-1, self._switches)
        shown = np.flatnonzero(norms.min(1) >= 0.01 * np.median(norms.min(1)))
        chosen = shown[(len(shown) * (np.arange(count) + 0.3) / count).astype(int)]
        upwards = self._highest.reshape(norms.shape)[chosen] > 0
        steps = np.divide(
            np.where(upwards, 3, -3), norms[chosen], out=np.ones(upwards.shape), where=norms[chosen] > 0
        )
        return self.grid.points[chosen], steps[:, : len(self.feature.switches)]

    def peaks(self, data: Array, mean: Array, most: int) -> Peaks:
        """The ``most`` highest local maxima for each data set, whose fit without the feature is ``mean``."""
        found = []
        for rows in chunks(len(mean), 8 * len(self._norms)):
            gains, amplitudes = self._gains(data[rows], mean[rows])
            gains = gains.reshape(len(gains), -1, self._switches).sum(2)
            peak = (gains > 0) | (gains == gains.max(1, keepdims=True))
            if not self.feature.switches:
                peak[:] = True
            for neighbour in self._neighbours.T:
                peak &= gains >= gains[:, neighbour]
            owner, point = np.nonzero(peak)
            order = np.lexsort((-gains[owner, point], owner))
            owner, point = owner[order], point[order]
            columns = point[:, None] * self._switches + np.arange(self._switches)
            steps = amplitudes[owner[:, None], columns] / np.maximum(self._norms[columns], 1e-300)
            peaks = Peaks(owner + rows.start, point, signed_root(gains[owner, point]), steps)
            found.append(peaks[np.flatnonzero(peaks.rank < most)])
        return Peaks(*(np.concatenate([getattr(p, name) for p in found]) for name in Peaks.__annotations__))

    def _gains(self, data: Array, mean: Array) -> tuple[Array, Array]:
        """The fall in the statistic at each template's best amplitude, and an amplitude to start from.

        On counts, Σ y ln(1 + a t / m) - a Σ t is replaced by the likelihood of a single bin that has the
        same slope and curvature at a = 0. That is exact for one count, and tends to the score test for many.
        """
        score, weights = self.statistic.derivatives(data, mean, expected=False)
        slope = (score * self._errors).astype(np.float32) @ self._bank
        curvature = np.minimum(weights * self._errors**2, 1e12).astype(np.float32) @ self._squares
        curvature *= self._unabsorbed
        curvature += 1e-3 * self._unabsorbed
        excess = np.maximum(1 + slope / self._totals, 2e-3)
        excess[:, ~self._skewed] = 1
        amplitude = slope * excess / curvature
        if self.can_lower_counts:
            variance = np.maximum(self._errors**2 + (mean - self._mean), 0) / np.maximum(self._errors, 1e-30)
            room = self._deepest * np.abs(variance.astype(np.float32) @ self._bank / self._totals)
            lowering = self._skewed & (amplitude * self._totals < 0)
            amplitude = np.where(lowering, np.clip(amplitude, -room, room), amplitude)
        amplitude = np.clip(amplitude, self._lowest, self._highest)
        skew = np.maximum(amplitude * curvature / (excess * self._totals) * self._skewed, -0.999)
        small = np.abs(skew) < 0.02
        safe = np.where(small, 1, skew)
        shape = np.where(small, 0.5 - skew / 3, (safe - np.log1p(safe)) / (safe * safe))
        gains = 2 * amplitude * (slope - curvature * amplitude * shape)
        return gains, np.clip(amplitude * self._unabsorbed, self._lowest, self._highest)

"""An estimate of T at every grid point for a batch of data sets, from a few matrix products."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, Indices, chunks, row_dot, row_norm
from ..core.model import Axis
from ..core.statistics import Statistic
from .bank import Bank, MatrixBank
from .grid import GridBuilder
from .pixels import Shift
from .shifts import ShiftBank, find_shift
from .templates import Templates

_FFT_PAYS_ABOVE = 1e7
_POINTS_PER_WIDTH = 6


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


def _rough_count(templates: Templates, builder: GridBuilder, shift: Shift) -> float:
    """About how many templates the positions would need."""
    power = (templates(builder.centre[None])[0] ** 2).sum(0)
    area = power.sum() ** 2 / (power**2).sum()
    extents = np.array(
        [builder.parameters[index].upper - builder.parameters[index].lower for index in shift.positions]
    )
    return float(
        np.prod(_POINTS_PER_WIDTH * np.minimum(extents / shift.pixels.steps, shift.pixels.shape)) / area
    )


def _build_bank(templates: Templates, continuum: Array, axes: Sequence[Axis]) -> Bank:
    builder, grid_size = GridBuilder(templates, continuum, axes), templates.model.grid_size
    if grid_size**2 * _POINTS_PER_WIDTH > _FFT_PAYS_ABOVE and builder.parameters:
        shift = find_shift(templates, builder.centre, builder.parameters, axes)
        if shift is not None and _rough_count(templates, builder, shift) * grid_size > _FFT_PAYS_ABOVE:
            places = zip(shift.pixels.coordinates(shift.anchor), shift.pixels.steps, strict=True)
            outer = builder.build(dict(zip(shift.positions, places, strict=True)))
            return ShiftBank(templates, shift, outer, builder.mismatch.max())
    return MatrixBank(templates, builder.build({}))


class Scan:
    """``continuum`` has orthonormal rows that span what the other parameters can absorb, in units of the noise."""

    def __init__(
        self, templates: Templates, continuum: Array, axes: Sequence[Axis], statistic: Statistic
    ) -> None:
        self.feature, self.statistic = templates.feature, statistic
        self.bank = bank = _build_bank(templates, continuum, axes)
        self.grid, self._norms = bank.grid, bank.norms
        self._switches = max(len(self.feature.switches), 1)
        self._spare_variance = templates.errors**2 - templates.mean
        self._weights = templates.inverse_errors**2
        absorbed = (
            bank.match(continuum * templates.inverse_errors).T
            if len(continuum)
            else np.empty((len(bank.norms), 0))
        )
        self._neighbours = bank.neighbours(absorbed)
        self._unabsorbed = np.clip(1 - row_dot(absorbed, absorbed), 1e-6, 1).astype(np.float32)
        limits = np.array([[1.0, 1.0]])
        if self.feature.switches:
            own = [
                (templates.model.parameters[switch.column], switch.off) for switch in self.feature.switches
            ]
            limits = np.array([[parameter.lower - off, parameter.upper - off] for parameter, off in own])
        else:
            # The continuum absorbs a large change only to first order.
            share = bank.norms / np.maximum(row_norm(templates.mean * templates.inverse_errors), 1)
            self._unabsorbed = np.clip(0.1 * share**2, self._unabsorbed, 1).astype(np.float32)
        bounds = np.clip(np.tile(limits, (len(self.grid.points), 1)), -1e100, 1e100) * bank.norms[:, None]
        self._lowest, self._highest = np.clip(bounds, -1e12, 1e12).astype(np.float32).T

        # A template of one sign on counts gets the skewed likelihood of `_gains`; others get a parabola.
        totals = bank.match(np.ones((1, len(templates.mean))))[0]
        self._skewed = statistic.counts & (bank.one_signed * totals > 0)
        self._totals = np.where(self._skewed, totals, 1).astype(np.float32)
        lowers = np.where(bank.one_signed > 0, self._lowest < 0, (self._highest > 0) | (bank.one_signed == 0))
        self.can_lower_counts = statistic.counts and bool((lowers & (bank.norms > 0)).any())
        self._deepest = (1 / np.maximum(bank.peaks, 1e-12)).astype(np.float32)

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
            gains, amplitudes, _ = self._gains(data[rows], mean[rows])
            # Until the continuum is refitted, only the part that it cannot absorb is a safe start.
            amplitudes = np.clip(amplitudes * self._unabsorbed, self._lowest, self._highest)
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

    def profile(self, data: Array, mean: Array) -> tuple[Array, Array, Array]:
        """For one data set: T at each grid point, and roughly the centre and width of each switch's likelihood."""
        gains, amplitude, slope = (rows[0].astype(float) for rows in self._gains(data, mean))
        counts = np.where(self._skewed, 1 / np.abs(self._totals), 0)
        variance = (1 + np.abs(amplitude) * counts) / self._unabsorbed + counts**2
        # Against a limit the likelihood falls off exponentially.
        side = (amplitude <= self._lowest).astype(float) - (amplitude >= self._highest)
        push = np.abs(side) * (slope - amplitude * self._unabsorbed)
        width = np.minimum((1 / variance + push**2) ** -0.5, (self._highest - self._lowest) / 2.5)
        unit, shape = np.maximum(self._norms, 1e-300), (len(self.grid.points), self._switches)
        centre, width = (amplitude + 0.7 * side * width) / unit, width * (1 - 0.3 * np.abs(side)) / unit
        own = slice(len(self.feature.switches))
        return gains.reshape(shape).sum(1), centre.reshape(shape)[:, own], width.reshape(shape)[:, own]

    def _gains(self, data: Array, mean: Array) -> tuple[Array, Array, Array]:
        """The fall in the statistic at each template's best amplitude, that amplitude, and the slope at none.

        On counts, Σ y ln(1 + a t / m) - a Σ t is replaced by the likelihood of a single bin that has the
        same slope and curvature at a = 0. That is exact for one count, and tends to the score test for many.
        """
        score, weights = self.statistic.derivatives(data, mean, expected=False)
        slope = self.bank.match(score)
        curvature = (np.maximum(self.bank.match(weights, 2), 0) + 1e-3) * self._unabsorbed
        excess = np.maximum(1 + slope / self._totals, 2e-3)
        excess[:, ~self._skewed] = 1
        amplitude = slope * excess / curvature
        if self.can_lower_counts:
            level = self.bank.match(np.maximum(self._spare_variance + mean, 0) * self._weights) / self._totals
            room = self._deepest * np.abs(level)
            lowering = self._skewed & (amplitude * self._totals < 0)
            amplitude = np.where(lowering, np.clip(amplitude, -room, room), amplitude)
        amplitude = np.clip(amplitude, self._lowest, self._highest)
        skew = np.maximum(amplitude * curvature / (excess * self._totals) * self._skewed, -0.999)
        small = np.abs(skew) < 0.02
        safe = np.where(small, 1, skew)
        shape = np.where(small, 0.5 - skew / 3, (safe - np.log1p(safe)) / (safe * safe))
        gains = 2 * amplitude * (slope - curvature * amplitude * shape)
        return gains, amplitude, slope

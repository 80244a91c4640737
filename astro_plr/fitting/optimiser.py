"""Damped Gauss-Newton fits (Marquardt 1963) of a batch of data sets, within limits."""

from dataclasses import dataclass, fields

import numpy as np

from ..core.arrays import Array, Indices, Mask, chunks, row_dot
from ..core.statistics import Statistic
from .compiled import CompiledModel
from .steps import box_step, times, walled_step

_PATIENCE = 8


@dataclass
class Fits:
    """Best parameters and statistics, one row for each fit."""

    theta: Array
    value: Array
    converged: Mask

    def copy(self) -> "Fits":
        return Fits(self.theta.copy(), self.value.copy(), self.converged.copy())

    def improve(self, rivals: "Fits", owners: Indices) -> None:
        """Replace each row by the best of the rivals that it owns, where that is better."""
        order = np.lexsort((rivals.value, owners))
        best = order[np.unique(owners[order], return_index=True)[1]]
        best = best[rivals.value[best] < self.value[owners[best]]]
        for member in fields(self):
            getattr(self, member.name)[owners[best]] = getattr(rivals, member.name)[best]


@dataclass(frozen=True)
class Optimiser:
    """Minimises a statistic until less than ``tolerance`` is left to gain.

    Negative predicted counts cost ``wall`` times their square: a stiff wall that steps can slide along.
    """

    model: CompiledModel
    statistic: Statistic
    tolerance: float = 2e-3
    iterations: int = 100
    wall: float = 1e5

    def minimise(
        self,
        data: Array,
        start: Array,
        reach: Array,
        owners: Indices | None = None,
        to_beat: Array | None = None,
    ) -> Fits:
        """Fit ``data[owners]`` from each row of ``start``, by steps no longer than ``reach``.

        With ``to_beat``, one statistic for each data set, fits that cannot beat it or each other stop early.
        """
        owners = np.arange(len(start)) if owners is None else owners
        to_beat = None if to_beat is None else to_beat.copy()
        reach = np.broadcast_to(reach, start.shape)
        limits = self.model.parameters
        fits = Fits(
            np.clip(start, limits.lower, limits.upper), np.empty(len(start)), np.zeros(len(start), bool)
        )
        for rows in chunks(len(start), 2 * max(start.shape[1], 1) * self.model.size):
            view = Fits(fits.theta[rows], fits.value[rows], fits.converged[rows])
            _Descent(self, data, owners[rows], reach[rows], view).run(to_beat)
        return fits


class _Descent:
    """One batch on its way down. The arrays set in `run` hold only the fits that are still moving."""

    def __init__(self, settings: Optimiser, data: Array, owners: Indices, reach: Array, fits: Fits) -> None:
        self.settings, self.data, self.owners, self.reach, self.fits = settings, data, owners, reach, fits
        count = len(owners)
        self.damping, self.penalty, self.bend = np.zeros((3, count))
        self.last_step = np.zeros_like(fits.theta)
        self.walled = np.zeros(count, bool)
        self.record = np.full(count, np.inf)
        self.idle = np.zeros(count, int)

    def run(self, to_beat: Array | None) -> None:
        fits, tolerance = self.fits, self.settings.tolerance
        self.rows = np.arange(len(self.owners))
        fits.value[:], self.penalty[:] = self._evaluate(fits.theta)
        for iteration in range(self.settings.iterations + 1):
            rows = self.rows
            step, gain = self._step(np.arange(len(rows)))
            hidden = np.flatnonzero((gain < tolerance) & (self.damping[rows] > 0))
            if hidden.size:
                # Damping can hide a long, shallow valley.
                self.damping[rows[hidden]] = 0
                step[hidden], gain[hidden] = self._step(hidden)
            value = fits.value[rows]
            self.idle[rows] = np.where(value < self.record[rows] - tolerance, 0, self.idle[rows] + 1)
            self.record[rows] = np.where(self.idle[rows] == 0, value, self.record[rows])
            arrived = (np.abs(gain) < tolerance) & (self.penalty[rows] < 0.05)
            finished = arrived | (self.idle[rows] > _PATIENCE) | ~np.isfinite(value)
            if to_beat is not None:
                np.minimum.at(to_beat, self.owners[rows], value)
                hope = value - 4 * np.abs(gain) - 0.1
                finished |= (hope > to_beat[self.owners[rows]]) & (self.damping[rows] == 0)
            # Counting the little that is left lets the tolerance be looser.
            landed = arrived & ~self.walled[rows]
            fits.value[rows[landed]] -= gain[landed]
            fits.converged[rows[finished]] = np.isfinite(value[finished])
            if finished.all() or iteration == self.settings.iterations:
                break
            self._advance(np.flatnonzero(~finished), step[~finished], gain[~finished])

    def _evaluate(self, theta: Array) -> tuple[Array, Array]:
        """Linearise at ``theta``. Returns the penalised statistic, and the penalty."""
        settings, statistic = self.settings, self.settings.statistic
        data = self.data[self.owners[self.rows]]
        self.mean, self.jacobian = settings.model.linearise(theta)
        score, weights = statistic.derivatives(data, self.mean)
        self.slope = (self.jacobian @ score[:, :, None])[..., 0]
        self.curvature = (self.jacobian * weights[:, None]) @ self.jacobian.transpose(0, 2, 1)
        penalty = np.zeros(len(theta))
        if statistic.counts and (low := np.flatnonzero(self.mean.min(1) < 0)).size:
            depth = np.minimum(statistic.headroom(data[low], self.mean[low]), 0)
            penalty[low] = settings.wall * row_dot(depth, depth)
            self.walled[self.rows[low]] |= penalty[low] > 1e-6
        value = statistic.value(data, self.mean) + penalty
        broken = ~np.isfinite(value + self.curvature.sum((1, 2)) + self.slope.sum(1))
        value[broken], self.slope[broken], self.curvature[broken] = np.inf, 0, 0
        return value, penalty

    def _step(self, which: Indices) -> tuple[Array, Array]:
        """The next step of some moving fits, and the fall in the statistic that it should give."""
        rows, limits = self.rows[which], self.settings.model.parameters
        theta, curvature = self.fits.theta[rows], self.curvature[which]
        # Gauss-Newton misses the model's own curvature. The last step measured that along one direction.
        pull = times(curvature, self.last_step[rows])
        along = self.bend[rows] / (row_dot(pull, self.last_step[rows]) + 1e-300)
        curvature = curvature + (along[:, None] * pull)[:, :, None] * pull[:, None]
        scale = np.sqrt(np.einsum("bii->bi", curvature))
        movable = scale > 1e-150
        scale[~movable] = 1
        slope = self.slope[which] / scale
        curvature /= scale[:, :, None] * scale[:, None]
        damped = curvature + (self.damping[rows, None, None] + 1e-11) * np.eye(theta.shape[1])
        reach = np.where(movable, self.reach[rows], 0)
        lower = np.maximum(limits.lower - theta, -reach) * scale
        upper = np.minimum(limits.upper - theta, reach) * scale
        step, penalty = np.empty_like(theta), np.zeros(len(rows))
        walled = self.walled[rows]
        if not walled.all():
            step[~walled] = box_step(slope[~walled], damped[~walled], lower[~walled], upper[~walled])
        if walled.any():
            jacobian = self.jacobian[which[walled]] / scale[walled, :, None]
            box = (slope[walled], damped[walled], lower[walled], upper[walled])
            step[walled], penalty[walled] = walled_step(*box, jacobian, *self._walls(which[walled]))
        gain = row_dot(2 * slope - times(curvature, step), step) - 2 * penalty + self.penalty[rows]
        return step / scale, gain

    def _walls(self, which: Indices) -> tuple[Array, Array]:
        """How far each bin may fall in one step, and how hard it then pushes back."""
        statistic, mean = self.settings.statistic, self.mean[which]
        data = self.data[self.owners[self.rows[which]]]
        slack = statistic.headroom(data, mean)
        # A bin with counts has a logarithmic wall of its own, which the quadratic model does not see.
        occupied = (data[:, 0] > 0) & np.isfinite(slack)
        size = np.abs(mean) + 1e-25
        stiffness = np.where(occupied, 1e3 * data[:, 0] / size**2, self.settings.wall)
        return np.where(occupied, slack - 0.15 * size, slack), stiffness

    def _advance(self, which: Indices, step: Array, gain: Array) -> None:
        """Try the steps. Fits that get worse stay where they are, with more damping."""
        fits, limits = self.fits, self.settings.model.parameters
        before = (self.mean, self.jacobian, self.slope, self.curvature)
        self.rows = rows = self.rows[which]
        was_walled = self.walled[rows]
        trial = np.clip(fits.theta[rows] + step, limits.lower, limits.upper)
        value, penalty = self._evaluate(trial)
        fall = fits.value[rows] - value
        better = fall > 0
        old_slope, old_curvature = before[2][which], before[3][which]
        expected = row_dot(step, times(0.5 * (old_curvature + self.curvature), step)) + 1e-300
        measured = row_dot(old_slope - self.slope, step)
        self.bend[rows] = np.where(better, np.clip(measured / expected - 1, -0.8, 4), 0)
        self.last_step[rows] = step

        worse = np.flatnonzero(~better)
        for now, then in zip((self.mean, self.jacobian, self.slope, self.curvature), before, strict=True):
            now[worse] = then[which[worse]]
        accepted = rows[better]
        fits.theta[accepted], fits.value[accepted] = trial[better], value[better]
        self.penalty[accepted] = penalty[better]

        # The damping that would have made this step a third as long.
        length = row_dot(step * step, np.einsum("bii->bi", old_curvature)) + 1e-300
        enough = 2 * np.maximum(row_dot(step, times(old_curvature, step)), 0.5 * gain) / length
        damping = self.damping[rows]
        raised = np.where(was_walled == self.walled[rows], 3 * damping + enough, damping)
        eased = np.where(fall > 0.3 * gain, damping / 5, damping)
        self.damping[rows] = np.where(better, eased, np.minimum(raised, 1e12))

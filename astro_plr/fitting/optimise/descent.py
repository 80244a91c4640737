"""One batch of fits on its way down: which step to try, whether to keep it, and when to stop.

A step's *gain* is the fall in the statistic that the quadratic form promises. Its *fall* is what it delivers.
"""

from dataclasses import dataclass, fields

import numpy as np

from astro_plr.core.arrays import Array, Indices, Mask, row_dot

from .fits import Expansion, Fits
from .steps import barrier_step, box_step, diagonals, times
from .surface import Point, Surface

# When to stop. These trade the time spent on hopeless fits against the chance of stopping short.
# A fit ends after this many iterations without progress.
_PATIENCE = 8
# Where a model is degenerate, a fit can creep along a valley for ever. So after this many iterations...
_LONG_FIT = 60
# ...only a fall of this much counts as progress.
_CREEP = 0.01
# A fit that trails the best of its data set must also close this share of the gap, or less in proportion if it may
# take more than the usual iterations. At a slower pace it would need four times its iterations to draw level.
_SHARE_OF_GAP = 0.02
_USUAL_ITERATIONS = 100
# A fit that pays the barrier more than this has not arrived, however little it has left to gain.
_LARGEST_FINAL_PENALTY = 0.05
# A fit is abandoned if it would still lose with this multiple of its gain and this much besides.
_OPTIMISM = 4
_BENEFIT_OF_DOUBT = 0.1

# A fit that has paid the barrier more than this takes it into account in all its later steps, which costs more.
_NOTICEABLE_PENALTY = 1e-6

# The damping is added to a curvature whose diagonal is scaled to 1, so none of these has a unit.
# A model is exact in its amplitudes, so they get only this share of the damping.
_AMPLITUDE_DAMPING = 1e-4
# Keeps the equations solvable when two parameters have the same effect.
_LEAST_DAMPING = 1e-11
# These keep the damping finite, and what one failed step adds to it.
_MOST_DAMPING = 1e14
_MOST_ADDED_DAMPING = 1e12
# A step is good if it delivers this share of its gain.
_GOOD_SHARE = 0.3
# The damping falls after a good step faster than it rises after a failed one, so that it does not linger.
_EASING = 5
_RAISING = 3
# A refit of the amplitudes costs a call of the model, so it must promise this share of the step's gain.
_WORTHWHILE_SHARE = 0.2

# One step measures the curvature only roughly, so it may correct it by no more than this factor either way.
_LARGEST_CORRECTION = 5
# Added to a divisor that may be zero.
_TINY = 1e-300
# A parameter has no effect if the root of its curvature is so small that its square would underflow.
_NO_EFFECT = 1e-150


def run_descent(
    surface: Surface,
    batch: Indices,
    max_step: Array,
    tolerance: float,
    iterations: int,
    to_beat: Array | None,
    fits: Fits,
    final: Expansion,
) -> None:
    """Move the rows ``batch`` of ``fits`` to their minima, and write the expansions there into ``final``.

    ``to_beat`` has a statistic for each data set, and is lowered whenever one of its fits does better.
    """
    descent = _start(surface, batch, fits.theta[batch], max_step[batch])
    milestone = np.full(len(batch), np.inf)
    idle_iterations = np.zeros(len(batch), int)
    share_of_gap = _SHARE_OF_GAP / max(iterations / _USUAL_ITERATIONS, 1)
    for iteration in range(iterations + 1):
        moving = descent.moving
        point = descent.point
        step, gain = descent.propose(tolerance)

        rows = batch[moving]
        owners = surface.objective.owners[rows]
        least_progress = tolerance if iteration < _LONG_FIT else max(tolerance, _CREEP)
        gap = 0.0 if to_beat is None else point.value - to_beat[owners]
        progressed = point.value < milestone[moving] - np.fmax(least_progress, share_of_gap * gap)
        idle_iterations[moving] = np.where(progressed, 0, idle_iterations[moving] + 1)
        milestone[moving] = np.where(progressed, point.value, milestone[moving])

        is_finite = np.isfinite(point.value)
        arrived = (np.abs(gain) < tolerance) & (point.penalty < _LARGEST_FINAL_PENALTY)
        finished = arrived | (idle_iterations[moving] > _PATIENCE) | ~is_finite
        if to_beat is not None:
            np.minimum.at(to_beat, owners, point.value)
            best_hope = point.value - _OPTIMISM * np.abs(gain) - _BENEFIT_OF_DOUBT
            # A damped step understates what is left to gain.
            finished |= (best_hope > to_beat[owners]) & (descent.damping[moving] == 0)

        # Counting the little that is left lets the tolerance be looser.
        left_to_gain = gain * (arrived & ~descent.met_barrier[moving])
        fits[rows] = Fits(point.theta, point.value - left_to_gain, finished & is_finite)
        for member in fields(final):
            getattr(final, member.name)[rows] = getattr(point, member.name)
        if finished.all() or iteration == iterations:
            break
        descent.advance(np.flatnonzero(~finished), step[~finished], gain[~finished])


def _start(surface: Surface, batch: Indices, theta: Array, max_step: Array) -> "_Descent":
    """An undamped descent from ``theta``, with every fit moving."""
    point = surface.at(batch, theta)
    lengths = surface.model.lengths
    is_amplitude = np.isinf(lengths)
    return _Descent(
        surface=surface,
        batch=batch,
        max_step=max_step,
        is_amplitude=is_amplitude,
        damping_shares=np.where(is_amplitude, _AMPLITUDE_DAMPING, 1),
        bending=np.divide(1, lengths**2, out=np.zeros_like(lengths), where=lengths > _NO_EFFECT),
        damping=np.zeros(len(batch)),
        last_step=np.zeros_like(theta),
        excess_curvature=np.zeros(len(batch)),
        met_barrier=point.penalty > _NOTICEABLE_PENALTY,
        moving=np.arange(len(batch)),
        point=point,
    )


@dataclass
class _Descent:
    """The state of a batch of fits.

    ``point`` has a row for each fit that is still moving, and an argument called ``which`` picks among those.
    The other arrays over fits have a row for each of the batch.
    """

    surface: Surface
    batch: Indices
    """The numbers by which the objective knows these fits."""
    max_step: Array
    is_amplitude: Mask
    damping_shares: Array
    """The share of the damping that each parameter gets."""
    bending: Array
    """The curvature in each parameter that residuals of one sigma add where the model bends."""
    damping: Array
    last_step: Array
    excess_curvature: Array
    """The curvature that the last step met, over the Fisher information along it, less one."""
    met_barrier: Mask
    moving: Indices
    point: Point

    def propose(self, tolerance: float) -> tuple[Array, Array]:
        """The next step of every moving fit, and its gain."""
        step, gain = self._step(np.arange(len(self.moving)))
        # Damping can hide a long, shallow valley, so a fit that seems to have arrived looks again without it.
        doubtful = np.flatnonzero((gain < tolerance) & (self.damping[self.moving] > 0))
        if doubtful.size:
            self.damping[self.moving[doubtful]] = 0
            step[doubtful], gain[doubtful] = self._step(doubtful)
        return step, gain

    def advance(self, which: Indices, step: Array, gain: Array) -> None:
        """Drop all fits but ``which``, and try their steps. Those that get worse stay put, with more damping."""
        old = self.point
        old_theta = old.theta[which]
        old_value = old.value[which]
        old_curvature = old.curvature[which]
        self.moving = self.moving[which]
        had_met_barrier = self.met_barrier[self.moving]

        self.point = self._evaluate(self.moving, old_theta + step)
        self._refit_amplitudes(old_value, gain)
        fall = old_value - self.point.value
        improved = fall > 0
        self._measure_curvature(old_theta, step, old.slope[which], old_curvature, improved)
        self.point.put(np.flatnonzero(~improved), old, which[~improved])

        damping = self.damping[self.moving]
        eased = np.where(fall > _GOOD_SHARE * gain, damping / _EASING, damping)
        raised = _RAISING * damping + self._damping_to_shorten(step, gain, old_curvature)
        # A step that failed by running into the barrier needs no damping: the next will allow for the barrier.
        raised = np.where(had_met_barrier == self.met_barrier[self.moving], raised, damping)
        self.damping[self.moving] = np.where(improved, eased, np.minimum(raised, _MOST_DAMPING))

    def _evaluate(self, rows: Indices, theta: Array) -> Point:
        """The surface for some rows of the batch at ``theta``, within the limits. Notes who meets the barrier."""
        limits = self.surface.model.parameters
        point = self.surface.at(self.batch[rows], limits.confined(theta))
        self.met_barrier[rows] |= point.penalty > _NOTICEABLE_PENALTY
        return point

    def _step(self, which: Indices, amplitudes_only: bool = False) -> tuple[Array, Array]:
        """The damped step of some moving fits, within the limits and the barrier, and its gain."""
        point = self.point
        rows = self.moving[which]
        theta = point.theta[which]
        curvature = point.curvature[which]
        if not amplitudes_only:
            curvature = self._corrected(curvature, rows)

        # Measure each parameter in its own standard error, so that the damping does not depend on units.
        scale = np.sqrt(diagonals(curvature))
        can_move = scale > _NO_EFFECT
        scale[~can_move] = 1
        slope = point.slope[which] / scale
        curvature /= scale[:, :, None] * scale[:, None]
        damping = self.damping[rows, None] * self._damping_weights(scale**2) / scale**2 + _LEAST_DAMPING
        damped = curvature + damping[:, None] * np.eye(theta.shape[1])

        if amplitudes_only:
            can_move &= self.is_amplitude
        max_step = np.where(can_move, self.max_step[rows], 0)
        limits = self.surface.model.parameters
        room_below, room_above = limits.room(theta)
        lower = np.maximum(room_below, -max_step) * scale
        upper = np.minimum(room_above, max_step) * scale

        step = np.empty_like(theta)
        new_penalty = np.zeros(len(rows))
        near = self.met_barrier[rows]
        clear = ~near
        if clear.any():
            step[clear] = box_step(slope[clear], damped[clear], lower[clear], upper[clear])
        if near.any():
            blocks = self.surface.objective.blocks
            jacobian = blocks.unpacked(point.jacobian[which[near]]) / scale[near, :, None]
            slack, stiffness = self.surface.barriers(self.batch[rows[near]], point.mean[which[near]])
            step[near], new_penalty[near] = barrier_step(
                slope[near], damped[near], lower[near], upper[near], jacobian, slack, stiffness
            )
        gain = row_dot(2 * slope - times(curvature, step), step) - 2 * new_penalty + point.penalty[which]
        return step / scale, gain

    def _damping_weights(self, information: Array) -> Array:
        """The curvature that one unit of damping adds in each parameter, given the diagonal of the information.

        The information on a line's position vanishes when it is centred on a bin or in a gap, but the true curvature
        does not. Damping in proportion to the information would have to freeze all the rest to hold that line.
        """
        return self.damping_shares * np.maximum(information, self.bending)

    def _corrected(self, information: Array, rows: Indices) -> Array:
        """The Fisher information, with a term of rank one that gives it the curvature that the last step met."""
        last_step = self.last_step[rows]
        slope_change = times(information, last_step)
        weight = self.excess_curvature[rows] / (row_dot(slope_change, last_step) + _TINY)
        return information + (weight[:, None] * slope_change)[:, :, None] * slope_change[:, None]

    def _measure_curvature(
        self, old_theta: Array, step: Array, old_slope: Array, old_information: Array, improved: Mask
    ) -> None:
        """Note the step just taken, and how much more the slope changed than the Fisher information foretold."""
        new = self.point
        taken = np.where(self.surface.model.parameters.periods > 0, step, new.theta - old_theta)
        mean_information = 0.5 * (old_information + new.curvature)
        expected = row_dot(taken, times(mean_information, taken)) + _TINY
        measured = row_dot(old_slope - new.slope, taken)
        trusted = np.clip(measured, 1 / _LARGEST_CORRECTION * expected, _LARGEST_CORRECTION * expected)
        self.last_step[self.moving] = taken
        self.excess_curvature[self.moving] = np.where(improved, trusted / expected - 1, 0)

    def _damping_to_shorten(self, step: Array, gain: Array, curvature: Array) -> Array:
        """The damping that would have made each step a third as long, by tripling the curvature along it."""
        squared_length = row_dot(step * step, self._damping_weights(diagonals(curvature))) + _TINY
        to_add = np.maximum(2 * row_dot(step, times(curvature, step)), gain)
        return np.minimum(to_add, _MOST_ADDED_DAMPING * squared_length) / squared_length

    def _refit_amplitudes(self, old_value: Array, promised: Array) -> None:
        """Rescue steps that left a curved valley, as variable projection does (Golub & Pereyra 1973)."""
        point = self.point
        fell_short = old_value - point.value < _GOOD_SHARE * promised
        poor = np.flatnonzero(fell_short & np.isfinite(point.value))
        if not poor.size or self.is_amplitude.all() or not self.is_amplitude.any():
            return
        step, gain = self._step(poor, amplitudes_only=True)
        would_improve = point.value[poor] - gain < old_value[poor]
        hopeful = would_improve & (gain > _WORTHWHILE_SHARE * promised[poor])
        if hopeful.any():
            rescued = poor[hopeful]
            refitted = self._evaluate(self.moving[rescued], point.theta[rescued] + step[hopeful])
            point.put(rescued, refitted, slice(None))

"""The quadratic programmes that give a fit's next step, solved for a batch at once."""

import numpy as np

from ..core.arrays import Array, row_dot

_MOST_WALLS = 6


def times(matrices: Array, vectors: Array) -> Array:
    return np.einsum("bij,bj->bi", matrices, vectors)


def weighted_gram(jacobians: Array, weights: Array) -> Array:
    return (jacobians * weights[:, None]) @ jacobians.transpose(0, 2, 1)


def box_step(slope: Array, curvature: Array, lower: Array, upper: Array) -> Array:
    """Maximise slope·s - s·curvature·s / 2 between bounds that enclose 0, by the active-set method."""
    count, size = slope.shape
    result = np.zeros_like(slope)
    rows, step, residual = np.arange(count), np.zeros_like(slope), slope
    held = ((lower >= 0) & (slope <= 0)) | ((upper <= 0) & (slope >= 0))
    diagonal = np.arange(size)
    for _ in range(2 * size + 2):
        free = ~held
        system = curvature * (free[:, :, None] & free[:, None, :])
        system[:, diagonal, diagonal] = system[:, diagonal, diagonal] * (1 + 1e-11) + held
        move = np.linalg.solve(system, (residual * free)[..., None])[..., 0]
        room = np.where(move > 0, upper, lower) - step
        fractions = np.divide(room, move, out=np.full_like(move, np.inf), where=move != 0)
        fraction = fractions.min(1, keepdims=True, initial=1)
        hit = fractions <= fraction
        step = np.where(hit, np.where(move > 0, upper, lower), step + fraction * move)
        result[rows] = step
        residual = slope - times(curvature, step)
        inwards = np.where(residual > 0, step < upper, step > lower) & (np.abs(residual) > 1e-6)
        blocked = hit.any(1, keepdims=True)
        released = held & inwards & ~blocked
        again = blocked[:, 0] | released.any(1)
        if not again.any():
            break
        held = ((held | hit) & ~released)[again]
        rows, step, residual, slope, curvature, lower, upper = (
            array[again] for array in (rows, step, residual, slope, curvature, lower, upper)
        )
    return result


def walled_step(
    slope: Array,
    curvature: Array,
    lower: Array,
    upper: Array,
    jacobian: Array,
    slack: Array,
    stiffness: Array,
) -> tuple[Array, Array]:
    """As `box_step`, less stiffness × depth² / 2 for each bin where slack + jacobian·s is negative.

    Neighbouring bins make nearly the same wall, so only the deepest is added each time. Returns the
    step, and that penalty at the step.
    """
    count, size = slope.shape
    step = box_step(slope, curvature, lower, upper)
    normals = np.zeros((count, _MOST_WALLS, size))
    offsets, springs = np.zeros((2, count, _MOST_WALLS))
    walls = np.zeros((count, _MOST_WALLS), np.intp)
    rows = np.arange(count)
    for wall in range(_MOST_WALLS):
        depth = np.minimum(slack[rows] + (step[rows, None] @ jacobian[rows])[:, 0], 0)
        penalty = stiffness[rows] * depth * depth
        np.put_along_axis(penalty, walls[rows, :wall], 0, axis=1)
        deepest = penalty.argmax(1)
        breached = penalty.max(1) > 1e-3
        rows, deepest = rows[breached], deepest[breached]
        if not rows.size:
            break
        walls[rows, wall], normals[rows, wall] = deepest, jacobian[rows, :, deepest]
        offsets[rows, wall], springs[rows, wall] = slack[rows, deepest], stiffness[rows, deepest]
        unsettled, touching = rows, offsets[rows] + times(normals[rows], step[rows]) < 0
        for _ in range(3):
            own = normals[unsettled]
            pushes = own.transpose(0, 2, 1) * (springs[unsettled] * touching)[:, None]
            step[unsettled] = box_step(
                slope[unsettled] - times(pushes, offsets[unsettled]),
                curvature[unsettled] + pushes @ own,
                lower[unsettled],
                upper[unsettled],
            )
            now = offsets[unsettled] + times(own, step[unsettled]) < 0
            changed = (now != touching).any(1)
            unsettled, touching = unsettled[changed], now[changed]
            if not unsettled.size:
                break
    depth = np.minimum(offsets + times(normals, step), 0)
    return step, 0.5 * row_dot(springs * depth, depth)

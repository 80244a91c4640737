"""The quadratic programmes that give a fit's next step, solved for a batch at once.

``slope`` is the gradient of the log-likelihood and ``curvature`` is minus its second derivatives. ``score`` and
``weights`` are the same with respect to each bin's mean. The first axis of each runs over the fits.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from astro_plr.core.arrays import Array, Indices, Mask, row_dot
from astro_plr.core.kernels import array, kernel
from astro_plr.fitting.evaluate.blocks import EMPTY, Blocks

# The diagonal is raised by this share, so that no pivot is zero when two parameters have the same effect.
_PIVOT_MARGIN = 1e-11
# A parameter leaves its bound only for a slope of this many sigma, lest rounding make it come and go.
_LEAST_RELEASING_SLOPE = 1e-6
# Added to a diagonal of ones in `newton_step`, which has no damping to keep its equations solvable.
_RIDGE = 1e-9
# Gives a scale to a parameter that has no effect.
_LEAST_CURVATURE = 1e-300
# How many bins' barriers one step allows for. Each costs further solutions; those left out wait for the next step.
_MOST_BARRIERS = 6
# A barrier that would add less than this to the statistic is not worth those solutions.
_NEGLIGIBLE_PENALTY = 1e-3
# How often a step is solved again because it changed which barriers it touches. That could go on for ever.
_MOST_CONTACT_ROUNDS = 3

_INPUT_2D = array("float64", 2)
_INPUT_3D = array("float64", 3)
_OUTPUT_2D = array("float64", 2, readonly=False)
_OUTPUT_3D = array("float64", 3, readonly=False)


def times(matrices: Array, vectors: Array) -> Array:
    """Each fit's matrix times its vector."""
    return np.einsum("bij,bj->bi", matrices, vectors)


def diagonals(matrices: Array) -> Array:
    """The diagonal of each fit's matrix."""
    return np.einsum("bii->bi", matrices)


@kernel(_INPUT_3D, _INPUT_2D, _INPUT_2D, array("intp", 1), array("intp", 2), _OUTPUT_2D, _OUTPUT_3D)
def _sum_products(
    jacobian: Array,
    score: Array,
    weights: Array,
    edges: Indices,
    columns: Indices,
    slope: Array,
    curvature: Array,
) -> None:
    """Add J·score to ``slope`` and J·diag(weights)·Jᵀ to ``curvature``, for each fit's packed Jacobian J."""
    n_slots, n_fits, n_bins = jacobian.shape
    weighted = np.empty(n_bins)
    # A derivative is zero outside these bins, as a line's is away from the line.
    starts = np.empty(n_slots, np.intp)
    stops = np.empty(n_slots, np.intp)
    for fit in range(n_fits):
        for block in range(len(columns)):
            for first in range(n_slots):
                column = columns[block, first]
                if column == EMPTY:
                    break
                start = edges[block]
                stop = edges[block + 1]
                while start < stop and jacobian[first, fit, start] == 0:
                    start += 1
                while start < stop and jacobian[first, fit, stop - 1] == 0:
                    stop -= 1
                starts[first] = start
                stops[first] = stop

                derivative = jacobian[first, fit, start:stop]
                own_score = score[fit, start:stop]
                own_weights = weights[fit, start:stop]
                own_weighted = weighted[start:stop]
                total = 0.0
                for index in range(len(derivative)):
                    total += derivative[index] * own_score[index]
                    own_weighted[index] = derivative[index] * own_weights[index]
                slope[fit, column] += total

                for second in range(first + 1):
                    shared_start = max(start, starts[second])
                    shared_stop = min(stop, stops[second])
                    if shared_start >= shared_stop:
                        continue
                    other = jacobian[second, fit, shared_start:shared_stop]
                    shared_weighted = weighted[shared_start:shared_stop]
                    total = 0.0
                    for index in range(len(other)):
                        total += other[index] * shared_weighted[index]
                    other_column = columns[block, second]
                    curvature[fit, column, other_column] += total
                    curvature[fit, other_column, column] = curvature[fit, column, other_column]


def quadratic_form(
    jacobian: Array, score: Array, weights: Array, blocks: Blocks | None = None
) -> tuple[Array, Array]:
    """The slope and the curvature in the parameters, from those in the bins' means.

    The Jacobian is (fits, parameters, bins), or is packed into ``blocks``. It is quickest with its middle axis
    outermost in memory.
    """
    blocks = blocks or Blocks.whole(*jacobian.shape[1:])
    slope = np.zeros((len(jacobian), blocks.n_parameters))
    curvature = np.zeros((len(jacobian), blocks.n_parameters, blocks.n_parameters))
    by_slot = np.ascontiguousarray(jacobian.transpose(1, 0, 2))
    score = np.ascontiguousarray(score)
    weights = np.ascontiguousarray(weights)
    pieces = blocks.in_pieces
    _sum_products(by_slot, score, weights, pieces.edges, pieces.columns, slope, curvature)
    return slope, curvature


def shared_quadratic_form(jacobian: Array) -> Callable[[Array, Array], tuple[Array, Array]]:
    """`quadratic_form` as a function of score and weights, for fits that share one (parameters, bins) Jacobian."""
    n_parameters = len(jacobian)

    @cache
    def pair_products() -> tuple[Indices, Indices, Array]:
        """The pairs of parameters that act on a bin together, and the products of their derivatives."""
        acts = (jacobian != 0).astype(np.float32)
        first, second = np.nonzero(np.tril(acts @ acts.T))
        return first, second, (jacobian[first] * jacobian[second]).T

    def slope_and_curvature(score: Array, weights: Array) -> tuple[Array, Array]:
        slope = score @ jacobian.T
        if (weights == weights[0]).all():
            # So it is for Gaussian data, and the products of all pairs would fill the memory of a long spectrum.
            return slope, np.tile((jacobian * weights[0]) @ jacobian.T, (len(score), 1, 1))
        first, second, products = pair_products()
        curvature = np.zeros((len(score), n_parameters, n_parameters))
        curvature[:, first, second] = curvature[:, second, first] = weights @ products
        return slope, curvature

    return slope_and_curvature


@kernel(_INPUT_2D, _INPUT_3D, _INPUT_2D, _INPUT_2D, _OUTPUT_2D)
def _solve_in_boxes(slopes: Array, curvatures: Array, lowers: Array, uppers: Array, steps: Array) -> None:
    """Move each row of ``steps`` from zero to the solution that `box_step` describes.

    Each round heads for the maximum over the parameters that are not held at a bound. If a bound is in the way,
    it stops there and holds that parameter. If not, it releases those whose slope now points into the box.
    """
    size = slopes.shape[1]
    system = np.empty((size, size))
    move = np.empty(size)
    slope_at_step = np.empty(size)
    held = np.empty(size, np.bool_)
    # Enough for each parameter to be held and released once.
    most_rounds = 2 * size + 2
    for fit in range(len(slopes)):
        slope = slopes[fit]
        curvature = curvatures[fit]
        lower = lowers[fit]
        upper = uppers[fit]
        step = steps[fit]
        for i in range(size):
            slope_at_step[i] = slope[i]
            held[i] = (lower[i] >= 0 and slope[i] <= 0) or (upper[i] <= 0 and slope[i] >= 0)
        for _ in range(most_rounds):
            # The equations curvature·move = slope, in which a held parameter's row says that it does not move.
            for i in range(size):
                move[i] = 0 if held[i] else slope_at_step[i]
                for j in range(size):
                    system[i, j] = 0 if held[i] or held[j] else curvature[i, j]
                system[i, i] = system[i, i] * (1 + _PIVOT_MARGIN) + held[i]

            # Gaussian elimination, which needs no pivoting on a positive definite matrix.
            for i in range(size):
                for j in range(i + 1, size):
                    factor = system[j, i] / system[i, i]
                    move[j] -= factor * move[i]
                    for k in range(i + 1, size):
                        system[j, k] -= factor * system[i, k]

            # Substitute back, and find the share of the move that reaches the first bound in its way.
            share = 1.0
            blocked = -1
            for i in range(size - 1, -1, -1):
                for j in range(i + 1, size):
                    move[i] -= system[i, j] * move[j]
                move[i] /= system[i, i]
                room = (upper[i] if move[i] > 0 else lower[i]) - step[i]
                if move[i] != 0 and room / move[i] <= share:
                    share = room / move[i]
                    blocked = i
            for i in range(size):
                step[i] += share * move[i]
            if blocked >= 0:
                step[blocked] = upper[blocked] if move[blocked] > 0 else lower[blocked]
                held[blocked] = True

            released = False
            for i in range(size):
                slope_at_step[i] = slope[i]
                for j in range(size):
                    slope_at_step[i] -= curvature[i, j] * step[j]
                would_rise = slope_at_step[i] > _LEAST_RELEASING_SLOPE and step[i] < upper[i]
                would_fall = slope_at_step[i] < -_LEAST_RELEASING_SLOPE and step[i] > lower[i]
                if blocked < 0 and held[i] and (would_rise or would_fall):
                    held[i] = False
                    released = True
            if blocked < 0 and not released:
                break


def box_step(slope: Array, curvature: Array, lower: Array, upper: Array) -> Array:
    """The step s that maximises slope·s - s·curvature·s / 2 between bounds that enclose 0.

    This is the active-set method. The parameters should be scaled so that the curvature's diagonal is about 1.
    """
    step = np.zeros(slope.shape)
    _solve_in_boxes(*map(np.ascontiguousarray, (slope, curvature, lower, upper)), step)
    return step


def newton_step(slope: Array, curvature: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The step of `box_step` for parameters in any units, and the fall in the statistic that it promises."""
    scale = np.sqrt(np.maximum(diagonals(curvature), _LEAST_CURVATURE))
    scaled_curvature = curvature / (scale[:, :, None] * scale[:, None]) + _RIDGE * np.eye(slope.shape[1])
    step = box_step(slope / scale, scaled_curvature, lower * scale, upper * scale) / scale
    gain = row_dot(2 * slope - times(curvature, step), step)
    return step, gain


def barrier_step(
    slope: Array,
    curvature: Array,
    lower: Array,
    upper: Array,
    jacobian: Array,
    slack: Array,
    stiffness: Array,
) -> tuple[Array, Array]:
    """The step of `box_step` when bins resist falling by more than their ``slack``, and the penalty that it pays.

    A bin's depth is slack + jacobian·s where that is negative, and costs the log-likelihood stiffness × depth² / 2.
    Neighbouring bins make nearly the same barrier, so they are taken into account one at a time, costliest first.
    """
    n_fits, n_parameters = slope.shape
    step = box_step(slope, curvature, lower, upper)
    # The barriers taken into account so far. A slot that is not yet used has no stiffness.
    chosen_bins = np.zeros((n_fits, _MOST_BARRIERS), np.intp)
    chosen_jacobian = np.zeros((n_fits, _MOST_BARRIERS, n_parameters))
    chosen_slack = np.zeros((n_fits, _MOST_BARRIERS))
    chosen_stiffness = np.zeros((n_fits, _MOST_BARRIERS))

    def touched(fits: Indices) -> Mask:
        return chosen_slack[fits] + times(chosen_jacobian[fits], step[fits]) < 0

    def solve_again(fits: Indices) -> None:
        """Update the steps, with each barrier that they touch as one more term of the quadratic form."""
        touching = touched(fits)
        for _ in range(_MOST_CONTACT_ROUNDS):
            normals = chosen_jacobian[fits]
            weighted_normals = normals.transpose(0, 2, 1) * (chosen_stiffness[fits] * touching)[:, None]
            total_slope = slope[fits] - times(weighted_normals, chosen_slack[fits])
            total_curvature = curvature[fits] + weighted_normals @ normals
            step[fits] = box_step(total_slope, total_curvature, lower[fits], upper[fits])
            now_touching = touched(fits)
            changed = (now_touching != touching).any(1)
            if not changed.any():
                break
            fits = fits[changed]
            touching = now_touching[changed]

    breaching = np.arange(n_fits)
    for slot in range(_MOST_BARRIERS):
        change_in_mean = (step[breaching, None] @ jacobian[breaching])[:, 0]
        depth = np.minimum(slack[breaching] + change_in_mean, 0)
        cost = stiffness[breaching] * depth * depth
        # No bin is chosen twice.
        np.put_along_axis(cost, chosen_bins[breaching, :slot], 0, axis=1)
        matters = cost.max(1) > _NEGLIGIBLE_PENALTY
        if not matters.any():
            break
        breaching = breaching[matters]
        costliest = cost.argmax(1)[matters]
        chosen_bins[breaching, slot] = costliest
        chosen_jacobian[breaching, slot] = jacobian[breaching, :, costliest]
        chosen_slack[breaching, slot] = slack[breaching, costliest]
        chosen_stiffness[breaching, slot] = stiffness[breaching, costliest]
        solve_again(breaching)
    depth = np.minimum(chosen_slack + times(chosen_jacobian, step), 0)
    return step, 0.5 * row_dot(chosen_stiffness * depth, depth)

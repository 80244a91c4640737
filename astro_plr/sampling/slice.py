"""The default sampler: many slice-sampling chains, advanced by one batched call at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, Indices, row_dot
from .protocol import Target

_DEGREES_OF_FREEDOM = 6.0
_LINE_LENGTH = 6.0


@dataclass(frozen=True)
class SliceSampler:
    """Slice sampling with shrinkage (Neal 2003, Ann. Statist. 31, 705), along two kinds of curve.

    Ellipses drawn from a Student-t fit to the previous run (Nishihara, Murray & Adams 2014, JMLR 15,
    2087) give almost independent draws from a roughly Gaussian posterior. If that first run does not
    converge, later ones add straight lines, along the axes and between earlier draws, which follow
    ridges and walls. Each run is twice as long as the last and does not adapt, so it is a Markov chain.
    """

    chains: int = 32
    draws: int = 160
    runs: int = 7

    def run(self, target: Target, rng: np.random.Generator) -> Iterator[Array]:
        points = target.starting_points(self.chains, rng)
        centre, covariance = target.centre, target.covariance
        history = points[:, None]
        warm_up = [(15, 0.3), (25, 0.3)]
        sampling = [(self.draws * 2**run, 0.5 if run else 0.0) for run in range(self.runs)]
        for stage, (length, line_share) in enumerate(warm_up + sampling):
            pool = history[:, history.shape[1] // 3 :].reshape(-1, len(centre))
            if stage:
                centre = pool.mean(0)
                covariance = _covariance(pool, covariance)
            walk = _Walk(target, centre, np.linalg.cholesky(covariance), pool, line_share, rng)
            history = walk.advance(history[:, -1], length)
            if stage >= len(warm_up):
                yield history


def _covariance(pool: Array, previous: Array) -> Array:
    estimate = np.atleast_2d(np.cov(pool, rowvar=False))
    return estimate + np.diag(1e-10 * np.diag(estimate) + 1e-14 * np.diag(previous))


class _Walk:
    """Chains that each keep their own bracket, so that none waits for another to finish shrinking."""

    def __init__(
        self,
        target: Target,
        centre: Array,
        root: Array,
        pool: Array,
        line_share: float,
        rng: np.random.Generator,
    ) -> None:
        self.target, self.centre, self.root = target, centre, root
        self.whiten = np.linalg.inv(root).T
        self.pool, self.line_share, self.rng = pool, line_share, rng

    def advance(self, start: Array, length: int) -> Array:
        count, dimension = start.shape
        self.points, self.density = start.copy(), self.target.evaluate(start)
        self.direction = np.empty_like(start)
        self.on_line = np.zeros(count, bool)
        self.level, self.left, self.right = np.empty((3, count))
        history = np.empty((count, length, dimension))
        done = np.zeros(count, int)
        running = moved = np.arange(count)
        while running.size:
            self._new_slice(moved)
            moved = self._try(running)
            history[moved, done[moved]] = self.points[moved]
            done[moved] += 1
            running = np.flatnonzero(done < length)
        return history

    def _radius(self, points: Array) -> Array:
        whitened = (points - self.centre) @ self.whiten
        return _DEGREES_OF_FREEDOM + row_dot(whitened, whitened)

    def _height(self, chains: Indices, points: Array, density: Array) -> Array:
        """What is sliced: the density on a line, its ratio to the Student-t on an ellipse."""
        power = 0.5 * (_DEGREES_OF_FREEDOM + points.shape[1])
        return density + ~self.on_line[chains] * power * np.log(self._radius(points))

    def _new_slice(self, chains: Indices) -> None:
        rng, points = self.rng, self.points[chains]
        count, dimension = points.shape
        spread = np.sqrt(self._radius(points) / rng.chisquare(_DEGREES_OF_FREEDOM + dimension, count))
        direction = spread[:, None] * rng.standard_normal(points.shape) @ self.root.T
        on_line = rng.random(count) < self.line_share
        if on_line.any():
            first, second = rng.integers(len(self.pool), size=(2, count))
            difference = self.pool[first] - self.pool[second]
            axis = rng.integers(2 * dimension, size=(count, 1))
            difference *= (axis >= dimension) | (axis == np.arange(dimension))
            direction[on_line] = difference[on_line]
        self.direction[chains], self.on_line[chains] = direction, on_line
        self.level[chains] = self._height(chains, points, self.density[chains]) - rng.exponential(size=count)
        width = np.where(on_line, _LINE_LENGTH, 2 * np.pi)
        self.left[chains] = -width * rng.random(count)
        self.right[chains] = self.left[chains] + width

    def _try(self, chains: Indices) -> Indices:
        """Propose one point for each chain, and return the chains that moved."""
        left, right = self.left[chains], self.right[chains]
        along = left + (right - left) * self.rng.random(len(chains))
        on_line, points = self.on_line[chains], self.points[chains]
        trial = (
            points
            + np.where(on_line, 0, np.cos(along) - 1)[:, None] * (points - self.centre)
            + np.where(on_line, along, np.sin(along))[:, None] * self.direction[chains]
        )
        density = self.target.evaluate(trial)
        inside = self._height(chains, trial, density) > self.level[chains]
        self.points[chains[inside]], self.density[chains[inside]] = trial[inside], density[inside]
        self.left[chains] = np.where(along < 0, along, left)
        self.right[chains] = np.where(along < 0, right, along)
        # A bracket that has closed on the current point is a draw of that point.
        return chains[inside | (right - left < 1e-10)]

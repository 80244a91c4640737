"""A feature's templates at every point of its grid, ready to be matched against data."""

from typing import Protocol

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Indices, chunks, row_dot, row_norm
from ..core.errors import InputError
from .grid import Grid
from .templates import Templates

_MOST_NUMBERS = 200_000_000
_ALWAYS_DENSE_BELOW = 2**19


class Bank(Protocol):
    """Templates t, one for each grid point and switch, scaled so that each is one sigma strong."""

    grid: Grid
    norms: Array
    """The strength, in sigma, of one unit of the switch."""
    one_signed: Array
    """1 for a template that only adds, -1 for one that only takes away, else 0."""
    peaks: Array
    """The largest t / variance over the bins."""
    numbers: float
    """About how many values the templates have that are not negligible."""

    def match(self, rows: Array, power: int = 1) -> Array:
        """Σ row × t ** power, as (rows, templates)."""

    def neighbours(self, absorbed: Array) -> Indices:
        """For each grid point, some adjacent ones. ``absorbed`` is each template's part along the continuum."""


def sign_if_one_signed(templates: Array) -> Array:
    total = templates.sum(-1)
    return np.sign(total) * (np.abs(total) > 0.9 * np.abs(templates).sum(-1))


class MatrixBank:
    """Every template, evaluated and kept."""

    def __init__(self, templates: Templates, grid: Grid) -> None:
        self.grid, self._errors = grid, templates.errors
        self._switches = max(len(templates.feature.switches), 1)
        blocks, summaries, self.numbers = [], [], 0.0
        for rows in chunks(len(grid.points), self._switches * len(self._errors)):
            block = templates(grid.points[rows], strict=True).reshape(-1, len(self._errors))
            norms = row_norm(block)
            block /= np.maximum(norms, 1e-300)[:, None]
            size = np.abs(block)
            block[size < 3e-4 * size.max(1, keepdims=True)] = 0
            peaks = (size * templates.inverse_errors).max(1)
            summaries.append([norms, sign_if_one_signed(block * self._errors), peaks])
            blocks.append(sparse.csr_array(block.astype(np.float32)))
            self.numbers += blocks[-1].nnz
            if self.numbers > _MOST_NUMBERS:
                raise InputError(
                    f"The search needs more than {_MOST_NUMBERS:,} template values. "
                    "Narrow the limits of the searched parameters, or notice fewer bins."
                )
        self.norms, self.one_signed, self.peaks = np.concatenate(summaries, axis=1)
        # Whitened templates are near 1 in any units, so single precision holds them.
        matrix = sparse.csr_array(sparse.vstack(blocks))
        size = np.prod(matrix.shape)
        self._matrix = matrix.toarray() if matrix.nnz > 0.05 * size or size < _ALWAYS_DENSE_BELOW else matrix
        self._powers = {1: self._matrix.T, 2: (self._matrix * self._matrix).T}

    def match(self, rows: Array, power: int = 1) -> Array:
        return np.minimum(rows * self._errors**power, 1e12).astype(np.float32) @ self._powers[power]

    def neighbours(self, absorbed: Array) -> Indices:
        """The points whose templates are most alike."""
        count, dimension = self.grid.points.shape
        wanted = min(2 * dimension, count - 1)
        neighbours = np.tile(np.arange(count)[:, None], max(wanted, 1))
        if not wanted or self.grid.stepped:
            return neighbours[:, :1]
        matrix, absorbed = self._matrix[:: self._switches], absorbed[:: self._switches]
        scale = np.maximum(1 - row_dot(absorbed, absorbed), 1e-6) ** -0.5
        for rows in chunks(count, count):
            overlap = (
                np.asarray(matrix[rows] @ matrix.T - absorbed[rows] @ absorbed.T) * scale * scale[rows, None]
            )
            own = neighbours[rows, :1].copy()
            np.put_along_axis(overlap, own, -np.inf, axis=1)
            nearest = np.argpartition(overlap, -wanted, axis=1)[:, -wanted:]
            neighbours[rows] = np.where(np.take_along_axis(overlap, nearest, 1) > 0.6, nearest, own)
        return neighbours

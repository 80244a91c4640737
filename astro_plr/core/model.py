"""Models as sums and products of opaque components, folded linearly onto the data's bins."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np
from scipy import sparse

from .arrays import Array, chunks
from .errors import ModelError
from .parameters import Parameters

_REMEMBERED_NUMBERS, _SMALL_MATRIX = 2**18, 2**21
_SPARSE_BELOW_DENSITY, _COMPACT_BELOW_SHARE = 0.08, 0.05


@dataclass(frozen=True, eq=False)
class Component:
    """A function from the values of some parameters to ``size`` numbers, known only by calling it."""

    name: str
    parameters: tuple[str, ...]
    function: Callable[[Array], Array | float]
    size: int
    _recent: dict[bytes, Array] = field(default_factory=dict, repr=False)

    def __call__(self, values: Array) -> Array:
        """Evaluate each row of ``values``."""
        out = np.empty((len(values), self.size))
        for index, row in enumerate(values):
            out[index] = self._one(row)
        return out

    def evaluate(self, values: Mapping[str, Array]) -> Array:
        if not self.parameters:
            return self(np.empty((1, 0)))
        return self(np.column_stack([values[name] for name in self.parameters]))

    def _one(self, row: Array) -> Array:
        key = row.tobytes()
        result = self._recent.pop(key, None)
        if result is None:
            try:
                result = np.empty(self.size)
                result[:] = self.function(row)
            except Exception as error:
                where = ", ".join(f"{n} = {v:g}" for n, v in zip(self.parameters, row, strict=True))
                raise ModelError(
                    f"The model {self.name} raised {type(error).__name__}: {error}"
                    + (f" (at {where})" if where else "")
                ) from error
            if len(self._recent) > max(16, _REMEMBERED_NUMBERS // self.size):
                del self._recent[next(iter(self._recent))]
        self._recent[key] = result
        return result


@dataclass(frozen=True)
class Sum:
    parts: tuple["Expression", ...]

    def evaluate(self, values: Mapping[str, Array]) -> Array:
        return reduce(np.add, (part.evaluate(values) for part in self.parts))


@dataclass(frozen=True)
class Product:
    parts: tuple["Expression", ...]

    def evaluate(self, values: Mapping[str, Array]) -> Array:
        return reduce(np.multiply, (part.evaluate(values) for part in self.parts))


Expression = Component | Sum | Product


def components(expression: Expression) -> list[Component]:
    if isinstance(expression, Component):
        return [expression]
    return [own for part in expression.parts for own in components(part)]


@dataclass(frozen=True, eq=False)
class Fold:
    """A linear map, row by row, from the grid on which components are evaluated to data bins.

    ``gain`` is a factor on each bin without which the map is the same everywhere, as a convolution is.
    ``points`` are the grid's coordinates, if it is one-dimensional and components are sampled there.
    """

    apply: Callable[[Array], Array]
    grid_size: int
    source: sparse.csr_array | None = None
    gain: Array | float = 1.0
    points: Array = field(default_factory=lambda: np.empty(0))

    @classmethod
    def from_matrix(cls, matrix: sparse.sparray) -> "Fold":
        """The product with a (grid, bins) matrix, kept sparse only where that is faster."""
        matrix = sparse.csr_array(matrix)
        return cls(_multiplier(matrix), matrix.shape[0], matrix)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The map as a (grid, bins) matrix. If it was not made from one, it is applied to find it."""
        if self.source is not None:
            return self.source
        probe = np.random.default_rng(0).random(self.grid_size)
        ones, probed = self.apply(np.array([np.ones(self.grid_size), probe]))
        if len(ones) == self.grid_size and np.allclose(probed, ones * probe, 1e-12, 0):
            return sparse.csr_array(sparse.diags_array(ones))
        blocks = []
        for rows in chunks(self.grid_size, self.grid_size):
            block = self.apply(np.eye(rows.stop - rows.start, self.grid_size, rows.start))
            blocks.append(sparse.csr_array(block * (np.abs(block) > 1e-9 * np.abs(block).max())))
        return sparse.csr_array(sparse.vstack(blocks))

    @cached_property
    def _operand(self) -> sparse.csr_array | Array:
        return self.matrix if is_sparse(self.matrix) else self.matrix.toarray()

    def apply_sparse(self, rows: sparse.csr_array) -> sparse.csr_array:
        return sparse.csr_array(rows @ self._operand)


def is_sparse(matrix: sparse.csr_array) -> bool:
    """Whether products are quicker with the matrix as it is, counting only its rows that are not empty."""
    return bool(
        matrix.nnz <= _SPARSE_BELOW_DENSITY * np.count_nonzero(np.diff(matrix.indptr)) * matrix.shape[1]
    )


def _multiplier(matrix: sparse.csr_array) -> Callable[[Array], Array]:
    # A model may be infinite at grid points that no noticed bin responds to.
    used = np.flatnonzero(np.diff(matrix.indptr))
    window = slice(used[0], used[-1] + 1) if used.size else slice(0, 0)
    matrix = matrix[window]
    if matrix.shape[0] == matrix.shape[1] == np.count_nonzero(diagonal := matrix.diagonal()) == matrix.nnz:
        return lambda rows: rows[:, window] * diagonal
    full = matrix if is_sparse(matrix) else matrix.toarray()
    if not sparse.issparse(full) and full.size < _SMALL_MATRIX:
        return lambda rows: rows[:, window] @ full
    transposed = sparse.csr_array(matrix.T) if sparse.issparse(full) else None

    def multiply(rows: Array) -> Array:
        rows = rows[:, window]
        # A narrow line is zero nearly everywhere.
        if np.count_nonzero(touched := rows != 0) < _COMPACT_BELOW_SHARE * rows.size:
            row, cell = np.divmod(np.flatnonzero(touched), rows.shape[1])
            product = sparse.csr_array((rows[row, cell], (row, cell)), rows.shape) @ full
            return np.asarray(product.toarray() if sparse.issparse(product) else product)
        return rows @ full if transposed is None else np.ascontiguousarray((transposed @ rows.T).T)

    return multiply


@dataclass(frozen=True)
class Path:
    """An expression's contribution to the bins of one data set."""

    source: Expression
    fold: Fold
    start: int
    stop: int

    @property
    def bins(self) -> slice:
        return slice(self.start, self.stop)


@dataclass(frozen=True)
class Model:
    """The expected value of each of ``size`` data bins: the sum of some paths."""

    name: str
    parameters: Parameters
    paths: tuple[Path, ...]
    size: int

    @property
    def grid_size(self) -> int:
        """The size of the largest grid on which components are evaluated."""
        return max(path.fold.grid_size for path in self.paths)

    def predict(self, theta: Array) -> Array:
        """Evaluate the true model at each row of ``theta``."""
        mean = np.zeros((len(theta), self.size))
        for path in self.paths:
            for rows in chunks(len(theta), path.fold.grid_size):
                values = dict(zip(self.parameters.names, theta[rows].T, strict=True))
                mean[rows, path.bins] += path.fold.apply(path.source.evaluate(values))
        return mean


@dataclass(frozen=True)
class Axis:
    """A coordinate of the data, such as energy, in units that a position or a width may have.

    ``centres`` has one value for each bin, NaN where a bin is not on this axis. The noticed band runs
    from ``lower`` to ``upper``, and ``step`` is the spacing of the ungrouped data.
    """

    centres: Array
    lower: float
    upper: float
    step: float
    name: str = "x"
    unit: str = ""
    widths: Array | None = None
    """How much of the axis each bin covers."""

    @property
    def span(self) -> float:
        return self.upper - self.lower

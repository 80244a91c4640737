"""Models as sums and products of opaque components, folded linearly onto the data's bins."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
from scipy import sparse

from .arrays import Array, chunks
from .errors import ModelError
from .parameters import Parameters

_REMEMBERED_NUMBERS = 2**18
_SPARSE_BELOW_DENSITY = 0.08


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


@dataclass(frozen=True, eq=False)
class Fold:
    """A linear map, row by row, from the grid on which components are evaluated to data bins."""

    apply: Callable[[Array], Array]
    grid_size: int

    @classmethod
    def from_matrix(cls, matrix: sparse.sparray) -> "Fold":
        """The product with a (grid, bins) matrix, kept sparse only where that is faster."""
        matrix = sparse.csr_array(matrix)
        grid_size, bins = matrix.shape
        # A model may be infinite at grid points that no noticed bin responds to.
        used = np.flatnonzero(np.diff(matrix.indptr))
        window = slice(used[0], used[-1] + 1) if used.size else slice(0, 0)
        matrix = matrix[window]
        if matrix.nnz > _SPARSE_BELOW_DENSITY * matrix.shape[0] * bins:
            dense = matrix.toarray()
            return cls(lambda rows: rows[:, window] @ dense, grid_size)
        if matrix.shape[0] == bins == np.count_nonzero(diagonal := matrix.diagonal()) == matrix.nnz:
            return cls(lambda rows: rows[:, window] * diagonal, grid_size)
        transposed = sparse.csr_array(matrix.T)
        return cls(lambda rows: np.ascontiguousarray((transposed @ rows[:, window].T).T), grid_size)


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

    @property
    def span(self) -> float:
        return self.upper - self.lower

"""A piecewise polynomial stand-in for a slow function, built wherever fits go."""

from collections.abc import Callable, Sequence

import numpy as np

from astro_plr.core.arrays import Array, Indices

from .chebyshev import Polynomial, interpolator
from .shapes import Shape

# Every worker holds its own tables, so each is kept to 256 MB.
_MOST_BYTES = 2**28
# Each halving loosens a cell's tolerance by this factor. Small cells are seldom visited, and what error is left in
# them may be the model's own noise.
_LOOSENING_PER_HALVING = 1.25
# A cell is halved at most this often, and this often again for each parameter. What is still rough then is taken
# for a step or a kink, which no polynomial will fit.
_MOST_HALVINGS = 5
_MOST_HALVINGS_PER_PARAMETER = 3
# Room for this many cells is made at first, and doubled as needed.
_FIRST_CAPACITY = 64

# A cell's "axis" is the one along which it was halved, or else one of these.
_UNBUILT = -2
_LEAF = -1
# The number of the cell that stands for everything outside the edges.
_OUTSIDE = 0
# In place of the number of a first cell that no point has fallen in.
_UNVISITED = -1


class Table:
    """Chebyshev interpolation on cells that are halved until their last coefficients are small.

    A cell is built when a point first falls in it, from nothing but its own corners. So values never
    depend on what was asked before, and every worker gets the same ones. Where halving does not help, or
    outside the outermost ``edges``, the ``exact`` function is called. It has ``size`` outputs.

    ``measure`` gives the size of rows of output as the data would see them; ``tolerance`` is relative.
    A table that uses up its ``allowance`` of true calls, or its memory, does not pay, and stands aside.
    That does depend on what was asked, so it ends with `commit`, which must precede any work in parallel.
    """

    may_grow = True
    """If not, the true function is called wherever no cell has been built yet."""
    _cells: np.ndarray
    """A record for each cell, with the fields that `_clear` lists."""

    def __init__(
        self,
        exact: Shape,
        edges: Sequence[Array],
        size: int,
        measure: Callable[[Array], Array],
        tolerance: float,
        allowance: float,
    ) -> None:
        self._exact = exact
        self._edges = edges
        self._size = size
        self._measure = measure
        self._tolerance = tolerance
        self._allowance = allowance
        self._dimension = len(edges)
        self._interpolator = interpolator(self._dimension)
        self._clear()

    def commit(self) -> None:
        """Settle for good whether the table is used: it is, unless it has already stood aside."""
        self._allowance = np.inf if self._allowance > 0 else 0

    def __call__(self, points: Array, derivatives: bool) -> Array:
        """The values, and the derivatives if wanted, as a `Shape` gives them."""
        if self._bytes > _MOST_BYTES:
            # A committed table starts afresh, and will give the same values again. Any other stands aside.
            if self._allowance != np.inf:
                self._allowance = 0
            self._clear()
        cells = self._locate(points) if self._allowance > 0 else None
        if cells is None:
            return self._exact(points, derivatives)
        by_cell = np.argsort(cells, kind="stable")
        values = self._evaluate(points[by_cell], cells[by_cell], derivatives)
        in_one_cell = cells[by_cell[0]] == cells[by_cell[-1]]
        return values if in_one_cell else values[np.argsort(by_cell)]

    def _evaluate(self, points: Array, cells: Indices, derivatives: bool) -> Array:
        """The values at points that are sorted by their ``cells``, with one matrix product for each cell."""
        offsets = points - self._cells["centre"][cells]
        basis = self._interpolator.basis(offsets, self._cells["radius"][cells], derivatives)
        _, rows_per_point, n_terms = basis.shape
        basis = basis.reshape(-1, n_terms)
        out = np.empty((len(basis), self._size))
        starts = [0, *(np.flatnonzero(cells[1:] != cells[:-1]) + 1).tolist()]
        stops = [*starts[1:], len(cells)]
        for cell, start, stop in zip(cells[starts].tolist(), starts, stops, strict=True):
            polynomial = self._polynomials[cell]
            rows = slice(start * rows_per_point, stop * rows_per_point)
            if polynomial is None:
                out[rows] = self._exact(points[start:stop], derivatives).reshape(-1, self._size)
                continue
            if polynomial.coefficients.shape[1] < self._size:
                out[rows] = 0
            np.matmul(basis[rows], polynomial.coefficients, out=out[rows, polynomial.outputs])
            if polynomial.is_logarithm:
                _exponentiate(out[rows].reshape(stop - start, rows_per_point, self._size))
        return out.reshape(len(points), rows_per_point, self._size)

    def _locate(self, points: Array) -> Indices | None:
        """The smallest cell that each point is in, built if need be. None if that uses up the allowance."""
        cells = self._first_cells(points)
        pending = np.flatnonzero(self._cells["axis"][cells] != _LEAF)
        while pending.size:
            if not self.may_grow:
                cells[self._cells["axis"][cells] == _UNBUILT] = _OUTSIDE
            current = cells[pending]
            for cell in set(current[self._cells["axis"][current] == _UNBUILT].tolist()):
                self._build(cell)
                self._allowance -= len(self._interpolator.nodes)
                if self._allowance <= 0:
                    self._clear()
                    return None
            axis = self._cells["axis"][current]
            in_upper_half = points[pending, axis] > self._cells["centre"][current, axis]
            # The upper half is numbered next after the lower.
            half = self._cells["lower_half"][current] + in_upper_half
            cells[pending] = np.where(axis == _LEAF, current, half)
            pending = pending[self._cells["axis"][cells[pending]] != _LEAF]
        return cells

    def _first_cells(self, points: Array) -> Indices:
        """The cell between adjacent edges that each point is in, before any halving."""
        axes = list(zip(self._edges, points.T, strict=True))
        intervals = tuple(np.searchsorted(edges[1:-1], values) for edges, values in axes)
        cells = self._roots[intervals]
        if cells.min() == _UNVISITED:
            for root in set(map(tuple, np.column_stack(intervals)[cells == _UNVISITED].tolist())):
                low = np.array([edges[i] for edges, i in zip(self._edges, root, strict=True)])
                high = np.array([edges[i + 1] for edges, i in zip(self._edges, root, strict=True)])
                self._roots[root] = self._add((low + high) / 2, (high - low) / 2, depth=0)
            cells = self._roots[intervals]
        for edges, values in axes:
            inside = (values >= edges[0]) & (values <= edges[-1])
            cells[~inside] = _OUTSIDE
        return cells

    def _build(self, cell: int) -> None:
        """Give a cell its polynomial if that is accurate. If not, halve it, or leave it to the true function."""
        centre = self._cells["centre"][cell]
        radius = self._cells["radius"][cell]
        depth = int(self._cells["depth"][cell])
        values = self._exact(centre + radius * self._interpolator.nodes, False)[:, 0]
        polynomial, errors = self._interpolated(values, self._tolerance * _LOOSENING_PER_HALVING**depth)
        if polynomial is not None:
            self._polynomials[cell] = polynomial
            self._bytes += polynomial.coefficients.nbytes
            self._cells["axis"][cell] = _LEAF
        elif depth < _MOST_HALVINGS + _MOST_HALVINGS_PER_PARAMETER * self._dimension:
            # Where the function fails, the errors do not say which axis is to blame, so each has its turn.
            axis = int(errors.argmax()) if np.isfinite(errors).all() else depth % self._dimension
            offset = np.where(np.arange(self._dimension) == axis, radius / 2, 0)
            lower_half = self._add(centre - offset, radius - offset, depth + 1)
            self._add(centre + offset, radius - offset, depth + 1)
            self._cells["axis"][cell] = axis
            self._cells["lower_half"][cell] = lower_half
        else:
            self._cells["axis"][cell] = _LEAF

    def _interpolated(self, values: Array, tolerance: float) -> tuple[Polynomial | None, Array]:
        """The polynomial through a cell's values if one is accurate, and the errors along each axis.

        The logarithm of a power law or of a cut-off is far smoother than the thing itself, so that is tried next.
        """
        interpolator = self._interpolator
        errors = interpolator.errors(values, self._measure)
        if errors.sum() <= tolerance:
            return interpolator.fit(values), errors
        if not (values > 0).all():
            return None, errors
        log_errors = interpolator.errors(values, self._measure, of_logarithm=True)
        if log_errors.sum() <= tolerance:
            return interpolator.fit_logarithm(values), log_errors
        return None, min(errors, log_errors, key=np.sum)

    def _add(self, centre: Array, radius: Array, depth: int) -> int:
        """The number of a new, unbuilt cell, which is the result of ``depth`` halvings."""
        cell = len(self._polynomials)
        if cell == len(self._cells):
            self._cells = np.resize(self._cells, 2 * cell)
        self._cells["centre"][cell] = centre
        self._cells["radius"][cell] = radius
        self._cells["depth"][cell] = depth
        self._cells["axis"][cell] = _UNBUILT
        self._polynomials.append(None)
        return cell

    def _clear(self) -> None:
        """Forget every cell."""
        self._roots = np.full([len(edges) - 1 for edges in self._edges], _UNVISITED, np.intp)
        fields = [
            ("centre", float, (self._dimension,)),
            ("radius", float, (self._dimension,)),
            ("axis", np.intp),
            ("lower_half", np.intp),
            ("depth", np.intp),
        ]
        self._cells = np.zeros(_FIRST_CAPACITY, fields)
        self._polynomials: list[Polynomial | None] = []
        self._bytes = 0
        self._add(np.zeros(self._dimension), np.ones(self._dimension), depth=0)
        self._cells["axis"][_OUTSIDE] = _LEAF


def _exponentiate(shape: Array) -> None:
    """Turn a (points, rows, size) logarithm and its derivatives into the function and its own, in place."""
    np.exp(shape[:, 0], out=shape[:, 0])
    shape[:, 1:] *= shape[:, :1]

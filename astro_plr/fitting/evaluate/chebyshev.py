"""Polynomial interpolation of a vector function on one cell, whose coordinates run from -1 to 1."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.polynomial import chebyshev

from astro_plr.core.arrays import Array

# By the number of parameters. More nodes allow larger cells, but a cell costs nodes ** parameters true calls.
_NODES_PER_AXIS = {1: 8, 2: 6, 3: 5}
# The first term left out is guessed to be this share of the last one kept...
_SHARE_OF_LAST_TERM = 0.25
# ...or of the one before, since a symmetric function lacks every other term. Larger shares give smaller cells.
_SHARE_OF_TERM_BEFORE = 0.03
# Stands for a size of zero in a division.
_TINY = 1e-300
# Outputs below this share of the largest are not stored. It drops only the far wings of a line.
_NEGLIGIBLE = 1e-30
# An error this large in a logarithm is beyond any tolerance, and its exponential is still finite.
_HUGE_LOG = 100


@dataclass(frozen=True)
class Polynomial:
    """(terms, outputs) coefficients of the products of powers of a cell's coordinates. Other outputs are zero."""

    coefficients: Array
    outputs: slice
    is_logarithm: bool = False
    """Whether the function is the exponential of this polynomial."""


@dataclass(frozen=True)
class Interpolator:
    """Interpolation through a lattice of Chebyshev ``nodes``, with ``order`` of them along each axis.

    An argument called ``values`` has the function's outputs at each node, as (nodes, outputs).
    """

    dimension: int
    order: int
    nodes: Array
    to_chebyshev: Array
    """Turns the values along one axis into the coefficients of Chebyshev polynomials."""
    to_powers: Array
    """Turns them into the coefficients of powers."""

    def fit(self, values: Array) -> Polynomial:
        """The polynomial through the values."""
        magnitude = np.abs(values).max(0)
        used = np.flatnonzero(magnitude > _NEGLIGIBLE * magnitude.max())
        outputs = slice(used[0], used[-1] + 1) if used.size else slice(0, 1)
        return Polynomial(self._coefficients(values[:, outputs]), outputs)

    def fit_logarithm(self, values: Array) -> Polynomial:
        """The polynomial through the logarithm of positive values."""
        return Polynomial(self._coefficients(np.log(values)), slice(0, values.shape[1]), is_logarithm=True)

    def errors(self, values: Array, measure: Callable[[Array], Array], of_logarithm: bool = False) -> Array:
        """For each axis, the relative size by ``measure`` of the first term that the polynomial leaves out."""
        sizes = measure(values)
        if not np.isfinite(sizes).all():
            return np.full(self.dimension, np.inf)

        def size_of(term: Array) -> float:
            rows = term.reshape(-1, values.shape[1])
            if of_logarithm:
                # An error in a logarithm multiplies the value, by a factor that grows exponentially.
                rows = values.max(0) * np.sinh(np.clip(rows, -_HUGE_LOG, _HUGE_LOG))
            return float(measure(rows).max())

        interpolated = np.log(values) if of_logarithm else values
        errors = np.empty(self.dimension)
        for axis in range(self.dimension):
            last_two_terms = self._along(axis, self.to_chebyshev[-2:], interpolated)
            term_before = size_of(last_two_terms[:, 0])
            last_term = size_of(last_two_terms[:, 1])
            errors[axis] = max(_SHARE_OF_LAST_TERM * last_term, _SHARE_OF_TERM_BEFORE * term_before)
        # Relative to the smallest size, since a fit can scale up the faintest wing of a line.
        return errors / max(sizes.min(), _TINY * max(sizes.max(), 1))

    def basis(self, offsets: Array, radius: Array, derivatives: bool) -> Array:
        """What multiplies a polynomial's coefficients at ``offsets`` from the centres of cells of some ``radius``.

        It is (points, rows, terms), with a row for the value and, if wanted, one for each derivative.
        """
        coordinates = offsets / radius
        n_rows = 1 + self.dimension if derivatives else 1

        def factors(axis: int) -> Array:
            powers = np.vander(coordinates[:, axis], self.order, increasing=True)
            rows = np.repeat(powers[:, None], n_rows, axis=1)
            if derivatives:
                rows[:, 1 + axis, 0] = 0
                rows[:, 1 + axis, 1:] = powers[:, :-1] * (np.arange(1, self.order) / radius[:, axis, None])
            return rows

        basis = factors(0)
        for axis in range(1, self.dimension):
            basis = (basis[..., None] * factors(axis)[:, :, None]).reshape(len(offsets), n_rows, -1)
        return basis

    def _coefficients(self, values: Array) -> Array:
        """(terms, outputs): those of the powers of the cell's coordinates."""
        coefficients = values
        for axis in range(self.dimension):
            coefficients = self._along(axis, self.to_powers, coefficients)
        return coefficients.reshape(len(values), -1)

    def _along(self, axis: int, matrix: Array, values: Array) -> Array:
        """``matrix`` applied along one axis of the lattice, as (earlier axes, its rows, later axes and outputs)."""
        return matrix @ values.reshape(self.order**axis, self.order, -1)


def interpolator(dimension: int) -> Interpolator:
    """The `Interpolator` for a function of one, two or three parameters."""
    order = _NODES_PER_AXIS[dimension]
    nodes = chebyshev.chebpts1(order)
    return Interpolator(
        dimension=dimension,
        order=order,
        nodes=np.array(list(product(nodes, repeat=dimension))),
        to_chebyshev=np.linalg.inv(chebyshev.chebvander(nodes, order - 1)),
        to_powers=np.linalg.inv(np.vander(nodes, increasing=True)),
    )

"""Array types, and slicing that bounds memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

_CHUNK_ELEMENTS = 2**21


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Split ``rows`` rows of ``width`` numbers into slices of about 16 MB."""
    size = max(1, _CHUNK_ELEMENTS // max(width, 1))
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def row_dot(left: Array, right: Array) -> Array:
    """The dot product along the last axis."""
    return np.einsum("...i,...i->...", left, right)


def row_norm(rows: Array) -> Array:
    """The Euclidean norm along the last axis."""
    return np.sqrt(row_dot(rows, rows))

"""A compact shape that only slides across the pixels: one small table, stamped wherever it is wanted."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from ..core.arrays import Array, Indices, row_norm
from .pixels import Shift
from .shapes import Shape, gathered

_NEGLIGIBLE = 1e-6


class Stamp:
    """``positions`` are the columns of a point that move the shape. The table spans one pixel about the anchor."""

    def __init__(self, table: Shape, shift: Shift, positions: list[int], support: Indices) -> None:
        self._table, self._shift, self._positions = table, shift, positions
        pixels = shift.pixels
        self._size = len(pixels.index[0])
        self._offsets = np.column_stack(pixels.index)[support] - shift.anchor
        self._margin = np.abs(self._offsets).max(0) + 1
        self._columns = np.full(2 * self._margin + 1, len(support))
        self._columns[tuple((self._offsets + self._margin).T)] = np.arange(len(support))

    def _stamps(self, points: Array, derivatives: bool) -> tuple[Indices, Array]:
        """The pixel nearest to each point, and the shape about it."""
        pixels = self._shift.pixels
        places = np.rint((points[:, self._positions] - pixels.origin) / pixels.steps).astype(np.intp)
        local = points.copy()
        local[:, self._positions] -= (places - self._shift.anchor) * pixels.steps
        return places, self._table(local, derivatives)

    def __call__(self, points: Array, derivatives: bool) -> Array:
        places, values = self._stamps(points, derivatives)
        out = np.zeros((*values.shape[:2], self._size + 1))
        np.put_along_axis(out, self._shift.pixels.bins_at(places, self._offsets)[:, None], values, axis=2)
        return out[..., :-1]

    def on_bins(self, points: Array, derivatives: bool, bins: Indices) -> Array:
        places, values = self._stamps(points, derivatives)
        offsets = tuple(
            np.clip(own.take(bins, mode="clip") - place[:, None] + margin, 0, 2 * margin)
            for own, place, margin in zip(self._shift.pixels.index, places.T, self._margin, strict=True)
        )
        return gathered(values, np.where(bins < self._size, self._columns[offsets], -1))


def stamp_if_exact(
    exact: Shape,
    shift: Shift,
    positions: list[int],
    edges: Sequence[Array],
    tabulate: Callable[[Shape, Sequence[Array], int], Shape],
    tolerance: float,
) -> Stamp | None:
    """None unless stamping reproduces the true shape in the corners of the ranges and at points in between."""
    limits = np.array([[own[0], own[-1]] for own in edges])
    anchor, steps = shift.pixels.coordinates(shift.anchor), shift.pixels.steps
    home = limits.copy()
    home[positions] = anchor[:, None] + 0.5001 * steps[:, None] * [-1, 1]
    values = np.abs(exact(np.array(list(product(*home))), False)[:, 0])
    support = np.flatnonzero((values > _NEGLIGIBLE * values.max(1, keepdims=True)).any(0))
    if not 0 < len(support) < values.shape[1] / 4:
        return None
    cells = [home[column] if column in positions else own for column, own in enumerate(edges)]
    table = tabulate(
        lambda points, derivatives: exact(points, derivatives)[..., support], cells, len(support)
    )
    stamp = Stamp(table, shift, positions, support)
    between = np.random.default_rng(0).uniform(limits[:, 0], limits[:, 1], (12, len(edges)))
    points = np.concatenate([list(product(*limits)), between])
    true = exact(points, False)[:, 0]
    errors = row_norm(stamp(points, False)[:, 0] - true)
    return (
        stamp
        if (errors <= 5 * tolerance * np.maximum(row_norm(true), 0.01 * row_norm(values).min())).all()
        else None
    )

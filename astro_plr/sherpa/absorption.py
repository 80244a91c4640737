"""XSPEC's absorbers as exp(-column × cross-section), where the model itself bears that out.

A model such as ``phabs`` works out its cross-sections afresh at every call, which takes longer than all the rest of a
fit. They do not depend on the column, so they can be measured once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from astro_plr.core.arrays import Array

# The model is called at columns this factor apart, from the upper limit down to where it is transparent. So each
# cell has an optical depth above 1 in some call, and is not yet black.
_COLUMN_STEP = 16
# These span a factor of 1e18, which is more than any model's limits do.
_MOST_CALLS = 16
# Single precision holds no smaller transmission to all its digits.
_BLACK = 1e-30
# The relative error allowed in an optical depth: a few times the rounding of single precision.
_ROUNDING = 1e-6
# One call would always agree with the cross-sections that were taken from it.
_FEWEST_CALLS = 3


@dataclass(frozen=True, eq=False)
class ExponentialIfExact:
    """Gives the ``transmission`` at a column: by the exponential if that holds up to the largest, or else by a call."""

    transmission: Callable[[Array], Array]
    largest_column: float

    def __call__(self, values: Array) -> Array:
        (column,) = values
        if not 0 <= column <= self.largest_column or self._cross_sections is None:
            return self.transmission(values)
        return np.exp(-column * self._cross_sections)

    @cached_property
    def _cross_sections(self) -> Array | None:
        """The optical depth of each cell for a unit column, or None if the model follows no such law."""
        try:
            columns, depths = self._measured_depths()
        except Exception:
            # The model may refuse a column that no fit would reach. If one does, it fails then, with a message.
            return None
        if len(columns) < _FEWEST_CALLS:
            return None
        is_black = depths > -np.log(_BLACK)
        # The largest column at which a cell is not black gives the most digits.
        best = is_black.argmin(axis=0)
        cross_sections = depths[best, np.arange(len(best))] / columns[best]
        expected = np.outer(columns, cross_sections)
        with np.errstate(invalid="ignore"):
            agrees = np.abs(depths - expected) <= _ROUNDING * (1 + expected)
        agrees |= is_black & (expected > -np.log(_BLACK))
        return cross_sections if agrees.all() and np.isfinite(cross_sections).all() else None

    def _measured_depths(self) -> tuple[Array, Array]:
        """Falling columns, and the (column, cell) optical depths. Both are empty if a column of 0 absorbs."""
        if (self.transmission(np.zeros(1)) != 1).any():
            return np.empty(0), np.empty(0)
        columns = self.largest_column / float(_COLUMN_STEP) ** np.arange(_MOST_CALLS)
        depths = []
        for column in columns:
            with np.errstate(divide="ignore", invalid="ignore"):
                depths.append(-np.log(np.asarray(self.transmission(np.array([column])), float)))
            if len(depths) >= _FEWEST_CALLS and not depths[-1].max() > 1:
                break
        return columns[: len(depths)], np.array(depths)

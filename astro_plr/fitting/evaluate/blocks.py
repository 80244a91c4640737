"""Which parameters act on which bins. In a joint fit most act on one data set, so most derivatives are zero."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from astro_plr.core.arrays import Array, Indices

EMPTY = -1
"""In place of the column of a slot that its block does not use."""
# The derivatives by some tens of parameters then take a few hundred kilobytes.
_BINS_IN_CACHE = 1024


@dataclass(frozen=True)
class Blocks:
    """Stretches of bins, from one of the ``edges`` to the next, with the parameters that act on each.

    A *packed* Jacobian is (fits, slots, bins). In each block, a slot holds the derivative by one of its parameters.
    """

    edges: Indices
    columns: Indices
    """(blocks, slots): the parameter in each slot."""
    n_parameters: int

    @classmethod
    def whole(cls, n_parameters: int, n_bins: int) -> "Blocks":
        """One block with every parameter, whose packed Jacobian is the plain one."""
        return cls(np.array([0, n_bins]), np.arange(n_parameters)[None], n_parameters)

    @classmethod
    def of(cls, uses: Sequence[tuple[slice, Sequence[int]]], n_parameters: int, n_bins: int) -> "Blocks":
        """The blocks of a model whose parts each act on some bins through some parameters."""
        starts = {0} | {bins.start for bins, _ in uses}
        edges = sorted(
            start for start in starts if not any(bins.start < start < bins.stop for bins, _ in uses)
        )
        used: list[set[int]] = [set() for _ in edges]
        for bins, columns in uses:
            used[np.searchsorted(edges, bins.start, "right") - 1].update(columns)
        n_slots = max(map(len, used))
        if n_slots == n_parameters or len(edges) == 1:
            return cls.whole(n_parameters, n_bins)
        slots = [sorted(columns) + [EMPTY] * (n_slots - len(columns)) for columns in used]
        return cls(np.array([*edges, n_bins]), np.array(slots, np.intp), n_parameters)

    @property
    def n_slots(self) -> int:
        return self.columns.shape[1]

    @cached_property
    def in_pieces(self) -> "Blocks":
        """The same, with long blocks cut into pieces whose derivatives stay in the processor's cache."""
        starts = np.union1d(self.edges[:-1], np.arange(0, self.edges[-1], _BINS_IN_CACHE))
        owners = np.searchsorted(self.edges[1:-1], starts, "right")
        return Blocks(np.append(starts, self.edges[-1]), self.columns[owners], self.n_parameters)

    def slots_at(self, first_bin: int) -> dict[int, int]:
        """The slot of each parameter of the block that holds this bin."""
        columns = self.columns[np.searchsorted(self.edges, first_bin, "right") - 1]
        return {column: slot for slot, column in enumerate(columns.tolist())}

    def unpacked(self, packed: Array) -> Array:
        """The (fits, parameters, bins) Jacobian, with the parameters outermost in memory."""
        if len(self.columns) == 1:
            return packed
        plain = np.zeros((self.n_parameters, len(packed), packed.shape[2])).transpose(1, 0, 2)
        for start, stop, columns in zip(self.edges[:-1], self.edges[1:], self.columns, strict=True):
            is_used = columns != EMPTY
            plain[:, columns[is_used], start:stop] = packed[:, is_used, start:stop]
        return plain

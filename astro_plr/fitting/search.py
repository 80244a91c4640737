"""The global fit of the alternative: scan each feature, then polish its promising peaks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, Indices
from .optimiser import Fits, Optimiser
from .scan import Peaks, Scan, signed_root
from .structure import switched_off

MOST_PEAKS = 12
_REACH_IN_GRID_STEPS = 2.0


@dataclass
class Progress:
    """A batch's best fits so far, with how far each parameter may step: 0 for one that is held."""

    fits: Fits
    reach: Array

    def improve(self, rival: "Progress", rows: Indices) -> None:
        better = rival.fits.value < self.fits.value[rows]
        self.reach[rows[better]] = rival.reach[better]
        self.fits.improve(rival.fits, rows)


@dataclass(frozen=True)
class Search:
    """A peak is polished when its estimated height, in sigma, is within ``margin`` of the best so far."""

    optimiser: Optimiser
    scans: Sequence[Scan]
    margin: float

    def run(self, data: Array, base: Progress, mean: Array) -> tuple[Progress, float]:
        """Add the features to the fits in ``base``, which predict ``mean``.

        Also returns the smallest margin that would have found the same peaks.
        """
        progress, needed = base, 0.0
        for index, scan in enumerate(self.scans):
            if index:
                mean = self.optimiser.model.predict(progress.fits.theta)
            progress, margin = self._place(scan, data, progress, mean)
            needed = max(needed, margin)
        if len(self.scans) > 1:
            for scan in self.scans:
                if scan.feature.searched:
                    self._replace(scan, data, progress)
        return progress, needed

    def _replace(self, scan: Scan, data: Array, progress: Progress) -> None:
        """Look for a feature again, now that the others have been found."""
        feature, reach = scan.feature, progress.reach.copy()
        reach[:, [*feature.searched, *(switch.column for switch in feature.switches)]] = 0
        without = self.optimiser.minimise(data, switched_off(progress.fits.theta, feature.switches), reach)
        again, _ = self._place(
            scan, data, Progress(without, reach), self.optimiser.model.predict(without.theta)
        )
        progress.improve(again, np.arange(len(data)))

    def _place(self, scan: Scan, data: Array, base: Progress, mean: Array) -> tuple[Progress, float]:
        limits = self.optimiser.model.parameters
        switches = scan.feature.switches
        best = Progress(base.fits.copy(), base.reach.copy())
        optional = bool(switches) and all(
            limits[s.column].lower <= s.off <= limits[s.column].upper for s in switches
        )
        if not optional:
            # The alternative cannot give up this feature, so the fit without it is no candidate.
            best.fits.value[:], best.fits.converged[:] = np.inf, False
        peaks = scan.peaks(data, mean, MOST_PEAKS)
        rank = peaks.rank
        winning_estimate = np.full(len(data), np.inf)
        for stage in (rank == 0, rank > 0):
            height = signed_root(base.fits.value - best.fits.value)
            chosen = peaks[np.flatnonzero(stage & (peaks.height + self.margin > height[peaks.owner]))]
            if not len(chosen.owner):
                continue
            start, reach = self._starts(scan, chosen, data, base)
            rivals = self.optimiser.minimise(data, start, reach, chosen.owner, best.fits.value)
            if optional:
                # A fit that ends with the feature off has only refitted the rest. T must be exactly 0 then.
                rivals.value[(rivals.theta == switched_off(rivals.theta, switches)).all(1)] = np.inf
            before = best.fits.value.copy()
            best.fits.improve(rivals, chosen.owner)
            won = rivals.value == best.fits.value[chosen.owner]
            best.reach[chosen.owner[won]] = reach[won]
            # The peaks are strongest first, so the first that ties with the winner would have done.
            tied = np.flatnonzero(
                (rivals.value < best.fits.value[chosen.owner] + 0.02)
                & (rivals.value < before[chosen.owner] - 0.02)
            )
            winning_estimate[chosen.owner[tied[::-1]]] = chosen.height[tied[::-1]]
        with np.errstate(invalid="ignore"):
            shortfall = signed_root(base.fits.value - best.fits.value) - winning_estimate
        return best, float(shortfall[np.isfinite(shortfall)].max(initial=0))

    def _starts(self, scan: Scan, peaks: Peaks, data: Array, base: Progress) -> tuple[Array, Array]:
        model, feature = self.optimiser.model, scan.feature
        start, reach = base.fits.theta[peaks.owner], base.reach[peaks.owner]
        start[:, feature.searched] = scan.grid.points[peaks.point]
        spacing = _REACH_IN_GRID_STEPS * scan.grid.spacing[peaks.point]
        spacing[:, scan.grid.stepped] = 0
        spacing[:, np.isinf(model.lengths[list(feature.searched)]) & (not feature.switches)] = np.inf
        reach[:, feature.searched] = spacing
        if feature.switches:
            columns = [switch.column for switch in feature.switches]
            off = np.array([switch.off for switch in feature.switches])
            start[:, columns] = np.clip(
                off + peaks.steps, model.parameters.lower[columns], model.parameters.upper[columns]
            )
            # A feature that saturates must not leap to where it has no slope left.
            reach[:, columns] = np.where(
                np.isinf(model.lengths[columns]), np.inf, 3 * np.abs(peaks.steps) + model.lengths[columns]
            )
            if scan.can_lower_counts:
                self._keep_counts_positive(start, columns, off, data, peaks.owner)
        return start, reach

    def _keep_counts_positive(
        self, start: Array, columns: list[int], off: Array, data: Array, owner: Indices
    ) -> None:
        rows = np.arange(len(start))
        for _ in range(6):
            mean = self.optimiser.model.predict(start[rows])
            rows = rows[self.optimiser.statistic.headroom(data[owner[rows]], mean).min(1) < -1e-3]
            if not rows.size:
                break
            cells = np.ix_(rows, columns)
            start[cells] = off + 0.6 * (start[cells] - off)

"""A whole search: the sources in a sequence, and the calibrated noise that is left without them."""

import numpy as np

from ..core.arrays import Array
from ..core.intensities import MeasuredIntensities
from ..inference.options import Options
from ..inference.peaks import Peaks
from .errors import calibrated_covariance
from .field import Field
from .fit import Fit, fit_source
from .lobes import could_leave
from .rings import Rings
from .sequence import ImageSequence, Source
from .sweep import Found, Sweep

_OPPOSITE_ALPHA, _CLEARLY_BETTER = 0.001, 1.1
# The width of a source in the map, in FWHM.
_BEAM = 0.8


class Search:
    """Afterwards ``field`` has all that was ``found`` subtracted, and ``rings`` and ``peaks`` are of the rest.

    ``opposite`` is the separation and sigma of a source that shows when the angles change sign, if one does.
    """

    def __init__(self, sequence: ImageSequence, spectra: Array, alpha: float, options: Options) -> None:
        self.sequence, self.spectra, self.field = sequence, spectra, Field(sequence, options)
        sweep = Sweep(self.field, spectra, alpha)
        starts = sweep.starts()
        mirror = Sweep(self.field.reversed(), spectra, alpha, sweep.scores)
        self.opposite = self._remove_opposite(mirror, starts)
        if self.opposite is not None:
            sweep = Sweep(self.field, spectra, alpha, mirror.scores)
            starts = sweep.starts()
        del mirror
        sweep.run(starts)
        self.found, self._scores = sweep.found, sweep.scores
        self.rings = Rings(sequence, sweep.slopes, sweep.rings.scatter, robust=False)
        self._residual = self.rings.significance(sweep.slopes)
        self.peaks = Peaks(self._residual)

    def _remove_opposite(self, mirror: Sweep, rivals: list[Source]) -> tuple[float, float] | None:
        """Subtract what fits better with angles of the opposite sign, so that its smear is not taken for others."""
        if not (starts := mirror.starts(most_tried=0)):
            return None
        fit = fit_source(mirror.field, starts[0], self.spectra, True)
        if not mirror.peaks.pvalue(sigma := mirror.sigma(fit)) < _OPPOSITE_ALPHA or any(
            fit.gain < _CLEARLY_BETTER * fit_source(self.field, own, self.spectra, True).gain
            for own in rivals[:1]
        ):
            return None
        mirror.run([fit.source, *starts[1:]])
        return abs(fit.source.point - complex(*self.sequence.center)), sigma

    def sources(self) -> list[tuple[float, Found]]:
        """All but side lobes, highest first, with the local sigma from each one's likelihood ratio."""
        rated = [
            (self.rings.significance_at(own.located.slopes(self.spectra), own.source.point), own)
            for own in self.found
            if not any(
                could_leave(self.sequence, other.source, own.located.source)
                for other in self.found
                if other is not own
            )
        ]
        return sorted((own for own in rated if own[0] > 0), key=lambda own: -own[0])

    def restored(self) -> Array:
        """The residual map, with each source put back as a Gaussian of its height, as CLEAN does."""
        significance, (y, x) = self._residual.copy(), np.indices(self.sequence.shape)
        for sigma, found in self.sources()[::-1]:
            distance = np.abs(x + 1j * y - found.source.point)
            beam = 0.5 ** (4 * (distance**2 - distance.min() ** 2) / (_BEAM * self.sequence.resolution) ** 2)
            significance += beam * (sigma - significance)
        return significance

    def covariance(self, fit: Fit) -> Array:
        return calibrated_covariance(self.sequence, fit, self._scores, self.rings)

    def measurement(self, fit: Fit) -> MeasuredIntensities:
        """The fluxes, in the cube's units, of a fit in which they were all free."""
        count, unit = len(fit.spectra), self.field.pixels.unit
        covariance = fit.spectra.T @ self.covariance(fit)[:count, :count] @ fit.spectra
        return MeasuredIntensities(
            unit * fit.source.flux[None], unit**2 * covariance, self.rings.dof_at(fit.source.point)
        )

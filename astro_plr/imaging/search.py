"""Finding sources: fit the highest peak, subtract it, and look again until only noise is left."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from photutils.detection import find_peaks
from photutils.utils import NoDetectionsWarning

from ..core.arrays import Array
from ..core.errors import InputError
from ..inference.options import Options
from ..inference.peaks import Peaks
from .field import Field
from .fit import Fit, fit_source
from .rings import Rings
from .sequence import ImageSequence, Source

_MOST_ROUNDS, _MOST_SOURCES = 16, 100
# Peaks with a full-field p-value below this are subtracted before the noise is measured.
_TENTATIVE = 0.1
# The share of a bright source's pattern that an imperfect PSF may leave behind.
_MISMATCH = 0.2
_SELF_SUBTRACTION = 0.3
_UNRELATED = 0.01
# The gain, for each channel, above which a source's own spectrum locates it better than a smooth one.
_STRONG = 30.0
# The map understates a source, most of all near the star, so a few lower peaks are fitted too.
_WORTH_A_FIT, _MOST_TRIED = 3.0, 3
_OPPOSITE_ALPHA, _CLEARLY_BETTER = 0.003, 1.1
_BEAM = 0.8


class _Map(NamedTuple):
    slopes: Array
    rings: Rings
    sigma: Array


@dataclass
class Found:
    """The fits that gave the position and the fluxes."""

    located: Fit
    measured: Fit

    @property
    def source(self) -> Source:
        return self.measured.source


class Search:
    """Afterwards ``field`` has all that was ``found`` subtracted, and ``scores`` and ``rings`` are of the rest.

    ``opposite`` is the separation and sigma of a source that shows when the angles change sign, if one does.
    """

    def __init__(self, sequence: ImageSequence, spectra: Array, alpha: float, options: Options) -> None:
        self.sequence, self.spectra, self._alpha = sequence, spectra, alpha
        self.field = Field(sequence, options)
        self.opposite: tuple[float, float] | None = None
        self._look()
        self._tried: list[complex] = []
        starts = self._starts([])
        if self._removed_opposite(starts):
            starts = self._starts([])
        self.found = self._subtract_sources(starts)
        self.rings = Rings(sequence, self._rough.slopes, self._rough.rings.scatter, robust=False)
        self.residual = self.rings.significance(self._rough.slopes)
        self.peaks = Peaks(self.residual)

    def _look(self) -> None:
        self.scores = self.field.scores()
        self._combined = self.scores if self.sequence.channels == 1 else self.scores.combined(self.spectra)
        self._rough = self._rough_map(self.field.sequence)

    def _rough_map(self, sequence: ImageSequence) -> _Map:
        slopes, scatter = self._combined.maps(sequence)
        rings = Rings(sequence, slopes, scatter, robust=True)
        if np.isnan(rings.dof).all():
            raise InputError("Too little of the frame has data to measure the noise anywhere.")
        return _Map(slopes, rings, rings.significance(slopes))

    def _removed_opposite(self, starts: list[Source]) -> bool:
        """Subtract what fits better with angles of the opposite sign, so that its smear is not taken for others."""
        field, rough, tried, opposite = self.field, self._rough, self._tried, self.sequence.reversed()
        mirrored = self._rough_map(opposite)
        field.sequence, self._rough, self._tried = opposite, mirrored, []
        if others := self._starts([], most_tried=0):
            fit = fit_source(field, others[0], self.spectra, True)
            sigma = mirrored.rings.significance_at(fit.slopes(self.spectra), fit.source.point)
            field.sequence = self.sequence
            if Peaks(mirrored.sigma).pvalue(sigma) < _OPPOSITE_ALPHA and all(
                fit.gain > _CLEARLY_BETTER * fit_source(field, own, self.spectra, True).gain
                for own in starts[:1]
            ):
                self.opposite, field.sequence = (
                    (abs(fit.source.point - complex(*opposite.center)), sigma),
                    opposite,
                )
                self._subtract_sources(others)
                rough, tried = self._rough_map(self.sequence), []
        field.sequence, self._rough, self._tried = self.sequence, rough, tried
        return self.opposite is not None

    def _subtract_sources(self, starts: list[Source]) -> list[Found]:
        found: list[Found] = []
        for _ in range(_MOST_ROUNDS):
            if not starts:
                break
            found += [Found(*self._fit(start)) for start in starts]
            self._refit(found)
            self._look()
            starts = self._starts(found)[: _MOST_SOURCES - len(found)]
        return found

    def _starts(self, found: list[Found], most_tried: int = _MOST_TRIED) -> list[Source]:
        """The next sources to fit, none of which could be caused by another."""
        rough, nothing = self._rough, np.zeros(self.sequence.channels)
        glare = self.field.glare([own.source for own in found])
        for point, _ in _peaks(glare + 0 * rough.sigma, 0)[:1]:
            if self._is_new(point):
                self._tried.append(point)
                return [Source(point.real, point.imag, nothing)]
        threshold = Peaks(rough.sigma).threshold(min(max(_TENTATIVE, 3 * self._alpha), (1 + self._alpha) / 2))
        starts: list[Source] = []
        for point, sigma in _peaks(rough.sigma, min(threshold, _WORTH_A_FIT))[: 10 * _MOST_SOURCES]:
            if not self._is_new(point) or any(
                self._pattern(own.point, point) >= _UNRELATED for own in starts
            ):
                continue
            start = Source(point.real, point.imag, nothing)
            if sigma < threshold:
                # A source that is still in the data raises the noise, so lower peaks wait for the last round.
                if starts or (most_tried := most_tried - 1) < 0:
                    break
                fit = fit_source(self.field, start, self.spectra, False)
                start, sigma = fit.source, rough.rings.significance_at(fit.slopes(self.spectra), point)
            self._tried.append(point)
            if sigma >= threshold:
                starts.append(start)
        return starts

    def _is_new(self, point: complex) -> bool:
        return all(abs(point - own) >= self.sequence.resolution / 2 for own in self._tried)

    def _fit(self, start: Source, refit: bool = False) -> tuple[Fit, Fit]:
        """Fit a source and subtract it."""
        field, removed, each = self.field, [start] * refit, np.eye(self.sequence.channels)
        located = measured = fit_source(field, start, self.spectra, True, removed)
        if len(self.spectra) < len(each):
            strong = located.gain > _STRONG * len(each)
            measured = fit_source(field, located.source, each, strong, removed)
            located = measured if strong else located
        if refit:
            field.subtract(start._replace(flux=-start.flux))
        field.subtract(measured.source)
        field.whiten()
        return located, measured

    def _refit(self, found: list[Found]) -> None:
        """A fit is disturbed by neighbours that were still in the data, and by its own share in the whitening."""
        unsettled = [
            own
            for own in found
            if self.sequence.channels > 1
            or any(
                other is not own and self._pattern(other.source.point, own.source.point) >= _UNRELATED
                for other in found
            )
        ]
        for _ in range(5):
            for own in list(unsettled):
                before = own.located.source
                own.located, own.measured = self._fit(own.source, refit=True)
                after = own.located.source
                shift = abs(after.point - before.point) / self.sequence.resolution
                change = np.abs(after.flux - before.flux).sum() / np.abs(after.flux).sum()
                if (change**2 + 4 * shift**2) * own.located.gain < 4:
                    unsettled = [other for other in unsettled if other is not own]

    def _pattern(self, source: complex, point: complex) -> float:
        """The most that a source can put into the map at another point, as a share of its own peak."""
        sequence, envelope = self.sequence, self.sequence.profile.envelope
        here, there = (own - complex(*sequence.center) for own in (source, point))
        # What the speckle model takes from a source is spread along its track, and in radius between channels.
        stretch, turn = sequence.magnifications.max(), np.radians(sequence.rotation)
        angle = np.clip(np.angle(there * np.conj(here)), -turn, turn) + np.angle(here)
        ghost = np.clip(abs(there), abs(here) / stretch, abs(here) * stretch) * np.exp(1j * angle)
        direct, spread = (
            envelope(max(abs(there - own) - sequence.resolution / 2, 0)) for own in (here, ghost)
        )
        return max(direct, _SELF_SUBTRACTION * spread)

    def _is_side_lobe(self, found: Found) -> bool:
        """Whether the source is faint enough to be what is left of a brighter one."""
        source = found.located.source
        limits = [
            _MISMATCH * self._pattern(other.source.point, source.point) * other.source.flux.sum()
            for other in self.found
            if other is not found
        ]
        return source.flux.sum() <= max(limits, default=0)

    def sources(self) -> list[tuple[float, Found]]:
        """Each source's local sigma, from its likelihood ratio and the noise that is left. Highest first."""
        rated = [
            (self.rings.significance_at(own.located.slopes(self.spectra), own.source.point), own)
            for own in self.found
            if not self._is_side_lobe(own)
        ]
        return sorted((own for own in rated if own[0] > 0), key=lambda own: -own[0])

    def restored(self) -> Array:
        """The residual map, with each source put back as a Gaussian of its height, as CLEAN does."""
        significance, (y, x) = self.residual.copy(), np.indices(self.sequence.shape)
        for sigma, found in self.sources()[::-1]:
            distance = np.abs(x + 1j * y - found.source.point)
            beam = 0.5 ** (4 * (distance**2 - distance.min() ** 2) / (_BEAM * self.sequence.resolution) ** 2)
            significance += beam * (sigma - significance)
        return significance


def _peaks(image: Array, least: float) -> list[tuple[complex, float]]:
    """Positions as x + iy and heights, highest first."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NoDetectionsWarning)
        table = find_peaks(np.nan_to_num(image), least)
    peaks = [] if table is None else zip(table["x_peak"], table["y_peak"], table["peak_value"], strict=True)
    return sorted(((complex(x, y), float(height)) for x, y, height in peaks), key=lambda own: -own[1])

"""Finding sources: fit the highest peaks, subtract them, and look again until only noise is left."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from astro_plr.core.arrays import Array, Mask
from astro_plr.imaging.calibration.maps import CalibratedMap, calibrate_map
from astro_plr.imaging.calibration.tails import Tail
from astro_plr.imaging.data.camera import Source
from astro_plr.imaging.data.poses import count_poses, widening
from astro_plr.imaging.speckles.field import Field
from astro_plr.imaging.speckles.picture import make_canvas
from astro_plr.imaging.speckles.scores import Scores, compute_scores

from .bright import bright_source_image
from .extended import ExtendedLight, WideSignal, fit_extended_light
from .fit import SourceFit, fit_source
from .lobes import disturbs
from .maxima import local_maxima
from .scene import broad_signals
from .sorting import ShapeSorter
from .subtraction import SubtractedSource, fit_and_subtract, refit_all

# These bound the time spent on a crowded field or a disc. Each round makes the map again.
_MAX_ROUNDS = 24
_MAX_SOURCES = 100
_MAX_PEAKS_EXAMINED = 1000
_MAX_SCENE_FITS = 3
# In FWHM: the first ring of the PSF, within which most of a strong source's remnants lie.
_REMNANT_REACH = 2.0
# Peaks of the picture above this many sigma, of which at most so many are tried, may be too wide to show in the map.
_MIN_BROAD_SIGMA = 5.0
_MAX_BROAD_FITS = 3
# A point source this many times brighter than every wide signal cannot be part of one.
_BRIGHTER_THAN_SCENE = 5

# Peaks are subtracted down to this full-field p-value, or to this multiple of alpha if that is more. A source that
# falls just short of the threshold must not be left to raise the noise.
_TENTATIVE_PVALUE = 0.1
_TENTATIVE_MULTIPLE = 3
# The map understates a source, so a few peaks below the threshold are fitted too: this many, down to this sigma.
_MAX_MARGINAL_FITS = 3
_MIN_MARGINAL_SIGMA = 2.5
# How far it may understate one, in sigma: these over the number of frames, and over the ring's degrees of freedom, and
# a constant for several channels. Empirical and generous: higher values only cost more fits.
_UNDERSTATEMENT_BY_FRAMES = 12
_UNDERSTATEMENT_BY_DOF = 30
_UNDERSTATEMENT_BY_CHANNELS = 0.3
# A very bright peak below this share of the highest may be one of its diffraction rings, and waits for the next round.
_BRIGHT_RANGE = 0.03


@dataclass(eq=False)
class SourceFinder:
    """A search in progress. ``scores`` and ``map`` are always those of the field less what was subtracted."""

    field: Field
    spectra: Array
    tentative_pvalue: float
    """The full-field p-value below which a peak is subtracted."""
    scores: Scores
    map: CalibratedMap
    first_tail: Tail
    """Of the map before anything was subtracted."""
    subtracted: list[SubtractedSource] = dataclasses.field(default_factory=list)
    tried: list[complex] = dataclasses.field(default_factory=list)
    """The peaks, as x + iy, at which a fit has been started. None is tried twice."""
    wide: list[WideSignal] = dataclasses.field(default_factory=list)
    """The signals that proved wider than the PSF."""
    extended: ExtendedLight | None = None
    """Their light, which has been subtracted."""
    picture: Array | None = None
    """Of the field as it is, on the derotated frame, if it has been made."""
    scene_fits: int = 0
    bright_sources_remain: bool = True
    reached_limit: bool = False
    """Whether the search stopped with peaks still in the map."""

    def subtract_all(self, starts: list[Source], *, test_shapes: bool = True) -> None:
        """Fit and subtract what is at these starts, and then at every peak that the new maps show."""
        for _ in range(_MAX_ROUNDS):
            room = _MAX_SOURCES - len(self.subtracted)
            self.reached_limit |= len(starts) > room
            if test_shapes and not starts:
                starts = self._broad_starts()
            starts = starts[:room]
            if not starts:
                return
            self.subtracted += [fit_and_subtract(self.field, start, self.spectra) for start in starts]
            self.subtracted = refit_all(self.field, self.subtracted, self.spectra)
            self._update_map()
            knots = self._subtract_extended() if test_shapes else []
            starts = knots or self.next_starts()
        self.reached_limit |= bool(starts)

    def next_starts(self, marginal_fits: int = _MAX_MARGINAL_FITS) -> list[Source]:
        """The next sources to fit, highest first, none of which could be caused by another."""
        if self.bright_sources_remain:
            starts = self._bright_starts()
            if starts:
                return starts
            self.bright_sources_remain = False
        return self._starts_in_map(marginal_fits)

    def sigma(self, fit: SourceFit) -> float:
        """The local significance of a fit, against the noise of the present map."""
        return self.map.rings.significance_at(fit.equivalent_scores(self.spectra), fit.source.point)

    @property
    def sorter(self) -> ShapeSorter:
        """The test of shape, against the noise of the present map."""
        threshold = self.map.peaks.threshold(self.tentative_pvalue)
        return ShapeSorter(self.field, self.spectra, self.map.rings, threshold, self.first_tail)

    @property
    def remnants(self) -> Mask:
        """(y, x): the surroundings of the sources that leave remnants."""
        sequence = self.field.sequence
        y, x = np.indices(sequence.shape)
        remnants = np.zeros(sequence.shape, bool)
        for entry in self.subtracted:
            if entry.leaves_remnants:
                remnants |= np.abs(x + 1j * y - entry.source.point) < _REMNANT_REACH * sequence.resolution
        return remnants

    def _update_map(self) -> None:
        """Make the scores and the map again, after the field has changed."""
        self.field.update_whiteners()
        self.picture = None
        self.scores = compute_scores(self.field)
        fitted = self.remnants if self.extended is None else self.remnants | self.extended.fitted
        self.map = _robust_map(self.field, self.scores, self.spectra, fitted)

    def _subtract_extended(self) -> list[Source]:
        """Replace the sources that are not points by extended light. Gives starts at what may be points upon it."""
        before = len(self.subtracted)
        self.subtracted, wide = self.sorter.sort(self.subtracted, [signal.as_point for signal in self.wide])
        self.wide += wide
        unexplained = [signal for signal in wide if not (self.extended and self.extended.absorb(signal))]
        knots = self._fit_scene() if unexplained else []
        if wide or len(self.subtracted) != before:
            self._update_map()
        return [self._start_at(point) for point in knots]

    def _broad_starts(self) -> list[Source]:
        """A start at extended light that the map misses, as it does when the light fills the tiles that it is in."""
        canvas = make_canvas(self.field, whole_sky=False)
        self.picture = canvas.picture()
        sigmas = np.where(np.isnan(self.map.significance), 0, broad_signals(canvas, self.picture))
        new = [point for point, _ in local_maxima(sigmas, _MIN_BROAD_SIGMA) if self._is_new(point, [])]
        for point in new[:_MAX_BROAD_FITS]:
            fit = fit_source(self.field, self._start_at(point), self.spectra, free_position=False)
            if self.sorter.is_wide(fit):
                return [fit.source]
        return []

    def _fit_scene(self) -> list[complex]:
        """Fit the extended light afresh, with the points that may be part of it. Gives the places of its knots."""
        if self.extended is not None:
            self.extended.put_back()
        brightest = max(signal.as_point.flux.sum() for signal in self.wide)
        kept = []
        for entry in self.subtracted:
            if entry.source.flux.sum() > _BRIGHTER_THAN_SCENE * brightest:
                kept.append(entry)
            else:
                self.field.subtract(entry.source.negated())
        self.subtracted = kept
        self.tried = [entry.source.point for entry in kept]
        self.bright_sources_remain = False
        self.scene_fits += 1
        self.extended = fit_extended_light(self.field, self.wide, is_last=self.scene_fits >= _MAX_SCENE_FITS)
        return self.extended.knots

    def _bright_starts(self) -> list[Source]:
        """Starts at the sources that are too bright to show in the score map."""
        image = bright_source_image(self.field, [entry.source for entry in self.subtracted])
        image[np.isnan(self.map.significance)] = 0
        starts: list[Source] = []
        for point, _ in local_maxima(image, _BRIGHT_RANGE * image.max()):
            if self._is_new(point, starts):
                starts.append(self._start_at(point))
        return starts

    def _starts_in_map(self, marginal_fits: int) -> list[Source]:
        """Starts at the map's peaks above the threshold or, if there is none, at a lower one whose fit passes it."""
        threshold = self.map.peaks.threshold(self.tentative_pvalue)
        peaks = local_maxima(self.map.significance, min(threshold, _MIN_MARGINAL_SIGMA))
        starts: list[Source] = []
        for point, sigma in peaks[:_MAX_PEAKS_EXAMINED]:
            if not self._is_new(point, starts):
                continue
            if sigma >= threshold:
                starts.append(self._start_at(point))
            # A source that is still in the data raises the noise, so lower peaks wait for the last round.
            elif not starts and marginal_fits > 0 and sigma + self._understatement(point) >= threshold:
                marginal_fits -= 1
                fit = fit_source(self.field, self._start_at(point), self.spectra, free_position=False)
                if self._passes(fit, threshold):
                    starts.append(fit.source)
        return starts

    def _passes(self, fit: SourceFit, threshold: float) -> bool:
        """Whether a source that is still in the field reaches the threshold, against the noise without it.

        Near the star its own side lobes are much of its ring. That noise takes a new map, which is made only if it
        could change the answer.
        """
        point = fit.source.point
        sigma = self.sigma(fit)
        is_in_doubt = threshold - self._hidden_by_lobes(point) <= sigma < threshold
        if not is_in_doubt:
            return sigma >= threshold
        self.field.subtract(fit.source)
        without = _robust_map(self.field, compute_scores(self.field), self.spectra, self.map.fitted)
        self.field.subtract(fit.source.negated())
        return without.rings.significance_at(fit.equivalent_scores(self.spectra), point) >= threshold

    def _hidden_by_lobes(self, point: complex) -> float:
        """The most, in sigma, that a marginal source at this point loses by raising the noise of its own ring."""
        return _UNDERSTATEMENT_BY_DOF / self.map.rings.dof_at(point)

    def _understatement(self, point: complex) -> float:
        """The most, in sigma, by which a marginal source at this point shows lower in the map than in its fit."""
        sequence = self.field.sequence
        sigma = _UNDERSTATEMENT_BY_FRAMES / (count_poses(sequence) * widening(sequence))
        sigma += self._hidden_by_lobes(point)
        if sequence.channels > 1:
            sigma += _UNDERSTATEMENT_BY_CHANNELS
        return sigma

    def _is_new(self, point: complex, starts: Sequence[Source]) -> bool:
        """Whether a peak is untried, and cannot be caused by extended light or by any of this round's starts."""
        sequence = self.field.sequence
        if any(abs(point - earlier) < sequence.resolution / 2 for earlier in self.tried):
            return False
        if self.extended is not None and self.extended.covers(point):
            return False
        return not any(disturbs(sequence, start, point) for start in starts)

    def _start_at(self, point: complex) -> Source:
        """A source with no flux yet at this peak, which now counts as tried."""
        self.tried.append(point)
        return Source(point.real, point.imag, np.zeros(self.field.sequence.channels))


def make_finder(field: Field, scores: Scores, spectra: Array, alpha: float) -> SourceFinder:
    """A search for sources with any mixture of the spectra, in a field that has these scores."""
    halfway_to_one = (1 + alpha) / 2
    tentative_pvalue = min(max(_TENTATIVE_PVALUE, _TENTATIVE_MULTIPLE * alpha), halfway_to_one)
    nothing_fitted = np.zeros(field.sequence.shape, bool)
    first_map = _robust_map(field, scores, spectra, nothing_fitted)
    first_tail = first_map.rings.tail_of(first_map.scores, field.sequence, nothing_fitted)
    return SourceFinder(field, spectra, tentative_pvalue, scores, first_map, first_tail)


def _robust_map(field: Field, scores: Scores, spectra: Array, fitted: Mask) -> CalibratedMap:
    """The map for these spectra, with a noise that allows for the sources still in it."""
    sequence = field.sequence
    scores = scores.for_spectra(spectra)
    return calibrate_map(sequence, scores.maps(sequence), scores.track_scatter(sequence), fitted, robust=True)

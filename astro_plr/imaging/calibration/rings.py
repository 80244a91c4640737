"""The noise of a score map, measured on the map itself: each pixel is compared with the rest of its ring.

Near the star a ring holds few independent samples, so the ratio follows Student's t (Mawet et al. 2014). There is one
map for each spectrum that is sought, which means one or two.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import fft, ndimage

from astro_plr.core.arrays import Array, Indices, Mask
from astro_plr.imaging.data.poses import count_poses
from astro_plr.imaging.data.sequence import ImageSequence

from .peaks import NOISE_CEILING
from .significance import sigma_of_best_mixture, sigma_of_t
from .tails import Tail, measure_tail
from .trend import radial_trend

# In FWHM: the standard deviation of a ring's Gaussian profile. Empirical: a wider ring has more samples, but mixes
# radii whose noise differs.
RING_WIDTH = 0.7
# Radii are binned so finely that rounding them hardly changes a pixel's weight in a ring.
_BINS_PER_WIDTH = 16
# With fewer independent samples a ring's variance is too uncertain to use, and the map is NaN.
_MIN_DOF = 4.0
# The samples of the noise about one track, before the mean frame is taken: so many for each orientation, within these
# limits. With few orientations the tiles are wider, and many see the same slow speckles. Empirical: set by the
# false-alarm rates of white noise and of simulated speckles, in 1 to 60 frames.
_DOF_PER_POSE = 8
_MIN_TRACK_DOF = 130
_MAX_TRACK_DOF = 240

# A pixel where light was fitted counts this little, and so matters only in a ring that has hardly any other.
_WEIGHT_OF_FITTED = 0.15

# In sigma. The robust estimate clips values here, which changes only 1% of those of pure noise.
_CLIP = 2.5
# The first pass starts from a rough estimate, and the second refines it.
_CLIPPING_PASSES = 2
# For a standard normal variable z: its variance once clipped, and the mean of √|z|.
_CLIPPED_VARIANCE = 0.9776
_MEAN_ROOT = 0.8222

# In FWHM. The map is smoothed by the PSF, so its autocorrelation at longer lags is mostly noise.
_MAX_LAG = 3.0
# Two maps that are the same must still have a covariance that can be inverted.
_MAX_CORRELATION = 0.999
# These avoid 0 / 0 in rings and maps without data.
_MIN_WEIGHT = 1e-9
_MIN_MEAN = 1e-30
_MIN_VARIANCE = 1e-300


@dataclass(frozen=True, eq=False)
class RingNoise:
    """The noise at each pixel of the score maps. Points are x + iy."""

    noise: Array
    """(map, y, x): the standard deviation of the score."""
    correlation: Array | None
    """(y, x): between the two maps, if there are two."""
    dof: Array
    """(y, x): the number of independent samples behind the noise. It is NaN where that cannot be measured."""
    track_scatter: Array
    """(map, y, x): the scatter along each track, which gives the noise its variation around a ring."""
    track_dof: float
    """The number of independent samples behind that scatter."""
    tail: Tail

    def significance(self, scores: Array) -> Array:
        """The map of local sigma. Two score maps are tested for any positive mixture of their spectra."""
        return _sigma(self.tail.as_gaussian(scores / self.noise), self.correlation, self.dof)

    def significance_at(self, scores: Array, point: complex) -> float:
        """The local sigma of one fitted source, which has one score for each map."""
        correlation = None if self.correlation is None else value_at(self.correlation, point)
        ratios = self.tail.as_gaussian(scores / self._noise_at(point))
        return float(_sigma(ratios, correlation, np.array(self.dof_at(point))))

    def dof_at(self, point: complex) -> float:
        """The degrees of freedom of a fitted source, from both its ring and its own track. NaN out of view."""
        return float(1 / (1 / value_at(self.dof, point) + 1 / self.track_dof))

    def covariance_at(self, point: complex) -> Array:
        """The covariance of the maps' scores."""
        noise = self._noise_at(point)
        covariance = np.outer(noise, noise)
        if self.correlation is not None:
            correlation = value_at(self.correlation, point)
            covariance *= np.array([[1, correlation], [correlation, 1]])
        return covariance

    def tail_of(self, scores: Array, sequence: ImageSequence, fitted: Mask) -> Tail:
        """The tail that these scores have beyond that of Student's t, away from what was ``fitted``."""
        sigmas = sigma_of_t(scores / self.noise, self.dof)
        return measure_tail(sigmas[:, ~fitted]).limited_to_speckles(count_poses(sequence))

    def _noise_at(self, point: complex) -> Array:
        """The noise of each map."""
        return np.array([value_at(image, point) for image in self.noise])


@dataclass(frozen=True, eq=False)
class _Rings:
    """Weighted sums over each pixel's ring, without its own surroundings, so a source cannot add to its own noise."""

    width: float
    radius_bins: Indices
    weights: Array
    """How much each pixel counts."""

    def sum(self, image: Array) -> Array:
        """For each pixel, the sum over a Gaussian ring through it less that over a Gaussian spot on it."""
        image = np.where(self.weights > 0, self.weights * image, 0)
        by_radius = np.bincount(self.radius_bins.ravel(), image.ravel())
        ring = ndimage.gaussian_filter1d(by_radius, _BINS_PER_WIDTH, mode="constant")[self.radius_bins]
        spot = ndimage.gaussian_filter(image, self.width, mode="constant")
        # SciPy's kernels sum to 1, and these factors make both peak at 1.
        return np.sqrt(2 * np.pi) * _BINS_PER_WIDTH * ring - 2 * np.pi * self.width**2 * spot

    @cached_property
    def total_weight(self) -> Array:
        """The sum of the weights in each pixel's ring."""
        return np.maximum(self.sum(np.ones(self.weights.shape)), _MIN_WEIGHT)

    def mean(self, maps: Array) -> Array:
        """The mean of each of some positive maps over each pixel's ring."""
        return np.maximum([self.sum(image) / self.total_weight for image in maps], _MIN_MEAN)


def measure_ring_noise(
    sequence: ImageSequence, scores: Array, track_scatter: Array, fitted: Mask, *, robust: bool
) -> RingNoise:
    """The noise of (map, y, x) scores. A ``robust`` estimate is little moved by sources that are still in them.

    ``fitted`` marks where bright or extended light has been subtracted, which leaves more or less than noise.
    """
    radii = sequence.radii()
    width = RING_WIDTH * sequence.resolution
    radius_bins = np.rint(radii / width * _BINS_PER_WIDTH).astype(np.intp)
    usable = np.isfinite(track_scatter[0]) & (radii >= sequence.resolution / 2)
    rings = _Rings(width, radius_bins, usable * np.where(fitted, _WEIGHT_OF_FITTED, 1))

    values: Array = scores / track_scatter
    of_noise = _clipped(values, rings)[0] if robust else values
    trend = np.sqrt(radial_trend(of_noise**2, rings.weights, radii / sequence.resolution))
    values = values / trend
    if robust:
        values, ring_scatter = _clipped(values, rings)
    else:
        ring_scatter = np.sqrt(rings.mean(values**2))

    standardised = np.where(usable & ~fitted, values / ring_scatter, np.nan)
    pixels_per_sample = np.mean([_correlation_area(image, sequence.resolution) for image in standardised])
    # Gaussian weights w are worth (Σw)² / Σw² = √2 Σw pixels.
    dof = np.sqrt(2) * rings.total_weight / pixels_per_sample
    dof[~usable | (dof < _MIN_DOF)] = np.nan

    correlation = None
    if len(values) == 2:
        covariance = rings.sum(values[0] * values[1]) / rings.total_weight
        correlation = np.clip(covariance / ring_scatter.prod(axis=0), -_MAX_CORRELATION, _MAX_CORRELATION)
    noise = np.where(np.isnan(dof), np.nan, ring_scatter * trend * track_scatter)
    gaussian = RingNoise(noise, correlation, dof, track_scatter, _track_dof(sequence), Tail(0.0, 0.0))
    # Sources that are still in the map would pass for a heavy tail, and so hide themselves.
    return gaussian if robust else replace(gaussian, tail=gaussian.tail_of(scores, sequence, fitted))


def _track_dof(sequence: ImageSequence) -> float:
    """The number of independent samples of the noise about one track."""
    poses = count_poses(sequence)
    samples = np.clip(_DOF_PER_POSE * poses, _MIN_TRACK_DOF, _MAX_TRACK_DOF)
    # Each pose and each reference is one view of the speckles, and the mean frame takes one of them: of two rolls,
    # each is then only the negative of the other. Frames that hardly turn are one pose, but still differ.
    views = max(poses + len(sequence.reference_frames), 2)
    return float(samples * (views - 1) / views)


def value_at(image: Array, points: Any) -> Array:
    """The values of the pixels nearest to points x + iy, and NaN for points off the image."""
    height, width = image.shape
    rows = np.rint(np.imag(points)).astype(np.intp)
    columns = np.rint(np.real(points)).astype(np.intp)
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    values = image[np.where(inside, rows, 0), np.where(inside, columns, 0)]
    return np.where(inside, values, np.nan)


def _clipped(values: Array, rings: _Rings) -> tuple[Array, Array]:
    """The maps with their outliers clipped, and each ring's standard deviation. Both are unbiased for noise."""
    # A mean of square roots is a start that even a very bright source hardly moves.
    scatter = (rings.mean(np.sqrt(np.abs(values))) / _MEAN_ROOT) ** 2
    for _ in range(_CLIPPING_PASSES):
        clipped = np.clip(values, -_CLIP * scatter, _CLIP * scatter)
        scatter = np.sqrt(rings.mean(clipped**2) / _CLIPPED_VARIANCE)
    return clipped / np.sqrt(_CLIPPED_VARIANCE), scatter


def _sigma(ratios: Array, correlation: Array | None, dof: Array) -> Array:
    """The local sigma, from the signal-to-noise ratios of one map or of two."""
    if correlation is None:
        return sigma_of_t(ratios[0], dof)
    return sigma_of_best_mixture(ratios[0], ratios[1], correlation, dof)


def _correlation_area(image: Array, fwhm: float) -> float:
    """The number of pixels that count as one sample of the variance: the sum of the squared autocorrelation."""
    max_lag = round(_MAX_LAG * fwhm)
    padded = [size + max_lag for size in image.shape]
    lags = np.arange(-max_lag, max_lag + 1)

    def lagged_products(values: Array | Mask) -> Array:
        return fft.irfft2(np.abs(fft.rfft2(values, padded)) ** 2, padded)[np.ix_(lags, lags)]

    finite = np.isfinite(image)
    noise = np.clip(np.where(finite, image, 0), -NOISE_CEILING, NOISE_CEILING)
    pairs = np.maximum(lagged_products(finite), 1)
    autocovariance = lagged_products(noise) / pairs
    autocorrelation = autocovariance / (autocovariance[max_lag, max_lag] + _MIN_VARIANCE)
    # Chance alone adds area / pairs to each squared term.
    area = (autocorrelation**2).sum() / (1 + (1 / pairs).sum())
    return max(area, 1.0)

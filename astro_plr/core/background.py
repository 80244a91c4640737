"""What a background region says about the true background in each of its bins."""

from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.special import gammaln, xlogy

from .arrays import Array

_PRIOR_SHAPES = 4.0 ** np.arange(-1, 8)
# Bins scatter about the smooth curve only if the data clearly say so. Chance scatter would be copied into both regions.
_SMOOTH_BONUS = 3.0


@dataclass(frozen=True)
class Background:
    """Counts in a background region, with a gamma posterior for each bin's expectation.

    ``alpha`` scales these counts to the source region.
    """

    counts: Array
    alpha: Array
    shape: Array
    rate: Array

    @classmethod
    def estimate(cls, counts: Array, alpha: Array, exposure: Array) -> "Background":
        """Shrink each bin towards its neighbours, by empirical Bayes (Clayton & Kaldor 1987).

        A bin's prior is a gamma distribution centred on a kernel average of the other bins, per unit of
        ``exposure``. The kernel's width and the prior's shape maximise the marginal likelihood. So a sparse
        background is smoothed and keeps its total, and well-measured lines in it are kept.
        """
        widths = 2.0 ** np.arange(np.log2(len(counts)) + 1)
        means = [_average_of_others(counts, exposure, width) for width in widths]
        mean, shape = max(
            ((mean, shape) for mean in means for shape in _PRIOR_SHAPES),
            key=lambda prior: (
                _log_negative_binomial(counts, *prior) + _SMOOTH_BONUS * (prior[1] == _PRIOR_SHAPES[-1])
            ),
        )
        return cls(counts, alpha, counts + shape, 1 + shape / mean)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Expected counts in the background region."""
        return rng.standard_gamma(self.shape, (size, len(self.counts))) / self.rate


def _average_of_others(counts: Array, exposure: Array, width: float) -> Array:
    size = fft.next_fast_len(2 * len(counts), real=True)
    distance = np.minimum(np.arange(size), size - np.arange(size))
    kernel = np.exp(-distance / width) * (distance > 0)
    sums = fft.irfft(fft.rfft([counts, exposure], size) * fft.rfft(kernel), size)[:, : len(counts)]
    nearby_counts, nearby_exposure = np.maximum(sums, 0)
    # A tenth of a count at the overall rate keeps empty stretches above zero.
    overall_rate = max(counts.sum(), 0.5) / exposure.sum()
    return exposure * (nearby_counts + 0.1) / (nearby_exposure + 0.1 / overall_rate)


def _log_negative_binomial(counts: Array, mean: Array, shape: float) -> float:
    terms = gammaln(counts + shape) - gammaln(shape) - shape * np.log1p(mean / shape)
    return float((terms + xlogy(counts, mean / (mean + shape))).sum())

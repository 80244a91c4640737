"""Poisson draws by table look-up, several times as fast as NumPy's and as exact.

A mean is split into tabulated levels and a small remainder, whose draws add up. A level's is found by inversion
from a guide table (Chen & Asau 1974, AIIE Trans. 6, 163); the remainder's is nearly always zero.
"""

import numpy as np
from numba import types
from scipy.special import gammaln, xlogy

from .arrays import IN_CACHE, Array, chunks
from .kernels import GENERATOR, array, kernel

_LEVELS_PER_COUNT, _TOP_LEVEL, _MOST_COUNTS, _GUIDES = 16, 1024, 160, 256
_TABULATED_BELOW = 4 * _TOP_LEVEL / _LEVELS_PER_COUNT
_SPARE_BITS = 11


def _tables() -> tuple[Array, np.ndarray]:
    means, counts = np.arange(_TOP_LEVEL + 1)[:, None] / _LEVELS_PER_COUNT, np.arange(_MOST_COUNTS)
    cumulative = np.exp(xlogy(counts, means) - means - gammaln(counts + 1)).cumsum(1)
    cumulative /= cumulative[:, -1:]
    starts = np.arange(_GUIDES) / _GUIDES
    return cumulative, np.array([np.searchsorted(row, starts, "right") for row in cumulative], np.uint8)


_CUMULATIVE, _GUIDE = _tables()


@kernel(
    array(types.float64, 1),
    array(types.uint64, 1),
    array(types.float64, 2),
    array(types.uint8, 2),
    GENERATOR,
    array(types.float64, 1, readonly=False),
)
def _draw(
    means: Array, bits: np.ndarray, cumulative: Array, guide: np.ndarray, rng: np.random.Generator, out: Array
) -> None:
    for index in range(len(means)):
        mean = float(means[index])
        if not 0 < mean < _TABULATED_BELOW:
            out[index] = -1 if mean > 0 else 0
            continue
        level = int(mean * _LEVELS_PER_COUNT)
        remainder = mean - level / _LEVELS_PER_COUNT
        word = np.int64(bits[index] >> np.uint64(_SPARE_BITS))
        uniform, total = float(word) * 2.0 ** (_SPARE_BITS - 64), 0
        while True:
            row = np.uint64(min(level, _TOP_LEVEL))
            count = np.uint64(guide[row, np.uint64(uniform * _GUIDES)])
            count += np.uint64(uniform >= cumulative[row, count])
            while uniform >= cumulative[row, count]:
                count += np.uint64(1)
            total += int(count)
            level -= _TOP_LEVEL
            if level <= 0:
                break
            uniform = rng.random()
        # A Poisson process has an event in the remainder if its first waiting time is shorter. The spare bits
        # begin the uniform number that gives that time, and its other digits are drawn only if they could matter.
        spare = np.int64(bits[index] & np.uint64(2**_SPARE_BITS - 1))
        if spare < remainder * 2**_SPARE_BITS:
            remainder += np.log1p(-(spare + rng.random()) / 2**_SPARE_BITS)
            while remainder > 0:
                total += 1
                remainder -= rng.standard_exponential()
        out[index] = total


def draw_poisson(means: Array, rng: np.random.Generator) -> Array:
    """Counts, as floats. A mean below zero gives none. ``rng`` must make 64 bits at a time, as the default does."""
    means = np.ascontiguousarray(means, float)
    out = np.empty(means.shape)
    for own in chunks(means.size, 1, IN_CACHE // 2):
        part, counts = means.reshape(-1)[own], out.reshape(-1)[own]
        _draw(part, rng.bit_generator.random_raw(len(part)), _CUMULATIVE, _GUIDE, rng, counts)
        if counts.min() < 0:
            large = np.flatnonzero(counts < 0)
            counts[large] = rng.poisson(part[large])
    return out

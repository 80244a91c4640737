"""Monte Carlo p-values."""

import numpy as np

from ..core.arrays import Array


def tail_probability(values: Array, observed: float) -> tuple[float, float]:
    """The p-value (k + 1) / (n + 1) of Davison & Hinkley (1997), counting ties, and its binomial error."""
    pvalue = (np.count_nonzero(values >= observed) + 1) / (len(values) + 1)
    return float(pvalue), float(np.sqrt(pvalue * (1 - pvalue) / len(values)))

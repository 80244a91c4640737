"""Variances of net counts that are estimated from the counts themselves.

``counts`` is (..., regions, bins), the source region first. ``scales`` is (regions, bins): the factor with
which each region enters the net counts.
"""

import numpy as np

from .arrays import Array


def from_counts(counts: Array, scales: Array) -> Array:
    return (counts * scales**2).sum(-2)


def gehrels(counts: Array, scales: Array) -> Array:
    """The upper error 1 + sqrt(n + 0.75) of Gehrels (1986, ApJ 303, 336)."""
    return from_counts((1 + np.sqrt(counts + 0.75)) ** 2, scales)


def constant(counts: Array, scales: Array) -> Array:
    """Each region's mean counts, in every bin."""
    return from_counts(counts.mean(-1, keepdims=True), scales)


def xspec(counts: Array, scales: Array) -> Array:
    """As `from_counts`. A bin that is empty in every region gets the variance of one count in the largest."""
    backgrounds = len(scales) - 1
    one_count = np.minimum(1, backgrounds**2 / (1 / scales[1:]).sum(0)) ** 2 if backgrounds else 1
    return np.where(counts.any(-2), from_counts(counts, scales), one_count)

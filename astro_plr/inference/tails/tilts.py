"""Exponential tilts: a signal, written as a change in the distribution of the raw values.

A tilt has one number η for each raw value x. It multiplies the mean of a count by exp(η), and shifts the mean of a
Gaussian value by η times its variance. The log of the tilted density over the plain one is then

    Σ (x - mean) η - variance ψ(η),

where the cumulant function ψ(η) is exp(η) - 1 - η for counts and η² / 2 for Gaussian values. That holds at any
mean, so one tilt serves every draw of the continuum and the background.

Several functions take ``bins``: a row of bin numbers for each tilt, or one row for all. Their tilts have the shape
(tilts, regions, those bins).
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from astro_plr.core.arrays import Array, Indices, Mask
from astro_plr.core.noise import NetCounts
from astro_plr.fitting.optimise.steps import shared_quadratic_form

from .raw_values import RawValues

# The factors by which a tilt may multiply expected counts. A trough deeper than the continuum has no logarithm, and
# a line where next to nothing is expected must not overflow.
_LEAST_FACTOR = 0.01
_LARGEST_FACTOR = 1e10
# Balancing may empty a bin further than that: to exp(-30) of its counts, which is as good as none.
_LEAST_BALANCED_TILT = -30

# Balancing only lowers the weights' variance, so it need not be exact. It stops when no parameter of the null is
# pulled by this many sigma, or after this many steps.
_BALANCED_WITHIN_SIGMA = 0.1
_MOST_NEWTON_STEPS = 8
# The mean of counts is exponential in η, so a linear step can be trusted only this far.
_LARGEST_NEWTON_STEP = 2
# Keeps Newton's equations solvable when two of the null's parameters do the same thing.
_RIDGE = 1e-8

# Plain noise often empties a bin that expects fewer counts, so that needs no tilt.
_FEWEST_COUNTS_TO_EMPTY = 2
# An emptied bin is left with half a count, so mostly with 0 or 1, or else with a third of its counts.
_COUNTS_LEFT = 0.5
_DEPLETION = 3
# Even the bin that is hardest to empty is tried this often, relative to the easiest.
_LEAST_ODDS = 1e-3


@dataclass(frozen=True)
class TiltGroup:
    """Tilts that have one share of a mixture between them."""

    tilts: sparse.csr_array
    """A row of η for each tilt, with the regions laid end to end."""
    odds: Array
    """The relative probability of each tilt within the group."""


def cumulant(tilt: Array, is_count: Mask) -> Array:
    """ψ(η) for each raw value."""
    # Gaussian tilts are zeroed inside the exponential, where they could overflow.
    return np.where(is_count, np.expm1(tilt * is_count) - tilt, tilt * tilt / 2)


def mean_shift(tilt: Array, is_count: Mask) -> Array:
    """ψ'(η): how far a tilt moves the mean of each raw value, divided by that value's variance."""
    return np.where(is_count, np.expm1(tilt * is_count), tilt)


def values_in_bins(values: np.ndarray, bins: Indices) -> np.ndarray:
    """A (regions, all bins) array at each row of ``bins``, as (rows, regions, those bins)."""
    return np.moveaxis(values[:, bins], 0, 1)


def tilts_for_signals(raw: RawValues, signals: Array, bins: Indices) -> Array:
    """The tilts that add each row of ``signals`` to the net data, in the way that noise most easily would.

    The regions share a signal by their variances, so an emission line raises the source and lowers the background.
    """
    shift_per_variance = (
        values_in_bins(raw.scales, bins) * (signals * raw.net_inverse_variance[bins])[:, None]
    )
    count_factors = np.clip(1 + shift_per_variance, _LEAST_FACTOR, _LARGEST_FACTOR)
    return np.where(values_in_bins(raw.is_count, bins), np.log(count_factors), shift_per_variance)


def tilt_strengths(raw: RawValues, tilts: Array, bins: Indices) -> Array:
    """Each tilt's strength in sigma: the root of twice its Kullback-Leibler divergence from plain noise."""
    is_count = values_in_bins(raw.is_count, bins)
    shift = mean_shift(tilts, is_count)
    divergence_per_variance = np.where(is_count, tilts * (shift + 1) - shift, tilts * tilts / 2)
    divergence = (divergence_per_variance * values_in_bins(raw.typical_variance, bins)).sum((1, 2))
    return np.sqrt(2 * np.maximum(divergence, 0))


def balanced(raw: RawValues, tilts: Array, jacobian: Array) -> Array:
    """The tilts, which cover every bin, changed as little as possible so that they do not move the null's fit.

    The part of a signal that the continuum absorbs adds nothing to T, but would spread the weights. ``jacobian`` has
    the derivative of the null's prediction by each parameter. Newton's method adds multiples of those to each tilt
    until the expected score of every parameter is zero.
    """
    variance = raw.typical_variance.ravel()
    is_count = raw.flat_is_count
    # For each of the null's parameters, the tilt that moves it by one sigma.
    directions = jacobian[:, None] * (raw.scales * raw.net_inverse_variance)
    directions = directions.reshape(len(jacobian), raw.scales.size)
    directions = directions / np.maximum(np.sqrt(directions**2 @ variance), 1e-300)[:, None]

    scores_and_curvature = shared_quadratic_form(directions)
    ridge = _RIDGE * np.eye(len(directions))

    flat_tilts = tilts.reshape(len(tilts), -1).copy()
    # For Gaussian values the equations are linear, and one step solves them.
    for _ in range(_MOST_NEWTON_STEPS if is_count.any() else 1):
        shift = mean_shift(flat_tilts, is_count)
        tilted_variance = (1 + shift * is_count) * variance
        scores, curvature = scores_and_curvature(shift * variance, tilted_variance)
        if np.abs(scores).max(initial=0) < _BALANCED_WITHIN_SIGMA:
            break
        steps = np.linalg.solve(curvature + ridge, scores[..., None])[..., 0] @ directions
        largest_on_counts = np.abs(steps * (is_count & (variance > 0))).max(1, keepdims=True)
        flat_tilts -= steps / np.maximum(largest_on_counts / _LARGEST_NEWTON_STEP, 1)
    count_tilts = np.clip(flat_tilts, _LEAST_BALANCED_TILT, np.log(_LARGEST_FACTOR))
    return np.where(is_count, count_tilts, flat_tilts).reshape(tilts.shape)


def empty_bin_tilts(raw: RawValues, most_counts: float) -> list[TiltGroup]:
    """Tilts that each nearly empty one bin, for data whose variances are estimated from their own counts.

    Such a bin gets a tiny error and rules the fit, so it can give a large T with no signal at all. There is one group
    for each of two depths, or none if no such bin expects fewer than ``most_counts``.
    """
    has_estimated_variance = np.concatenate(
        [np.full(part.scales.shape[1], isinstance(part, NetCounts)) for part in raw.likelihood.parts]
    )
    # The first region is the source's, and the variance of counts is their expectation.
    source_counts = raw.typical_variance[0]
    can_empty = (source_counts > _FEWEST_COUNTS_TO_EMPTY) & (source_counts < most_counts)
    bins = np.flatnonzero(has_estimated_variance & can_empty)
    if not bins.size:
        return []

    expected = source_counts[bins]
    groups = []
    for left in (np.full(len(bins), _COUNTS_LEFT), expected / _DEPLETION):
        tilt = np.log(left / expected)
        tilts = sparse.csr_array((tilt, (np.arange(len(bins)), bins)), shape=(len(bins), raw.scales.size))
        # Noise does this with a probability of about exp(-divergence). The odds are its root, to spread the tries.
        divergence = left * tilt + expected - left
        odds = np.exp((divergence.min() - divergence) / 2) + _LEAST_ODDS
        groups.append(TiltGroup(tilts, odds))
    return groups

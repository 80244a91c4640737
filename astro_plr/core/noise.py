"""How one data set came about: what is simulated, and what the null posterior is conditioned on.

This is kept apart from the fit statistic. Wstat with a sparse background and chi-square on counts give
biased parameters; they remain valid test statistics, but data simulated from their fits would not
resemble the real data.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from .arrays import Array
from .background import Background
from .errors import InputError
from .statistics import ChiSquare, OnOff, Poisson, log_likelihood

# Files that store rates give counts that are whole only to single precision.
_WHOLE_TOLERANCE = 1e-3


class Noise(Protocol):
    """One data set's measurements, and the process that scatters them about a mean."""

    @property
    def observed(self) -> Array:
        """The measurements, as (fields, bins)."""

    def simulate(self, mean: Array, rng: np.random.Generator) -> Array:
        """One data set for each row of ``mean``."""

    def log_likelihood(self, mean: Array) -> Array:
        """The log-likelihood of the measurements for each row of ``mean``, up to a constant."""

    def variance(self, mean: Array) -> Array:
        """The variance of each bin."""


def check_finite(values: Array, label: str) -> None:
    bad = np.flatnonzero(~np.isfinite(values))
    if bad.size:
        raise InputError(
            f"{label} has NaN or infinite values in {bad.size} of its noticed bins, first in bin "
            f"{bad[0] + 1}. Ignore those bins or replace the values."
        )


def check_counts(values: Array, label: str, remedy: str) -> None:
    """Refuse values that a Poisson process cannot have made."""
    check_finite(values, label)
    fractional = np.abs(values - np.rint(values)) > _WHOLE_TOLERANCE + 1e-6 * np.abs(values)
    for bad, fault in ((values < 0, "negative"), (fractional, "not whole numbers")):
        if bad.any():
            raise InputError(
                f"{label} has values that are {fault} (such as {values[bad][0]:g}), so they are not Poisson "
                f"counts: was a background subtracted, or were they scaled? {remedy}"
            )


@dataclass(frozen=True)
class Counts:
    """Poisson counts in a source region and, optionally, in regions that hold only its background."""

    counts: Array
    backgrounds: Sequence[Background] = ()

    @property
    def observed(self) -> Array:
        return np.array([self.counts, *(background.counts for background in self.backgrounds)])

    def simulate(self, mean: Array, rng: np.random.Generator) -> Array:
        means = np.empty((len(mean), 1 + len(self.backgrounds), mean.shape[1]))
        means[:, 0] = mean
        for field, background in enumerate(self.backgrounds, 1):
            means[:, field] = background.draw(len(mean), rng)
            means[:, 0] += background.alpha * means[:, field]
        return rng.poisson(np.maximum(means, 0, out=means)).astype(float)

    @cached_property
    def _posterior_form(self) -> tuple[Poisson | OnOff, Array]:
        if not self.backgrounds:
            return Poisson(), self.observed[None]
        # The one background region that would give the same mean and variance as the gamma posteriors.
        mean = np.sum([b.alpha * b.shape / b.rate for b in self.backgrounds], axis=0)
        variance = np.sum([b.alpha**2 * b.shape / b.rate**2 for b in self.backgrounds], axis=0)
        return OnOff(variance / mean), np.array([[self.counts, mean**2 / variance]])

    def log_likelihood(self, mean: Array) -> Array:
        return log_likelihood(*self._posterior_form, mean)

    def variance(self, mean: Array) -> Array:
        total = np.abs(mean) + sum(b.alpha * (1 + b.alpha) * b.shape / b.rate for b in self.backgrounds)
        return np.maximum(total, 1e-4 * min(total.mean(), 1) + 1e-12)


@dataclass(frozen=True)
class Gaussian:
    """Values with known, independent Gaussian errors. An infinite error leaves its bin out."""

    values: Array
    errors: Array

    @cached_property
    def observed(self) -> Array:
        return np.array([self.values, self.errors**-2.0])

    def simulate(self, mean: Array, rng: np.random.Generator) -> Array:
        scatter = np.where(np.isfinite(self.errors), self.errors, 0)
        values = mean + scatter * rng.standard_normal(mean.shape)
        return np.stack([values, np.broadcast_to(self.observed[1], mean.shape)], axis=1)

    def log_likelihood(self, mean: Array) -> Array:
        return -0.5 * ChiSquare().value(self.observed[None], mean)

    def variance(self, mean: Array) -> Array:
        return self.errors**2


@dataclass(frozen=True)
class NetCounts:
    """Counts less their scaled backgrounds, with variances that each data set takes from its own counts.

    ``estimate_variance`` maps (data sets, regions, bins) counts to variances. A systematic error is
    independent Gaussian scatter on top of the counts'.
    """

    raw: Counts
    observed: Array
    estimate_variance: Callable[[Array], Array]
    systematic: Array

    def simulate(self, mean: Array, rng: np.random.Generator) -> Array:
        counts = self.raw.simulate(mean, rng)
        net = counts[:, 0] - sum(b.alpha * counts[:, i] for i, b in enumerate(self.raw.backgrounds, 1))
        if self.systematic.any():
            net += self.systematic * rng.standard_normal(net.shape)
        return np.stack([net, inverse_variance(self.estimate_variance(counts) + self.systematic**2)], axis=1)

    def log_likelihood(self, mean: Array) -> Array:
        if self.systematic.any():
            return -0.5 * ChiSquare().value(self.observed[None], mean)
        return self.raw.log_likelihood(mean)

    def variance(self, mean: Array) -> Array:
        return self.raw.variance(mean) + self.systematic**2


def inverse_variance(variance: Array) -> Array:
    """Chi-square weights. As in Sherpa, a bin whose estimated variance is zero has the weight 1."""
    return 1 / np.where(variance > 0, variance, 1)

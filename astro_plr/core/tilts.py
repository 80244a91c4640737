"""Noise that is tilted towards a signal, with the density ratios that importance sampling needs.

A tilt adds η to the natural parameter of each raw value x. Then ln(tilted / plain) = Σ (x - mean) η - variance ψ(η),
where ψ is exp(η) - 1 - η for counts and η² / 2 for Gaussian values. So every tilt costs two matrix products, at any
mean and any draw of the background.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from .arrays import Array, Indices, Mask, chunks, joined
from .likelihood import Likelihood
from .noise import NetCounts, draw

_LEAST_FACTOR, _LARGEST_FACTOR = 0.01, 1e10
_NEWTON_STEPS = 8

TiltClass = tuple[sparse.csr_array, Array]


def _cumulant(tilt: Array, is_count: Mask) -> Array:
    return np.where(is_count, np.expm1(tilt * is_count) - tilt, tilt * tilt / 2)


def _pull(tilt: Array, is_count: Mask) -> Array:
    """ψ'(η): the shift of the mean, per unit of variance."""
    return np.where(is_count, np.expm1(tilt * is_count), tilt)


class RawValues:
    """The independent random numbers behind some data, as (regions, bins), near some typical ``means``."""

    def __init__(self, likelihood: Likelihood, means: Array, rng: np.random.Generator) -> None:
        self.likelihood, parts = likelihood, likelihood.parts
        self._regions = max(len(part.scales) for part in parts)
        self.scales = self.side_by_side([part.scales for part in parts])
        self.is_count = np.concatenate(
            [np.full(part.scales.shape[1], part.raw_variance is None) for part in parts]
        )
        self._fixed_variance = self.side_by_side(
            [0 * part.scales if part.raw_variance is None else part.raw_variance for part in parts]
        )
        self.variance = self.variances(self.side_by_side(self.expect(means, rng))).mean(0)
        net = (self.scales**2 * self.variance).sum(0)
        self.weights = np.divide(1, net, out=np.zeros_like(net), where=net > 1e-200)

    def side_by_side(self, parts: list[Array]) -> Array:
        """Data sets with fewer regions get empty ones."""
        padded = [
            own
            if own.shape[-2] == self._regions
            else np.pad(own, [(0, 0)] * (own.ndim - 2) + [(0, self._regions - own.shape[-2]), (0, 0)])
            for own in parts
        ]
        return joined(padded, axis=-1)

    def expect(self, mean: Array, rng: np.random.Generator) -> list[Array]:
        return [part.expect(own, rng) for part, own in self.likelihood.split(mean)]

    def variances(self, expected: Array) -> Array:
        return np.where(self.is_count, np.maximum(expected, 0), self._fixed_variance)

    def holes(self, most_counts: float) -> list[TiltClass]:
        """Tilts that all but empty one bin, where its own counts give its variance: it then rules a fit."""
        parts, counts = self.likelihood.parts, self.variance[0]
        risky = np.concatenate([np.full(part.scales.shape[1], isinstance(part, NetCounts)) for part in parts])
        bins = np.flatnonzero(risky & (counts > 2) & (counts < most_counts))
        classes = []
        for left in (np.full(len(bins), 0.5), counts[bins] / 3) if len(bins) else ():
            tilt = np.log(left / counts[bins])
            rows = sparse.csr_array((tilt, (np.arange(len(bins)), bins)), (len(bins), self.scales.size))
            divergence = left * tilt + counts[bins] - left
            classes.append((rows, np.exp((divergence.min() - divergence) / 2) + 1e-3))
        return classes

    def tilt(self, change: Array, bins: Indices) -> Array:
        """The likeliest η, as (rows, regions, bins), for rows of change in the net signal."""
        linear = np.moveaxis(self.scales[:, bins], 0, 1) * (change * self.weights[bins])[:, None]
        return np.where(
            self.is_count[bins][:, None], np.log(np.clip(1 + linear, _LEAST_FACTOR, _LARGEST_FACTOR)), linear
        )

    def strength(self, tilt: Array, bins: Indices) -> Array:
        """In sigma: the root of twice the Kullback-Leibler divergence."""
        is_count = self.is_count[bins][:, None]
        pull = _pull(tilt, is_count)
        divergence = np.where(is_count, tilt * (pull + 1) - pull, tilt * tilt / 2)
        return np.sqrt(
            2 * np.maximum((divergence * np.moveaxis(self.variance[:, bins], 0, 1)).sum((1, 2)), 0)
        )

    def balanced(self, tilt: Array, jacobian: Array) -> Array:
        """Add to tilts of every bin the least that keeps the fit of a model with this Jacobian where it was."""
        basis = (jacobian[:, None] * (self.scales * self.weights)).reshape(len(jacobian), self.scales.size)
        variance, is_count = self.variance.ravel(), np.tile(self.is_count, len(self.scales))
        basis = basis / np.maximum(np.sqrt(basis**2 @ variance), 1e-300)[:, None]
        flat = tilt.reshape(len(tilt), -1).copy()
        for _ in range(_NEWTON_STEPS if is_count.any() else 1):
            pull = _pull(flat, is_count)
            if np.abs(score := (pull * variance) @ basis.T).max(initial=0) < 0.1:
                break
            curvature = (basis * ((1 + pull * is_count) * variance)[:, None]) @ basis.T + 1e-8 * np.eye(
                len(basis)
            )
            step = np.linalg.solve(curvature, score[..., None])[..., 0] @ basis
            # An exponential is followed only so far in one step.
            flat -= step / np.maximum(np.abs(step * (is_count & (variance > 0))).max(1, keepdims=True) / 2, 1)
        return np.where(is_count, np.clip(flat, -30, np.log(_LARGEST_FACTOR)), flat).reshape(tilt.shape)


class _MixedRows:
    """A matrix whose fuller rows are kept dense, since they are multiplied ten times as fast that way."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        self._is_full = np.diff(matrix.indptr) > 0.1 * matrix.shape[1]
        self._full, self._rest = matrix[self._is_full].toarray(), matrix[~self._is_full]

    def times(self, rows: Array) -> Array:
        """(own rows, given rows)."""
        columns, out = rows.T.astype(np.float32, "C"), np.empty((len(self._is_full), len(rows)), np.float32)
        out[self._is_full], out[~self._is_full] = self._full @ columns, self._rest @ columns
        return out


class TiltedNoise:
    """Plain noise with the probability ``plain``, or else noise from one of some classes of tilts, by ``shares``.

    Each class is some rows over the flattened raw values, with their relative probabilities. Gaussian noise is not
    tilted along ``spared``: orthonormal rows, in units of the noise.
    """

    def __init__(
        self, raw: RawValues, classes: Sequence[TiltClass], shares: Array, plain: float, spared: Array | None
    ) -> None:
        self._raw, self._plain, self._spared = raw, plain, spared
        self._tilts = tilts = sparse.csr_array(sparse.vstack([own for own, _ in classes]))
        self._starts = np.cumsum([0, *(len(odds) for _, odds in classes[:-1])])
        shares = shares * (1 - plain) / shares.sum()
        within = [share * odds / odds.sum() for share, (_, odds) in zip(shares, classes, strict=True)]
        self._shares = np.concatenate([*within, [plain]])
        self._is_count = np.tile(raw.is_count, len(raw.scales))
        # In units of the typical noise, single precision holds both factors of each product.
        self._units = units = np.sqrt(np.where(raw.variance > 0, raw.variance, 1)).ravel()
        columns = tilts.indices
        cumulants = _cumulant(tilts.data, self._is_count[columns])
        self._matrices = [
            _MixedRows(sparse.csr_array((values.astype(np.float32), columns, tilts.indptr), tilts.shape))
            for values in (tilts.data * units[columns], cumulants * units[columns] ** 2)
        ]
        log_shares = np.log(self._shares[:-1])
        if spared is not None:
            self._along_spared = tilts @ (spared * units).T
            log_shares += (self._along_spared**2).sum(1) / 2
        self._offsets = log_shares.astype(np.float32)

    def simulate(self, mean: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Data sets, the log of their importance weights, and the probability that each class made each."""
        raw, count, parts = self._raw, len(mean), self._raw.likelihood.parts
        expected = raw.side_by_side(raw.expect(mean, rng))
        expected = np.where(raw.is_count, np.maximum(expected, 0), expected)
        variances, tilted = raw.variances(expected).reshape(count, -1), expected.copy()
        choices = rng.choice(len(self._shares), count, p=self._shares)
        rows = np.flatnonzero(choices < self._tilts.shape[0])
        chosen = self._tilts[choices[rows]].tocoo()
        cells = rows[chosen.row], chosen.col
        tilted.reshape(count, -1)[cells] += variances[cells] * _pull(chosen.data, self._is_count[chosen.col])
        if self._spared is not None:
            tilted[rows, 0] -= self._along_spared[choices[rows]] @ self._spared * self._units
        values = [draw(part, own[:, : len(part.scales)], rng) for part, own in raw.likelihood.split(tilted)]
        residuals = (raw.side_by_side(values) - expected).reshape(count, -1) / self._units
        if self._spared is not None:
            residuals -= residuals @ self._spared.T @ self._spared
        log_ratios = self._log_ratios(residuals, variances / self._units**2)
        log_weights = -np.logaddexp(np.logaddexp.reduce(log_ratios, axis=1), np.log(self._plain))
        data = joined([part.measure(own, rng) for part, own in zip(parts, values, strict=True)], axis=-1)
        return data, log_weights, np.exp(log_ratios + log_weights[:, None])

    def _log_ratios(self, residuals: Array, variances: Array) -> Array:
        """For each data set and class, the log of the class's share times its density over the plain one."""
        tilts, cumulants = self._matrices
        out = np.empty((len(residuals), len(self._starts)))
        for rows in chunks(len(out), len(self._offsets)):
            ratios = np.ascontiguousarray((tilts.times(residuals[rows]) - cumulants.times(variances[rows])).T)
            ratios += self._offsets
            peak = ratios.max(1, keepdims=True)
            ratios -= peak
            # The floor keeps the exponential clear of slow, subnormal numbers.
            np.exp(np.maximum(ratios, -60, out=ratios), out=ratios)
            out[rows] = peak + np.log(np.add.reduceat(ratios, self._starts, axis=1).astype(float))
        return out

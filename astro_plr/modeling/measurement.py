"""The way from a model on a grid to the values that are fitted, and their noise."""

from collections.abc import Callable
from functools import reduce

import numpy as np
from scipy import fft, linalg, sparse

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.model import Fold
from ..core.noise import Counts, Gaussian, Noise, check_counts, check_finite
from .data import Dataset

_NODES_PER_BIN = 5


class Measurement:
    """Models are evaluated on ``grid``. ``fold`` leads from there to the unmasked values, at ``places``."""

    def __init__(self, data: Dataset) -> None:
        self.data, self._kept = data, np.flatnonzero(~data.masked)
        self.grid = self.places = [own.ravel() for own in data.coordinates]
        self._steps: list[Callable[[Array], Array]] = []
        if data.edges is not None:
            nodes, weights = np.polynomial.legendre.leggauss(_NODES_PER_BIN)
            self.grid = [(data.edges[:-1, None] + np.diff(data.edges)[:, None] * (nodes + 1) / 2).ravel()]
            self._steps.append(lambda rows: rows.reshape(len(rows), -1, _NODES_PER_BIN) @ (weights / 2))
        if data.kernel is not None:
            self._steps.append(_convolution(np.asarray(data.kernel, float), data.coordinates[0].shape))
        if data.response is not None:
            response = sparse.csr_array(data.response, dtype=float)[self._kept]
            check_finite(response.data, "The response")
            self._steps.append(Fold.from_matrix(response.T).apply)
            self.places = [
                abs(response) @ own / np.maximum(abs(response).sum(1), 1e-300) for own in self.places
            ]
        else:
            self.places = [own[self._kept] for own in self.places]
            if self._steps:
                self._steps.append(lambda rows: rows[:, self._kept])
            else:
                self.grid = self.places
        for own in self.grid:
            check_finite(own, "A coordinate")
        self._whiten = (
            None if data.covariance is None else _whitening(data.covariance[np.ix_(self._kept, self._kept)])
        )
        self._steps += [self._whiten] if self._whiten else []
        self.size = len(self._kept)
        self.fold = Fold(
            lambda rows: reduce(lambda own, step: step(own), self._steps, rows), len(self.grid[0])
        )

    def noise(self, unknown_scale: bool = False, whole_counts: bool = True) -> Noise:
        values = self.data.values.ravel()[self._kept]
        if self._whiten is not None:
            return Gaussian(self._whiten(values[None])[0], np.ones(self.size))
        if self.data.errors is not None:
            return Gaussian(values, self.data.errors.ravel()[self._kept])
        if unknown_scale:
            return Gaussian(values, np.ones(self.size))
        remedy = (
            "Give their uncertainty, or unknown_scale=True."
            if whole_counts
            else "Use a least-squares fitter."
        )
        check_counts(values if whole_counts else np.floor(values), "The data set", remedy)
        return Counts(values)


def _convolution(kernel: Array, shape: tuple[int, ...]) -> Callable[[Array], Array]:
    if kernel.ndim != len(shape) or not all(size % 2 for size in kernel.shape) or not kernel.sum() > 0:
        raise InputError(
            f"The kernel needs {len(shape)} axes of odd length and a positive sum; its shape is {kernel.shape}."
        )

    # What wraps around in a transform of this size lands outside the grid.
    sizes = [
        fft.next_fast_len(max(n + k // 2, k), real=True) for n, k in zip(shape, kernel.shape, strict=True)
    ]
    inside = (..., *(slice(k // 2, k // 2 + n) for n, k in zip(shape, kernel.shape, strict=True)))
    transform = fft.rfftn(kernel, sizes)

    def convolve(rows: Array) -> Array:
        product = fft.rfftn(rows.reshape(-1, *shape), sizes) * transform
        return fft.irfftn(product, sizes, overwrite_x=True)[inside].reshape(len(rows), -1)

    # Dividing by the kernel's share on the grid keeps a flat continuum flat at the edges.
    share = convolve(np.ones((1, *shape)))
    return lambda rows: convolve(rows) / share


def _whitening(covariance: Array) -> Callable[[Array], Array]:
    scale = np.sqrt(np.abs(np.diag(covariance)))
    try:
        if not (np.abs(covariance - covariance.T) <= 1e-6 * np.outer(scale, scale)).all():
            raise linalg.LinAlgError
        root = linalg.cholesky(covariance, lower=True)
    except linalg.LinAlgError as error:
        raise InputError("The covariance must be finite, symmetric and positive definite.") from error
    inverse = linalg.solve_triangular(root, np.eye(len(root)), lower=True)
    return lambda rows: rows @ inverse.T

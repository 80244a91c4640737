"""The outcome of a calibrated likelihood-ratio test."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arrays import Array
from .pvalues import tail_probability
from .result import Result

if TYPE_CHECKING:
    from astropy.table import QTable
    from matplotlib.axes import Axes

_SCALARS = (
    "statistic",
    "pvalue",
    "pvalue_error",
    "sigma",
    "num",
    "n_failed",
    "null_statistic",
    "alt_statistic",
)


@dataclass(frozen=True, eq=False, repr=False)
class PPPResult(Result):
    """A posterior-predictive p-value, with all that is needed to reproduce it.

    ``statistic`` is T = -2 ln GLR, the null's minimum less the alternative's. ``null_distribution`` has T for
    each replicate, infinite where a fit failed.
    """

    title = "Likelihood-ratio test, calibrated by posterior-predictive simulation"

    statistic: float
    null_distribution: Array
    weights: Array | None
    null_statistic: float
    alt_statistic: float
    null_fit: Mapping[str, float]
    alt_fit: Mapping[str, float]
    null_model: str
    alt_model: str
    fit_statistic: str
    null_draws: Array
    replicate_null_statistics: Array
    replicate_alt_fits: Array
    seed: int
    settings: Mapping[str, Any]
    priors: Mapping[str, str]
    search_ranges: Mapping[str, tuple[float, float]]
    diagnostics: Mapping[str, Any]
    versions: Mapping[str, str]

    @property
    def pvalue(self) -> float:
        """(k + 1) / (n + 1), where k of the n replicates have a T at least as large as the observed one."""
        return tail_probability(self.null_distribution, self.statistic)[0]

    @property
    def pvalue_error(self) -> float:
        """The Monte Carlo standard error of `pvalue`."""
        return tail_probability(self.null_distribution, self.statistic)[1]

    @property
    def sigma(self) -> float:
        """The one-sided Gaussian equivalent of `pvalue`."""
        return -NormalDist().inv_cdf(self.pvalue) if self.pvalue < 1 else -np.inf

    @property
    def is_upper_bound(self) -> bool:
        """Whether no replicate reached the observed T, so that `pvalue` only says how many were run."""
        return not (self.null_distribution >= self.statistic).any()

    @property
    def num(self) -> int:
        return len(self.null_distribution)

    @property
    def n_failed(self) -> int:
        """Replicates whose fits failed twice. They count as exceedances."""
        return int(np.isinf(self.null_distribution).sum())

    @property
    def degrees_of_freedom(self) -> int:
        """What a naive chi-square test would assume."""
        return max(len(self.alt_fit) - len(self.null_fit), 1)

    def summary(self) -> list[tuple[str, str]]:
        if self.is_upper_bound:
            verdict = f"< {self.pvalue:.2g}  (over {self.sigma:.2f} sigma; no replicate reached T: raise num)"
        else:
            sigma = f"{self.sigma:.2f} sigma" if self.pvalue < 0.5 else "no evidence"
            verdict = f"{self.pvalue:.3g} +/- {self.pvalue_error:.2g}  ({sigma})"
        ranges = [f"{name} from {low:.5g} to {high:.5g}" for name, (low, high) in self.search_ranges.items()]
        failed = f", of which {self.n_failed:,} failed and count against the alternative" * bool(
            self.n_failed
        )
        return [
            ("null", f"{self.null_model}  ({self.fit_statistic} {self.null_statistic:.3f})"),
            ("alternative", f"{self.alt_model}  ({self.fit_statistic} {self.alt_statistic:.3f})"),
            ("best fit", ", ".join(f"{name} = {value:.5g}" for name, value in self.alt_fit.items())),
            *([("searched", ", ".join(ranges))] if ranges else []),
            ("T", f"{self.statistic:.3f}"),
            ("p-value", verdict),
            ("replicates", f"{self.num:,}{failed}  (seed {self.seed})"),
        ]

    def to_table(self) -> "QTable":
        """One row of the scalar fields, with the record of the run in ``meta``."""
        from astropy.table import QTable

        meta = {
            name: {key: list(item) if isinstance(item, tuple) else item for key, item in value.items()}
            if isinstance(value, Mapping)
            else value
            for name, value in self.fields().items()
            if name not in _SCALARS and isinstance(value, Mapping | str | int)
        }
        return QTable({name: [getattr(self, name)] for name in _SCALARS}, meta=meta)

    def plot(self, ax: "Axes | None" = None, *, bins: int = 40, **style: Any) -> "Axes":
        """The null distribution of T, the observed T, and the chi-square curve that a naive test assumes."""
        from .plots import plot_null_distribution

        return plot_null_distribution(self, ax, bins, style)

    # The names in Sherpa's get_pvalue_results.
    ppp = pvalue
    lr = property(lambda self: self.statistic)
    ratios = property(lambda self: self.null_distribution)
    null = property(lambda self: self.null_statistic)
    alt = property(lambda self: self.alt_statistic)
    samples = property(lambda self: self.null_draws)
    parnames = property(lambda self: list(self.alt_fit))
    parvals = property(lambda self: self.replicate_alt_fits)
    format = Result.__str__

    @property
    def stats(self) -> Array:
        """The two minima of each replicate."""
        null = self.replicate_null_statistics
        return np.column_stack([null, null - self.null_distribution])

"""Priors on single parameters. A parameter without one is flat between its limits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Array
from .errors import InputError


@dataclass(frozen=True)
class Prior:
    """A log density, which need not be normalised, and the interval outside which it is zero."""

    log_density: Callable[[Array], Array]
    description: str
    support: tuple[float, float] = (-np.inf, np.inf)
    distribution: Any = None

    def log_mass(self, lower: float, upper: float, typical: Array) -> float:
        """The log of the density's integral between two limits, infinite if it diverges."""
        if self.distribution is not None:
            tails = (
                np.diff(self.distribution.cdf([lower, upper])),
                np.diff(self.distribution.sf([upper, lower])),
            )
            return float(np.log(np.max(tails)))
        centre, scale = np.median(typical), np.std(typical)

        def integral(decades: float) -> float:
            # Nodes crowd towards the typical values and towards the limits, where a density may be singular.
            distances = scale * 10 ** np.arange(-decades, decades, 0.005)
            nodes = np.concatenate(
                [centre - distances, centre + distances, lower + distances, upper - distances]
            )
            nodes = np.unique(nodes[(nodes > lower) & (nodes < upper) & np.isfinite(nodes)])
            with np.errstate(all="ignore"):
                density = np.exp(self.log_density(nodes))
            return float(np.log(np.diff(nodes) @ (density[1:] + density[:-1]) / 2))

        near, far = integral(7), integral(11)
        return far if abs(far - near) < 0.01 else np.inf

    @classmethod
    def from_distribution(cls, name: str, distribution: Any) -> "Prior":
        """Wrap a frozen ``scipy.stats`` distribution."""
        if not all(hasattr(distribution, member) for member in ("logpdf", "support", "dist")):
            raise InputError(
                f"The prior of {name} must be a frozen, continuous scipy.stats distribution "
                f"such as norm(2, 0.1), not {distribution!r}."
            )
        arguments = [str(value) for value in distribution.args]
        arguments += [f"{key}={value}" for key, value in distribution.kwds.items()]
        description = f"{distribution.dist.name}({', '.join(arguments)})"
        lower, upper = distribution.support()
        if not lower < upper:
            raise InputError(f"The prior of {name}, {description}, has invalid arguments.")
        return cls(distribution.logpdf, description, (float(lower), float(upper)), distribution)

    @classmethod
    def from_density(cls, name: str, density: Callable[[float], Any]) -> "Prior":
        """Wrap a function of one number that returns a density."""

        def log_density(values: Array) -> Array:
            try:
                densities = np.array([np.asarray(density(value), float).item() for value in values])
            except Exception as error:
                raise InputError(f"The prior of {name} raised {type(error).__name__}: {error}") from error
            return np.log(densities, out=np.full(len(values), -np.inf), where=densities > 0)

        label = getattr(density, "__name__", None) or getattr(density, "name", type(density).__name__)
        return cls(log_density, str(label))

"""Posterior draws for any problem."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..core.arrays import Array, Mask
from ..core.problem import Problem
from ..sampling import Chains, Sampler, Target, sample


def draw_posterior(
    problem: Problem,
    centre: Array,
    covariance: Array,
    stretched: Mask,
    rng: np.random.Generator,
    sampler: str | Sampler,
    predictions: Callable[[Array], Array] | None = None,
) -> Chains:
    """Sample the likelihood times the priors, from a Gaussian approximation to it.

    The ``stretched`` parameters are sampled as asinh(value / error), with the Jacobian. For an amplitude that
    straightens the curved ridge along which it trades off against a slope or an absorption.
    """
    parameters = problem.parameters
    if not parameters:
        return Chains(np.empty((1, 1, 0)), "none", 1.0, np.inf, "parameters")
    unit = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(unit, unit)
    unit = unit / np.sqrt(np.diag(np.linalg.inv(correlation)))

    def to_sampler(theta: Array) -> Array:
        return np.where(stretched, np.arcsinh(theta / unit), theta)

    def from_sampler(points: Array) -> Array:
        theta = np.where(stretched, unit * np.sinh(points * stretched), points)
        return np.clip(theta, lower, upper)

    def log_density(points: Array) -> Array:
        theta = from_sampler(points)
        jacobian = np.log(np.cosh(points[:, stretched])).sum(1)
        return problem.log_likelihood(theta) + parameters.log_prior(theta) + jacobian

    lower, upper = parameters.lower, parameters.upper
    spread = np.sqrt(np.diag(covariance))
    spread = np.where(stretched, np.minimum(spread / np.hypot(unit, centre), 3), spread)
    # No amplitude is 1e30 times its error, and a sampler's overshoot must not overflow.
    box = (np.where(stretched, np.clip(end, -70, 70), end) for end in (to_sampler(lower), to_sampler(upper)))
    low, high = box
    target = Target(
        parameters.names, log_density, low, high, to_sampler(centre), correlation * np.outer(spread, spread)
    )
    judge = None if predictions is None else lambda points: predictions(from_sampler(points))
    chains = sample(target, rng, sampler, judge)
    return replace(chains, draws=from_sampler(chains.draws))

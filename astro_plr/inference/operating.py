"""The PLR's behaviour over simulated data sets: its calibration, and its operating characteristics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.problem import BinnedProblem
from .calibration import Simulator, simulate_null
from .definitions import Definition, WeightedChain
from .options import Options, Stream
from .ppp_result import PPPResult
from .replicates import Replicates
from .roc_result import ROCResult
from .weights import log_sum
from .workers import single_threaded

LEVELS = np.concatenate([np.arange(2, 98, 2) / 100, [0.98, 0.99, 0.995, 0.999]])
POWERS = np.arange(10) / 10
_BATCH = 25


@dataclass(frozen=True)
class Simulations:
    """What a PLR result needs its models for."""

    replicates: Replicates
    definition: Definition

    @single_threaded
    def tempering(self) -> Array:
        return self.definition.tempering()

    def _chains(self, data: Array, start: Array, powers: Array) -> tuple[Array, list[WeightedChain | None]]:
        """The rows of the likelihood-ratio fits, and each data set's posterior unless its fits failed."""
        rows, null_theta = self.replicates.ratio.with_null_fits(data, start)
        chains = [
            None if np.isnan(row[0]) else self.definition.weighted_chain(own[None], theta, row[2:], powers)
            for own, theta, row in zip(data, null_theta, rows, strict=True)
        ]
        return rows, [
            chain if chain and np.isfinite(log_sum(chain.log_weights)) else None for chain in chains
        ]

    @single_threaded
    def calibrate(self, log_zeta: float, options: Options) -> PPPResult:
        replicates = self.replicates

        def statistic(data: Array, truth: Array) -> Array:
            rows, chains = self._chains(data, truth, np.empty(0))
            rows[:, 0] = [np.nan if chain is None else _share_below(chain, log_zeta) for chain in chains]
            return rows

        # The observed PLR is estimated just as a replicate's is, which is what makes the p-value exact.
        observed = float(
            statistic(replicates.ratio.likelihood.observed, replicates.observed.null_theta[None])[0, 0]
        )
        if np.isnan(observed):
            raise InputError(
                "The PLR cannot be calibrated: the priors exclude all that fits the observed data well."
            )
        rows, truth = simulate_null(replicates.simulator, statistic, observed, _BATCH, options)
        return PPPResult.from_rows(f"PLR({np.exp(log_zeta):g})", observed, rows, truth, self._record(options))

    @single_threaded
    def roc(self, truth: Mapping[Any, float] | Sequence[float], options: Options) -> ROCResult:
        replicates, theta = self.replicates, self._truth(truth)
        ratio = replicates.ratio

        def statistic(data: Array, _: Array) -> Array:
            start = np.tile(replicates.observed.null_theta, (len(data), 1))
            rows, chains = self._chains(data, start, POWERS)
            out = np.full((len(data), 1 + len(LEVELS) + len(POWERS)), np.nan)
            for index, chain in enumerate(chains):
                if chain is not None:
                    out[index] = [-rows[index, 0] / 2, *_quantiles(chain), *chain.log_fbf]
            return out

        present = Simulator(BinnedProblem(ratio.models.alternative, ratio.likelihood), theta[None])
        null, alternative = (
            simulate_null(simulator, statistic, 0, _BATCH, options, stream)[0]
            for simulator, stream in ((replicates.simulator, Stream.REPLICATES), (present, Stream.INJECTIONS))
        )
        # A failed fit counts against the test: as a false alarm under the null, and as a miss otherwise.
        null[np.isinf(null[:, 0])], alternative[np.isinf(alternative[:, 0])] = -np.inf, np.inf
        return ROCResult(
            truth=ratio.layout.alternative.parameters.named(theta),
            levels=LEVELS,
            powers=POWERS,
            null_rows=null,
            alt_rows=alternative,
            **self._record(options),
        )

    def _record(self, options: Options) -> dict[str, Any]:
        record = self.replicates.record()
        record["settings"] |= {
            "num": options.num,
            "precision": options.precision,
            "posterior_seed": record["seed"],
        }
        return record | {"seed": options.seed}

    def options(self, **changes: Any) -> Options:
        return replace(self.replicates.options, **changes)

    def _truth(self, truth: Mapping[Any, float] | Sequence[float]) -> Array:
        parameters = self.replicates.hypotheses.alternative.parameters
        if not isinstance(truth, Mapping):
            if np.shape(truth) != (len(parameters),):
                raise InputError(
                    f"truth must be a dict, or one value for each of {', '.join(parameters.names)}."
                )
            truth = dict(zip(parameters.names, truth, strict=True))
        values = parameters.named(self.replicates.observed.alternative_theta)
        for key, value in truth.items():
            if (name := getattr(key, "fullname", key)) not in values:
                raise InputError(f"truth names {name}, which is not one of {', '.join(values)}.")
            values[name] = float(value)
        for parameter in parameters:
            if not parameter.lower <= values[parameter.name] <= parameter.upper:
                raise InputError(
                    f"The truth of {parameter.name}, {values[parameter.name]:g}, is outside its limits."
                )
        return np.array(list(values.values()))


def _share_below(chain: WeightedChain, log_zeta: float) -> float:
    """The PLR, from its complement, which keeps its precision for a strong line."""
    return float(
        0.0 - np.expm1(log_sum(chain.log_weights[chain.log_lr > log_zeta]) - log_sum(chain.log_weights))
    )


def _quantiles(chain: WeightedChain) -> Array:
    order = np.argsort(chain.log_lr)
    shares = np.cumsum(np.exp(chain.log_weights[order] - log_sum(chain.log_weights)))
    return chain.log_lr[order][np.searchsorted(shares[:-1], LEVELS, side="right")]

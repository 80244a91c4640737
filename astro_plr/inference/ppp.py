"""The likelihood-ratio test, calibrated by posterior-predictive simulation.

Protassov, van Dyk, Connors, Kashyap & Siemiginowska (2002), ApJ 571, 545.
"""

from ..core.arrays import Array
from ..core.problem import Hypotheses
from .calibration import simulate_null
from .options import Options
from .ppp_result import PPPResult
from .replicates import Replicates
from .workers import single_threaded


@single_threaded
def calibrate_likelihood_ratio(hypotheses: Hypotheses, options: Options) -> PPPResult:
    return calibrate(Replicates(hypotheses, options))


def calibrate(replicates: Replicates) -> PPPResult:
    observed, options = replicates.observed.statistic, replicates.options

    def statistic(data: Array, truth: Array) -> Array:
        rows = replicates.ratio(data, truth)
        # With few counts a replicate can repeat the observed data; rounding must not break that tie.
        rows[(rows[:, 0] < observed) & (rows[:, 0] > observed - min(2e-3, 1e-3 * abs(observed))), 0] = (
            observed
        )
        return rows

    rows, truth = simulate_null(replicates.simulator, statistic, observed, replicates.batch, options)
    return PPPResult.from_rows("T", observed, rows, truth, replicates.record())

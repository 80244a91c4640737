"""The likelihood-ratio test, calibrated by posterior-predictive simulation.

Protassov, van Dyk, Connors, Kashyap & Siemiginowska (2002), ApJ 571, 545.
"""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from ..core.arrays import Array, chunks
from ..core.problem import BinnedProblem, Hypotheses
from ..fitting.compiled import CompiledModel
from ..fitting.ratio import LikelihoodRatio
from .calibration import Simulator, simulate_null
from .options import Options
from .posterior import draw_posterior
from .ppp_result import PPPResult
from .result import package_versions

_POSTERIOR_STREAM, _PILOT_STREAM = 0, 2
_BANDS_JUDGED = 12


def calibrate_likelihood_ratio(hypotheses: Hypotheses, options: Options) -> PPPResult:
    # One thread for each process: results must not depend on how a library splits its sums.
    with threadpool_limits(1):
        ratio = LikelihoodRatio(hypotheses, options.num or 10_000)
        simulator, diagnostics = prepare_replicates(ratio, options)
        observed = ratio.fit_observed(simulator.draws)
        batch = int(np.clip(2**18 // hypotheses.null.size, 16, 512))
        rows, truth = simulate_null(simulator, ratio, observed.statistic, batch, options)
    null, alternative = hypotheses.null, hypotheses.alternative
    return PPPResult(
        statistic=observed.statistic,
        null_distribution=rows[:, 0],
        weights=None,
        null_statistic=observed.null_statistic,
        alt_statistic=observed.alternative_statistic,
        null_fit=null.parameters.named(observed.null_theta),
        alt_fit=alternative.parameters.named(observed.alternative_theta),
        null_model=null.name,
        alt_model=alternative.name,
        fit_statistic=hypotheses.likelihood.name,
        null_draws=truth,
        replicate_null_statistics=rows[:, 1],
        replicate_alt_fits=rows[:, 2:],
        seed=options.seed,
        settings={"num": options.num, "precision": options.precision, **ratio.settings},
        priors={
            p.name: f"{p.prior.description if p.prior else 'flat'} on [{p.lower:g}, {p.upper:g}]"
            for p in null.parameters
        },
        search_ranges=ratio.layout.search_ranges,
        diagnostics=diagnostics,
        versions=package_versions(),
    )


def prepare_replicates(ratio: LikelihoodRatio, options: Options) -> tuple[Simulator, dict]:
    """Sample the null's posterior, and tune the fits on a pilot batch that is then set aside."""
    null, layout = ratio.models.null, ratio.layout
    problem = BinnedProblem(null, ratio.likelihood)
    stretched = np.zeros(len(null.parameters), bool)
    for term in null.terms:
        stretched[term.amplitudes] |= bool(term.columns) or len(term.amplitudes) > 1
    rng = options.stream(_POSTERIOR_STREAM)
    judged = partial(_band_totals, null)
    chains = draw_posterior(
        problem, layout.centre, layout.covariance, stretched, rng, options.sampler, judged
    )
    simulator = Simulator(problem, chains.flat)
    pilot_size = int(np.clip((options.num or np.inf) / 5, 24, 96))
    if not ratio.tune(*simulator(pilot_size, options.stream(_PILOT_STREAM))):
        # The tables were not good enough, so neither were the draws made with them.
        return prepare_replicates(ratio, options)
    return simulator, chains.diagnostics


def _band_totals(model: CompiledModel, theta: Array) -> Array:
    starts = np.unique(np.linspace(0, model.size, _BANDS_JUDGED, endpoint=False).astype(int))
    parts = [
        np.add.reduceat(model.predict(theta[rows]), starts, axis=1) for rows in chunks(len(theta), model.size)
    ]
    totals = np.concatenate(parts)
    return totals[:, totals.std(0) > 0]

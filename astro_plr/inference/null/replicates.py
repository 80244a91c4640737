"""The set-up that every test of binned data shares: the null's posterior, checked fits, the observed minima."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import ndtr

from astro_plr.core.arrays import Array, Mask, chunks
from astro_plr.core.problem import BinnedProblem, Hypotheses
from astro_plr.fitting.evaluate.compiled_model import CompiledModel
from astro_plr.fitting.optimise.best_fit import BestFit
from astro_plr.fitting.ratio.checked import checked_ratio
from astro_plr.fitting.ratio.fast_models import FastModels
from astro_plr.fitting.ratio.global_fit import GlobalFit
from astro_plr.fitting.ratio.observed import ObservedFits, fit_both, rough_fits
from astro_plr.fitting.ratio.setup import Setup
from astro_plr.fitting.ratio.statistic import LikelihoodRatio
from astro_plr.fitting.scan.placement import Plan
from astro_plr.inference.noise.other_lines import can_explain
from astro_plr.inference.noise.residuals import Predictions
from astro_plr.inference.noise.treatment import (
    AS_GIVEN,
    NoiseTreatment,
    beside_other_lines,
    measured,
    needs_treatment,
)
from astro_plr.inference.noise.uncertainty import NO_UNCERTAINTY, NoiseUncertainty
from astro_plr.results.base import package_versions
from astro_plr.running.options import Options, Stream
from astro_plr.running.progress import stage
from astro_plr.sampling import Chains, SliceSampler
from astro_plr.sampling.gaussian_jumps import GaussianJumpsFirst

from .calibration import Simulator
from .curves import fitted_curves
from .fit_quality import FitQuality, fit_quality
from .posterior import Posterior
from .proposals import null_proposal

# If the null's parameters do not converge, it is enough that its predicted totals in this many bands do.
_BANDS_JUDGED = 12
# The null's draws only seed simulations, so its chains start as short as can show that they have converged.
_FOR_THE_NULL = SliceSampler(draws=96, runs=11)
# Beyond this many bins each draw costs much, and the posterior is nearly Gaussian, so they start shorter still.
_MANY_BINS = 3000
_FOR_MANY_BINS = SliceSampler(draws=64, runs=12)
# The pilot is a fifth of the replicates, within these bounds: the upper finds what befalls one replicate in thirty.
_SMALLEST_PILOT = 24
_LARGEST_PILOT = 96
# For large data it is cut to this many bins in all.
_BINS_IN_PILOT = 3_000_000
# Without ``num``, tables are built as if for this many replicates.
_USUAL_REPLICATES = 10_000
# Below this T the difference of the two fits is too slight to show the shape of what is tested.
_LEAST_T_WITH_A_SHAPE = 0.01
# A rough p-value can be twice the true one, and nobody claims a line above 0.1.
_NOTABLE_BELOW = 0.2
# Templates lie a third of a radian apart, so by Rice's formula a grid point is this share of an independent trial.
_TRIALS_PER_GRID_POINT = 0.05


@dataclass(frozen=True, eq=False)
class Replicates:
    """``simulator`` makes data sets from the null's posterior, and ``ratio`` fits both models to them."""

    hypotheses: Hypotheses
    options: Options
    ratio: LikelihoodRatio
    chains: Chains
    """The draws from the null's posterior."""
    simulator: Simulator
    observed: ObservedFits
    checks: Mapping[str, Any]
    """The record of the audit and of the check of the coverage."""
    noise: NoiseTreatment = AS_GIVEN
    """The noise that is inside the models of ``hypotheses``."""
    uncertainty: NoiseUncertainty = NO_UNCERTAINTY
    """How much that noise's measurement widens the distribution of T."""
    before_noise: "Replicates | None" = None
    """If the noise changed the models, the set-up with the user's own."""

    @property
    def textbook(self) -> "Replicates":
        """The set-up with the user's own models and errors, whose minima are those of the user's fitter."""
        return self.before_noise or self

    @property
    def tested_statistic(self) -> float:
        """The observed T on the scale of the replicates', whose noise is known."""
        return self.uncertainty.as_if_known(self.observed.statistic)

    @property
    def batch(self) -> int:
        """How many replicates are fitted at once."""
        return self.ratio.batch

    @cached_property
    def best_fit(self) -> BestFit:
        """The alternative's fit to the observed data."""
        model = self.ratio.by_referee().models.alternative
        return BestFit(model, self.ratio.likelihood, self.observed.alternative_theta)

    @cached_property
    def predictions(self) -> Predictions:
        """Those of the two fits to the observed data."""
        return self.predictions_at(self.observed)

    def predictions_at(self, observed: ObservedFits) -> Predictions:
        """Those of this set-up's models, at some fits."""
        setup = self.ratio.setup
        theta = observed.alternative_theta
        null = setup.null.predict(observed.null_theta[None])[0]
        alternative = setup.alternative.predict(theta[None])[0]
        _, jacobian = self.ratio.models.alternative.linearise(theta[None])
        is_free = setup.alternative.parameters.is_free_at(theta)
        feature = alternative - null
        if abs(observed.statistic) < _LEAST_T_WITH_A_SHAPE and setup.scans:
            examples = setup.examples()
            with_feature, without = setup.alternative.predict(
                np.array([examples[len(examples) // 2], setup.reference])
            )
            feature = with_feature - without
        explains = partial(can_explain, self.ratio, self.ratio.likelihood.observed, observed.null_theta)
        is_notable = _rough_pvalue(observed.statistic, setup) < _NOTABLE_BELOW
        return Predictions(null, alternative, jacobian[0] * is_free[:, None], feature, explains, is_notable)

    @cached_property
    def fit_quality(self) -> FitQuality:
        """That of the alternative's fit."""
        predictions = self.predictions
        rng = self.options.stream(Stream.FIT_QUALITY)
        return fit_quality(self.hypotheses.likelihood, predictions.alternative, predictions.jacobian, rng)

    def with_noise(
        self, noise: NoiseTreatment, options: Options, for_posterior: bool = False
    ) -> "Replicates":
        """This textbook set-up, made anew if the noise changes its models."""
        if noise.is_plain:
            return replace(self, noise=noise)
        hypotheses = noise.applied_to(self.hypotheses, for_posterior)
        uncertainty = NO_UNCERTAINTY if for_posterior else noise.uncertainty
        replicates = prepare_as_given(hypotheses, options, for_posterior)
        return replace(replicates, noise=noise, uncertainty=uncertainty, before_noise=self)

    def record(self) -> dict[str, Any]:
        """The fields that every result has."""
        setup, observed, textbook = self.ratio.setup, self.observed, self.textbook
        null, alternative = textbook.ratio.setup.null, textbook.ratio.setup.alternative
        labels = self.hypotheses.null_labels
        null_fit = null.parameters.reported(textbook.observed.null_theta)
        noise_record = self.noise.record()
        if self.before_noise is not None:
            noise_record["tested_fit"] = alternative.parameters.reported(observed.alternative_theta)
        return {
            "null_statistic": textbook.observed.null_statistic,
            "alt_statistic": textbook.observed.alternative_statistic,
            "dof": textbook.fit_quality.dof,
            "fit_pvalue": textbook.fit_quality.pvalue,
            "noise_record": noise_record,
            "null_fit": {labels.get(name, name): value for name, value in null_fit.items()},
            "alt_fit": alternative.parameters.reported(textbook.observed.alternative_theta),
            "alt_errors": self.best_fit.errors(),
            "parameter_units": {each.name: each.unit for each in alternative.parameters if each.unit},
            "null_model": null.name,
            "alt_model": alternative.name,
            "fit_statistic": self.hypotheses.likelihood.name,
            "seed": self.options.seed,
            "settings": {"num": self.options.num, "precision": self.options.precision, **self.ratio.settings},
            "priors": {parameter.name: parameter.prior_description for parameter in null.parameters},
            "search_ranges": setup.reported_ranges,
            "curves": self._curves(),
            "diagnostics": self.chains.diagnostics | dict(self.checks),
            "versions": package_versions(),
        }

    def _curves(self) -> list[dict[str, Any]]:
        """The null as the user's fitter finds it, and on it the feature that was tested."""
        textbook, observed = self.textbook, self.observed
        setup = textbook.ratio.setup
        null = textbook.predictions.null
        with_feature = setup.alternative.predict(observed.alternative_theta[None])[0]
        without = setup.null.predict(observed.null_theta[None])[0]
        return fitted_curves(self.hypotheses, null, with_feature + (null - without))


def prepare_replicates(hypotheses: Hypotheses, options: Options, for_posterior: bool = False) -> Replicates:
    """All that is needed to simulate and fit replicates, with the fits of the observed data.

    The noise is that which the options ask for. ``for_posterior`` says that the alternative's posterior will be
    sampled too, which needs closed ranges.
    """
    textbook = prepare_as_given(hypotheses, options, for_posterior)
    if not needs_treatment(hypotheses, options):
        return textbook
    with stage(
        options, f"T = {textbook.observed.statistic:.5g} with the errors as given. Measuring the noise"
    ):
        return textbook.with_noise(_noise_about(textbook, for_posterior), options, for_posterior)


def _noise_about(textbook: Replicates, for_posterior: bool) -> NoiseTreatment:
    """The noise that the options ask for, from the residuals of the fits with the errors as given."""
    hypotheses, options, predictions = textbook.hypotheses, textbook.options, textbook.predictions
    noise = beside_other_lines(hypotheses, options, predictions)
    if noise.has_other_lines:
        # They have pulled the first fits, so the noise is measured about fits that are blind to them.
        blind = rough_fits(noise.applied_to(hypotheses), Plan(for_posterior=for_posterior))
        predictions = textbook.predictions_at(blind)
        noise = beside_other_lines(hypotheses, options, predictions)
    return measured(noise, hypotheses, predictions)


def prepare_as_given(
    hypotheses: Hypotheses, options: Options, for_posterior: bool = False, null_fit: GlobalFit | None = None
) -> Replicates:
    """The same for hypotheses whose noise is settled: their errors are trusted, and nothing is added to them."""
    sampled: dict[FastModels, tuple[Chains, Simulator]] = {}

    def pilot_data(setup: Setup, models: FastModels) -> tuple[Array, Array]:
        # Each form of the models gets its own draws: if its tables are not good enough, neither are they.
        with stage(options, "Sampling the null's posterior"):
            sampled[models] = _sample_null(setup, models, options)
        _, simulator = sampled[models]
        return simulator(_pilot_size(options, hypotheses.null.size), options.stream(Stream.PILOT))

    expected_replicates = options.num or _USUAL_REPLICATES
    with stage(options, "Fitting both models, and checking the search"):
        checked = checked_ratio(hypotheses, expected_replicates, pilot_data, for_posterior, null_fit)
        chains, simulator = sampled[checked.ratio.models]
        observed = fit_both(checked.ratio, simulator.draws)
    return Replicates(hypotheses, options, checked.ratio, chains, simulator, observed, checked.diagnostics)


def _rough_pvalue(statistic: float, setup: Setup) -> float:
    """About how often noise gives this T, before any simulation. More free amplitudes would only make it larger."""
    statistic = max(statistic, 0)
    grid_points = sum(len(scan.grid.points) for scan in setup.scans)
    return float(ndtr(-np.sqrt(statistic)) + _TRIALS_PER_GRID_POINT * grid_points * np.exp(-statistic / 2))


def _pilot_size(options: Options, n_bins: int) -> int:
    wanted = min((options.num or _USUAL_REPLICATES) / 5, _BINS_IN_PILOT / n_bins)
    return int(np.clip(wanted, _SMALLEST_PILOT, _LARGEST_PILOT))


def _sample_null(setup: Setup, models: FastModels, options: Options) -> tuple[Chains, Simulator]:
    """Draws from the null's posterior, and the simulator that uses them."""
    sampler = options.sampler
    if sampler == "slice":
        slices = _FOR_MANY_BINS if models.null.size > _MANY_BINS else _FOR_THE_NULL
        sampler = GaussianJumpsFirst(slices, slices.name)
    problem = BinnedProblem(models.null, setup.likelihood)
    stretched = shaped_amplitudes(models.null)
    posterior = Posterior(
        problem, setup.centre, setup.covariance, stretched, null_proposal(setup, models.null)
    )
    chains = posterior.sample(options.stream(Stream.NULL), sampler, partial(_band_totals, models.null))
    return chains, Simulator(problem, chains.flat)


def shaped_amplitudes(model: CompiledModel) -> Mask:
    """The amplitudes that multiply something with free parameters of its own."""
    shaped = np.zeros(len(model.parameters), bool)
    for term in model.terms:
        shaped[term.amplitudes] |= bool(term.columns) or len(term.amplitudes) > 1
    return shaped


def _band_totals(model: CompiledModel, theta: Array) -> Array:
    """The predictions summed over a few bands, leaving out those that no parameter changes."""
    starts = np.unique(np.linspace(0, model.size, _BANDS_JUDGED, endpoint=False).astype(int))
    parts = [
        np.add.reduceat(model.predict(theta[rows]), starts, axis=1) for rows in chunks(len(theta), model.size)
    ]
    totals = np.concatenate(parts)
    return totals[:, totals.std(0) > 0]

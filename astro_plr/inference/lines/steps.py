"""The steps of a search: test the strongest line, add it to the null, and look again.

Here a model carries its best fit as its parameters' values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np

from astro_plr.core.arrays import Array
from astro_plr.core.errors import InputError
from astro_plr.core.model import Model, Path
from astro_plr.core.problem import Hypotheses
from astro_plr.core.spectrum import Spectrum
from astro_plr.fitting.evaluate.compiler import compile_model
from astro_plr.fitting.evaluate.linear_terms import Separator
from astro_plr.fitting.optimise.single_fit import minimum_at
from astro_plr.fitting.ratio.global_fit import GlobalFit, fit_globally
from astro_plr.fitting.ratio.search import WIDEST_MARGIN, Progress, Search
from astro_plr.fitting.ratio.setup import weak_placements
from astro_plr.fitting.scan.peaks import Scan
from astro_plr.inference.noise.treatment import AS_GIVEN, NoiseTreatment, needs_treatment
from astro_plr.inference.null.calibration import FIRST_REPLICATES
from astro_plr.inference.null.replicates import Replicates, prepare_as_given
from astro_plr.inference.tails.injections import can_inject
from astro_plr.running.options import Options
from astro_plr.running.progress import stage

from .additions import Addition, Values, at, prediction, values_of, with_additions, with_values
from .backdrop import backdrop_of
from .chi_bar import has_gaussian_noise
from .gaussians import Gaussians
from .line_set import LineSet
from .linear import LinearisedFit, strongest_further
from .lists.replicates import ScannedRatio, list_replicates
from .rough import rough_replicates
from .shape_roles import Shape, roles_of
from .shapes import ShapeTarget
from .verdicts import HighestPeak, Verdict, fewer_replicates, highest_peak, may_use_formula

# The highest peak of noise hardly depends on the model under it. So the null is simulated afresh only if the lines
# have changed the log of the bins' variances by this much on average, and the next verdict is in doubt.
_LOG_VARIANCE_CHANGE = 0.1
# A verdict is in doubt from the null's median T up to this multiple of its 99th percentile.
_DOUBT_ENDS_AT_MULTIPLE = 1.5
# Two values of T that differ by less than this are those of one fit.
TIE = 0.01
# A fit that stops with this much left to gain is within a hundredth of each parameter's error.
_TOLERANCE = 1e-4


Target = Gaussians | ShapeTarget
"""A kind of line, in its two forms: the ``trial`` that is looked for, and the ``addition`` that joins the model."""


@dataclass(frozen=True)
class Peak:
    """Two models at their best fits, without the ``addition`` and with it."""

    addition: Addition
    null: Model
    alternative: Model
    fit: LinearisedFit
    """The alternative's, in the form that has derivatives."""
    statistic: float
    """T: the null's minimum less the alternative's."""
    tested_statistic: float
    """The T of its trial, which is what the replicates have."""

    @property
    def added_paths(self) -> tuple[Path, ...]:
        """The paths of the addition: those of its first line, then of its second, and so on."""
        return self.alternative.paths[len(self.null.paths) :]


@dataclass(frozen=True)
class Step(Peak):
    """A peak with its global p-value."""

    verdict: Verdict


@dataclass(frozen=True)
class LineSearch:
    """What all the steps of a search share. `begin_search` makes it.

    Every model is the ``continuum`` plus lines that reach the bins along the sightlines of ``hypotheses``.
    """

    hypotheses: Hypotheses
    options: Options
    target: Target
    continuum: Model
    continuum_fit: GlobalFit
    noise: NoiseTreatment = AS_GIVEN
    """What is inside the models of ``hypotheses``."""
    ready: Replicates | None = None
    """The `first_replicates`, if another search has already made them."""
    is_rough: bool = False
    """Whether its set-ups are `rough_replicates`. Its peaks then only guide the measurement of the noise."""

    @property
    def spectrum(self) -> Spectrum:
        assert self.hypotheses.spectrum is not None
        return self.hypotheses.spectrum

    @cached_property
    def first_replicates(self) -> Replicates:
        """The set-up of the test of the trial on the continuum alone."""
        if self.ready is None:
            return self.replicates_on(self.continuum)
        return replace(self.ready, options=self.options, noise=self.noise)

    @cached_property
    def first_distribution(self) -> HighestPeak:
        """The distribution of the strongest trial's T on the continuum alone."""
        return highest_peak(self.first_replicates, key=(0, 0))

    def replicates_on(self, null: Model) -> Replicates:
        """The set-up of the test of one more trial, in data simulated from ``null``."""
        target = self.target
        alternative = target.trial.added_to(null)
        if isinstance(target, Gaussians) and target.lines.is_moving_list:
            one_line = self.prepared(null, target.one_free_line().added_to(null), self.options)
            return list_replicates(one_line, self._hypotheses_of(null, alternative), target.lines)
        replicates = self.prepared(null, alternative, self.options)
        if not can_inject(replicates.ratio):
            raise InputError("No value within the limits of the shape's parameters switches it off.")
        return replicates

    def prepared(self, null: Model, alternative: Model, options: Options) -> Replicates:
        """The set-up of a test between two of the search's models. All its simulations begin here."""
        hypotheses = self._hypotheses_of(null, alternative)
        null_fit = self._global_fit(null)
        # A strong line of the user's must not swap with the trial, or it would search outside the range.
        null_fit = replace(null_fit, placements=weak_placements(hypotheses, null_fit))
        if self.is_rough:
            replicates = rough_replicates(hypotheses, options, null_fit)
        else:
            # The pilot and the tables are in proportion to the replicates that will be fitted.
            count = self._planned_replicates(options)
            planned = options if count is None else replace(options, num=count, precision=None)
            replicates = prepare_as_given(hypotheses, planned, null_fit=null_fit)
        return replace(replicates, options=options, noise=self.noise, uncertainty=self.noise.uncertainty)

    def _global_fit(self, null: Model) -> GlobalFit:
        """The best fit of the continuum with some known lines.

        A local fit will do, unless the continuum has a rival minimum or a weak line, which may now go elsewhere.
        """
        known = self.continuum_fit
        if null is self.continuum or null.paths == self.continuum.paths:
            return known
        theta = self.local_fit(null).theta
        hypotheses = self._hypotheses_of(null, null)
        if len(known.rivals) or weak_placements(hypotheses, replace(known, theta=theta)):
            return fit_globally(null, hypotheses.likelihood, hypotheses.axes)
        return GlobalFit(theta, placements=(), rivals=np.empty((0, len(theta))))

    def _planned_replicates(self, options: Options) -> int | None:
        """How many replicates a test will need, if that is known in advance."""
        is_one_line = isinstance(self.target, Gaussians) and not self.target.lines.rest
        if is_one_line and has_gaussian_noise(self.hypotheses.likelihood) and may_use_formula(options):
            count = fewer_replicates(self.continuum.size)
            return count if count < FIRST_REPLICATES else None
        return options.num

    def _hypotheses_of(self, null: Model, alternative: Model) -> Hypotheses:
        return replace(self.hypotheses, null=null, alternative=alternative, source=None)

    def model_with(self, additions: Sequence[Addition], values: Values) -> Model:
        """The continuum with some lines, at these ``values`` where one is given."""
        return with_values(with_additions(self.spectrum, self.continuum, additions), values)

    def with_known_lines(self, additions: Sequence[Addition], values: Values) -> Model:
        """The same, with only the lines' strengths free."""
        return self.model_with([addition.held_at(values) for addition in additions], values)

    def local_fit(self, model: Model, scans: Sequence[Scan] = ()) -> LinearisedFit:
        """The best fit near a model's values. It is also begun again between the grid points of any ``scans``."""
        likelihood = self.hypotheses.likelihood
        theta = model.parameters.values
        start = LinearisedFit(compile_model(model, self._separator, theta[None]), likelihood, theta)
        optimiser = replace(start.optimiser, tolerance=_TOLERANCE)
        # Blended lines can creep for ever. Stopping short only understates the last one's T.
        fits = optimiser.minimise(likelihood.observed, theta[None], start.max_step)
        found = Progress(fits, start.max_step[None])
        Search(optimiser, WIDEST_MARGIN).refine(scans, likelihood.observed, found)
        return replace(start, theta=found.fits.theta[0])

    @cached_property
    def _separator(self) -> Separator:
        """It remembers what is linear in the continuum and in each line, from one step to the next."""
        return Separator()

    def minimum(self, model: Model) -> float:
        """The fit statistic of the observed data at a model's parameters' values."""
        return minimum_at(model, self.hypotheses.likelihood, model.parameters.values)


def begin_search(hypotheses: Hypotheses, wanted: LineSet | Shape, options: Options) -> LineSearch:
    """A search on the null, which is fitted first. It takes the errors as given."""
    assert hypotheses.spectrum is not None
    fit = fit_globally(hypotheses.null, hypotheses.likelihood, hypotheses.axes)
    continuum = at(hypotheses.null, fit.theta)
    backdrop = backdrop_of(hypotheses.spectrum, continuum, hypotheses.likelihood)
    target = (
        Gaussians(wanted, backdrop)
        if isinstance(wanted, LineSet)
        else ShapeTarget(roles_of(wanted, backdrop), backdrop)
    )
    # Counts usually scatter as they should. Stated errors seldom do, and the checks would have to be made again.
    is_rough = needs_treatment(hypotheses, options) and not hypotheses.likelihood.statistic.counts
    return LineSearch(hypotheses, options, target, continuum, fit, is_rough=is_rough)


def fitted_peaks(search: LineSearch) -> Iterator[Peak]:
    """The strongest peak, then the strongest with that in the null, and so on without end."""
    ratio, observed = search.first_replicates.ratio, search.first_replicates.observed
    null = at(search.continuum, observed.null_theta)
    trial_fit = ratio.setup.alternative.parameters.named(observed.alternative_theta)
    trial_statistic = observed.statistic
    additions: list[Addition] = []
    for number in count(1):
        additions.append(search.target.addition(f"line{number}", trial_fit))
        model = search.model_with(additions, {})
        start = min(with_values(model, values_of(null)), with_values(model, trial_fit), key=search.minimum)
        fit = search.local_fit(start, _scans_to_refine(search, model))
        alternative = at(model, fit.theta)
        statistic = max(search.minimum(null) - search.minimum(alternative), 0)
        if isinstance(ratio, ScannedRatio):
            trial_statistic = ratio.scanned_statistic(prediction(null))
        # The line in the model gains less than its trial if that was deeper than black.
        yield Peak(additions[-1], null, alternative, fit, statistic, min(trial_statistic, statistic + TIE))

        null = alternative
        trial_fit, trial_statistic = strongest_further(ratio.by_referee(), fit)


def search_steps(search: LineSearch, precision: float | None = None) -> Iterator[Step]:
    """Each of the `fitted_peaks` with its global p-value, which may have a rougher ``precision`` than the options'."""
    likelihood = search.hypotheses.likelihood
    distribution = search.first_distribution
    simulated_inverse_errors = likelihood.inverse_errors(prediction(search.continuum))
    earlier: list[Addition] = []
    for peak in fitted_peaks(search):
        inverse_errors = likelihood.inverse_errors(prediction(peak.null))
        is_outdated = _noise_has_changed(simulated_inverse_errors, inverse_errors)
        if is_outdated and _is_in_doubt(peak.tested_statistic, distribution):
            known = search.with_known_lines(earlier, values_of(peak.null))
            distribution = highest_peak(search.replicates_on(known), key=(len(earlier), 0))
            simulated_inverse_errors = inverse_errors
        with stage(
            search.options, f"Peak {len(earlier) + 1} has T = {peak.statistic:.5g}. Simulating the null"
        ):
            verdict = distribution.verdict(peak.tested_statistic, precision)
        yield Step(**vars(peak), verdict=verdict)
        earlier.append(peak.addition)


def _scans_to_refine(search: LineSearch, model: Model) -> list[Scan]:
    """A shape's scans, in the last columns of a model. A sharp edge has a minimum at every cell, as no Gaussian has."""
    if not isinstance(search.target, ShapeTarget):
        return []
    setup = search.first_replicates.ratio.setup
    columns = range(len(model.parameters) - len(setup.alternative.parameters), len(model.parameters))
    return [replace(scan, feature=scan.feature.renumbered(columns)) for scan in setup.scans]


def _noise_has_changed(old_inverse_errors: Array, new_inverse_errors: Array) -> bool:
    """Whether the bins' variances differ enough to change the distribution of T."""
    used = new_inverse_errors > 0
    log_variance_ratios = 2 * np.log(new_inverse_errors[used] / old_inverse_errors[used])
    return bool(np.abs(log_variance_ratios).mean() > _LOG_VARIANCE_CHANGE)


def _is_in_doubt(statistic: float, distribution: HighestPeak) -> bool:
    """Whether a somewhat different distribution of T could change the verdict on this one."""
    statistic = distribution.replicates.uncertainty.as_if_known(statistic)
    simulated = distribution.direct.statistics
    return bool(np.median(simulated) < statistic < _DOUBT_ENDS_AT_MULTIPLE * np.quantile(simulated, 0.99))

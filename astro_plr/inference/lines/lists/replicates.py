"""The set-up of the search for a list, from that for one free line. The draws of the null serve both."""

from dataclasses import dataclass, replace

import numpy as np

from astro_plr.core.arrays import Array
from astro_plr.core.parameters import Parameters
from astro_plr.core.problem import Hypotheses
from astro_plr.fitting.evaluate.compiled_model import CompiledModel
from astro_plr.fitting.evaluate.compiler import compile_model
from astro_plr.fitting.evaluate.linear_terms import Separator
from astro_plr.fitting.features.feature import Feature
from astro_plr.fitting.features.nesting import Nesting
from astro_plr.fitting.ratio.setup import Setup
from astro_plr.fitting.ratio.statistic import THOROUGH, BothFits, Effort, LikelihoodRatio
from astro_plr.inference.lines.line_set import LineSet
from astro_plr.inference.lines.rough import fits_from_scan
from astro_plr.inference.null.replicates import Replicates

from .scan import list_scan
from .terms import with_list


@dataclass(frozen=True, eq=False)
class ScannedRatio(LikelihoodRatio):
    """A test whose statistic is the highest T on the scan's grid, which is a few percent below the best fit's.

    Fitting a list to each replicate would take ten times as long. The test is exact as long as the observed data
    get the same statistic, from `scanned_statistic`.
    """

    def fit_replicates(self, data: Array, truth: Array) -> BothFits:
        null = self.fit_null(data, truth)
        failed = np.flatnonzero(~null.converged)
        if failed.size:
            null[failed] = self.without_short_cuts(THOROUGH).fit_null(data[failed], null.theta[failed])
        (scan,) = self.setup.scans
        peaks = scan.peaks(data, self.models.null.predict(null.theta), within=0, most=1)
        statistic = np.full(len(data), np.nan)
        statistic[peaks.owner] = np.maximum(peaks.height, 0) ** 2
        own_theta = np.zeros((len(data), len(scan.feature.columns)))
        own_theta[peaks.owner] = np.hstack([peaks.steps, scan.grid.points[peaks.point]])
        return BothFits(
            statistic=np.where(null.converged, statistic, np.nan),
            null_statistic=null.value + self.likelihood.statistic.offset(data),
            null_theta=null.theta,
            alternative_theta=np.hstack([null.theta, own_theta]),
        )

    def scanned_statistic(self, mean: Array) -> float:
        """The statistic of the observed data, whose best fit without the list is ``mean``."""
        statistics, _, _ = self.setup.scans[0].profile(self.likelihood.observed, mean[None])
        return float(statistics.max(initial=0))


def list_replicates(one_line: Replicates, hypotheses: Hypotheses, lines: LineSet) -> Replicates:
    """The set-up of ``hypotheses``, whose alternative is the null plus the trial of ``lines``."""
    setup = _list_setup(one_line.ratio.setup, hypotheses, lines)
    # A scan has no fits for a referee to check, so it needs models that are right without one.
    trusted = one_line.ratio.by_referee()
    models = trusted.models
    alternative = with_list(models.null, setup.alternative.parameters, _line_alone(trusted), lines)
    ratio = ScannedRatio(setup, replace(models, alternative=alternative), one_line.ratio.effort)
    thorough = ratio.without_short_cuts(Effort(moves_null_features=False))
    observed = fits_from_scan(thorough, one_line.observed.null_theta)
    return replace(one_line, hypotheses=hypotheses, ratio=ratio, observed=observed)


def _list_setup(one_line: Setup, hypotheses: Hypotheses, lines: LineSet) -> Setup:
    first = len(one_line.null.parameters)
    first_searched = first + lines.group_count
    parameters = Parameters(
        (*one_line.alternative.parameters[:first], *hypotheses.alternative.parameters[first:])
    )
    alternative = replace(hypotheses.alternative, parameters=parameters)
    (placement,) = one_line.placements
    (switch,) = placement.scan.feature.switches
    feature = Feature(
        switches=tuple(replace(switch, column=column) for column in range(first, first_searched)),
        searched=tuple(range(first_searched, len(parameters))),
    )
    searched = Parameters(parameters[first_searched:])
    reference = np.concatenate([one_line.reference[:first], np.zeros(lines.group_count), searched.values])
    placement = replace(
        placement,
        scan=list_scan(placement.scan, lines, feature, parameters),
        templates=replace(placement.templates, model=alternative, feature=feature, theta=reference),
        parameters=searched,
        ranges={parameter.name: (parameter.lower, parameter.upper) for parameter in searched},
        wider_limits={},
    )
    nesting = Nesting((feature,), one_line.nesting.shared)
    return replace(
        one_line, alternative=alternative, nesting=nesting, reference=reference, placements=(placement,)
    )


def _line_alone(ratio: LikelihoodRatio) -> CompiledModel:
    """The quick form of the one line, without the null."""
    setup, model = ratio.setup, ratio.models.alternative
    if not ratio.models.tabulated:
        # The true models are called whole, and a list needs the line's amplitude apart from its shape.
        model = compile_model(setup.alternative, Separator(), setup.examples())
    return replace(model, terms=[term for term in model.terms if setup.in_feature[term.amplitudes].any()])

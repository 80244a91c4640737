"""The quickest form of a test that passes its pilot and its audit."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from astro_plr.core.arrays import Array
from astro_plr.core.errors import ConvergenceError
from astro_plr.core.problem import Hypotheses
from astro_plr.fitting.scan.grid import TooManyTemplatesError
from astro_plr.fitting.scan.placement import Plan

from .audit import Audit, audit
from .fast_models import ACCURACY, FastModels, fast_models
from .global_fit import GlobalFit
from .pilot import tuned
from .setup import Setup, build_setup
from .statistic import THOROUGH, LikelihoodRatio

# The finer grid has this share of the mismatch, and so twice the points along each parameter.
_FINER = 0.25
# A table's guess at its own error can be several times too low at a kink.
_FINER_ACCURACY = ACCURACY / 10

PilotData = Callable[[Setup, FastModels], tuple[Array, Array]]
"""Gives data sets simulated from the null with these models, and their true parameters."""


@dataclass(frozen=True)
class CheckedRatio:
    """A test, its last audit, and the slower paths that it had to take."""

    ratio: LikelihoodRatio
    audit: Audit
    fallbacks: tuple[str, ...]

    @property
    def diagnostics(self) -> dict[str, Any]:
        """What a result records of the checks."""
        setup = self.ratio.setup
        coverages = [placement.coverage for placement in setup.placements]
        return {
            "audit": {
                "signals": len(self.audit.statistic),
                "passed": self.audit.is_clean,
                # Rounded, since the last digits depend on where the user started.
                "largest_loss": round(float(self.audit.faults.max(initial=0)), 3),
                "fallbacks": self.fallbacks,
            },
            "coverage": {
                "draws": sum(coverage.draws for coverage in coverages),
                "templates_added": sum(len(coverage.added) for coverage in coverages),
                "uncovered_share": max((coverage.uncovered_share for coverage in coverages), default=0.0),
            },
            "narrowed_limits": {
                name: ends for placement in setup.placements for name, ends in placement.wider_limits.items()
            },
        }


def checked_ratio(
    hypotheses: Hypotheses,
    expected_replicates: int,
    pilot_data: PilotData,
    for_posterior: bool = False,
    null_fit: GlobalFit | None = None,
) -> CheckedRatio:
    """The quickest test of these hypotheses whose audit is clean, or else the best that there is.

    The fallbacks are, in order: a referee or finer tables, the true models in their place, every peak on every bin,
    and a finer grid. Raises if the best audit is fatal. A caller that has the global ``null_fit`` can give it.
    """
    plan = Plan(for_posterior=for_posterior)
    # A referee checks only best fits, and a posterior needs tables that are right all over it.
    piloted = partial(_piloted, expected_replicates, pilot_data, not for_posterior)
    best = piloted(build_setup(hypotheses, plan, null_fit), ())
    if not best.audit.is_clean:
        best = _better(_with_every_peak(best), best)
    if not best.audit.is_clean:
        with suppress(TooManyTemplatesError):
            finer_setup = build_setup(hypotheses, replace(plan, mismatch_factor=_FINER), null_fit)
            finer = piloted(finer_setup, (*best.fallbacks, "finer grid"))
            best = _better(finer if finer.audit.is_clean else _with_every_peak(finer), best)
    if best.audit.is_fatal:
        lost = best.audit.missed + best.audit.failed_fits
        raise ConvergenceError(
            f"The search of {hypotheses.alternative.name} missed {lost} of "
            f"{len(best.audit.statistic) + best.audit.failed_fits} signals that were put in to check it, even on "
            "its slowest path, so no p-value can be trusted. Narrow the limits of its parameters, or freeze some."
        )
    best.ratio.models.commit()
    if best.ratio.stand_in is not None:
        best.ratio.stand_in.models.commit()
    return best


def _piloted(
    expected_replicates: int,
    pilot_data: PilotData,
    may_have_referee: bool,
    setup: Setup,
    fallbacks: tuple[str, ...],
) -> CheckedRatio:
    """The test with the pilot's short cuts, and its audit: on tables, if both find that they will do."""
    for accuracy, taken in ((ACCURACY, ()), (_FINER_ACCURACY, ("finer tables",))):
        models = fast_models(setup, expected_replicates, accuracy)
        ratio, tables_will_do = tuned(
            LikelihoodRatio(setup, models), *pilot_data(setup, models), may_have_referee
        )
        if tables_will_do:
            on_tables = audit(ratio)
            if on_tables.is_clean or not on_tables.blames_tables:
                return CheckedRatio(ratio, on_tables, (*fallbacks, *taken))
    models = fast_models(setup, expected_replicates, accuracy=None)
    ratio, _ = tuned(LikelihoodRatio(setup, models), *pilot_data(setup, models))
    return CheckedRatio(ratio, audit(ratio), (*fallbacks, "true models"))


def _with_every_peak(checked: CheckedRatio) -> CheckedRatio:
    """The same test, with each replicate searched as thoroughly as the observed data are."""
    ratio = replace(checked.ratio.without_short_cuts(THOROUGH), referee=checked.ratio.referee)
    return CheckedRatio(ratio, audit(ratio), (*checked.fallbacks, "every peak on every bin"))


def _better(slower: CheckedRatio, faster: CheckedRatio) -> CheckedRatio:
    return slower if slower.audit.is_better_than(faster.audit) else faster

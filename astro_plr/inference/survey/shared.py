"""One set-up, made for a leader, that fits all the members that are like it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from astro_plr.core.arrays import Array, Indices, chunks
from astro_plr.core.pvalues import critical_value
from astro_plr.fitting.ratio.search import WIDEST_MARGIN
from astro_plr.fitting.ratio.statistic import LikelihoodRatio, snapped, table_errors
from astro_plr.inference.null.outcomes import Outcomes, as_outcomes
from astro_plr.inference.null.replicates import prepare_as_given
from astro_plr.inference.ppp import NullDistribution
from astro_plr.running.options import Options
from astro_plr.running.workers import Workers

from .likeness import is_alike, traits_of
from .members import Members
from .noise import NoiseCheck
from .pvalues import shared_distribution
from .resuming import resumed

# A batch has about this many bins in all, and its traits take twenty numbers for each.
_BINS_IN_BATCH = 2**16
# Workers are handed this many batches at a time, which bounds the memory that the data take.
_BATCHES_AT_ONCE = 64
# The true models correct each T. If they change it by more than this, the tables have misplaced the minima too.
_LARGEST_CORRECTION = 0.3
# The leader's T as a member must be its own T to within this much, and this share besides.
_ALLOWED_DIFFERENCE = 0.05
_ALLOWED_SHARE = 0.005
# Nobody takes a larger p-value for a hint, so above this one only a member that looks odd has its noise measured.
_HINT_PVALUE = 0.1
# Among many members, a larger p-value is no detection. It may err on the safe side, which saves a new search.
_SIGNIFICANT_PVALUE = 0.01


@dataclass(frozen=True, eq=False)
class MemberFitter:
    """Fits batches of a family's data sets with ``ratio``, if they are like the leader, which has these ``traits``."""

    ratio: LikelihoodRatio
    traits: Array
    noise: NoiseCheck

    def __call__(self, data: Array) -> Outcomes:
        """Each member's "traits" and fits, and the `NoiseEffects` on it. An unlike one has no "statistic"."""
        ratio, count = self.ratio, len(data)
        null = ratio.fit_null(data, np.tile(ratio.setup.centre, (count, 1)))
        traits = traits_of(ratio, data, null.theta)
        traits[~null.converged] = np.nan
        outcomes = as_outcomes(
            traits=traits,
            statistic=np.full(count, np.nan),
            under_noise=np.full(count, np.nan),
            needs_own_test=np.zeros(count, bool),
            null_theta=null.theta,
            alternative_theta=np.tile(ratio.setup.reference, (count, 1)),
        )
        alike = np.flatnonzero(is_alike(traits, self.traits))
        if alike.size:
            fits = ratio.fit(data[alike], null.theta[alike])
            corrections = np.where(fits.statistic > 0, table_errors(ratio, data[alike], fits), 0)
            holds = fits.converged & (np.abs(corrections) < _LARGEST_CORRECTION)
            statistic = np.maximum(snapped(fits.statistic - corrections), 0)
            outcomes["statistic"][alike] = np.where(holds, statistic, np.nan)
            effects = self.noise.effects(ratio, data[alike], fits)
            outcomes["under_noise"][alike] = effects.statistic
            outcomes["needs_own_test"][alike] = effects.needs_own_test
            outcomes["null_theta"][alike] = fits.null.theta
            outcomes["alternative_theta"][alike] = fits.alternative.fits.theta
        return outcomes


@dataclass(frozen=True, eq=False)
class SharedTest:
    """What fits the members that are like a leader, and the leader's null ``distribution``, which is theirs too."""

    fitter: MemberFitter
    distribution: NullDistribution


def shared_test(members: Members, group: Indices, options: Options) -> SharedTest | None:
    """The set-up of a group's first member, for the others to share. None if these models do not allow that."""
    leader = int(group[0])
    own = on_all_bins = prepare_as_given(members.hypotheses(leader), options)
    data = members.measured(leader).data[None]
    if not _can_switch_off(own.ratio):
        return None
    if own.hypotheses.null.size < data.shape[2]:
        # A set-up is blind in the bins that its own data lack, where others may have a line.
        on_all_bins = prepare_as_given(members.on_all_bins(leader), options)
    # The pilot's short cuts were checked only on the leader's noise, and on data without a feature.
    effort = replace(
        on_all_bins.ratio.effort,
        careful=True,
        moves_null_features=True,
        only_swaps=False,
        margin=WIDEST_MARGIN,
    )
    ratio = on_all_bins.ratio.without_short_cuts(effort)
    (traits,) = traits_of(ratio, data, ratio.fit_null(data, ratio.setup.centre[None]).theta)

    # A leader never leads twice, so its number can name its random numbers.
    distribution = shared_distribution(own, len(group), key=(leader,))
    noise = NoiseCheck(
        replace(on_all_bins.hypotheses, null=ratio.setup.null, alternative=ratio.setup.alternative),
        replace(options, checkpoint=None),
        high_statistic=critical_value(distribution.direct.statistics, _HINT_PVALUE),
        significant_statistic=critical_value(distribution.direct.statistics, _SIGNIFICANT_PVALUE),
    )
    fitter = MemberFitter(ratio, traits, noise)
    difference = fitter(data)["statistic"][0] - own.observed.statistic
    is_same = abs(difference) < _ALLOWED_DIFFERENCE + _ALLOWED_SHARE * own.observed.statistic
    return SharedTest(fitter, distribution) if is_same else None


def _can_switch_off(ratio: LikelihoodRatio) -> bool:
    """Whether the alternative contains the null. If not, the distribution of T depends on everything."""
    nesting, parameters = ratio.setup.nesting, ratio.setup.alternative.parameters
    are_optional = all(
        parameters[switch.column].lower <= switch.off <= parameters[switch.column].upper
        for switch in nesting.switches
    )
    have_switches = all(feature.switches for feature in nesting.features)
    return nesting.shared is not None and bool(nesting.features) and have_switches and are_optional


def fit_members(
    fitter: MemberFitter, members: Members, group: Indices, options: Options
) -> Iterator[Outcomes]:
    """The fitter's outcomes for a group, in batches."""
    batches = [group[rows] for rows in chunks(len(group), fitter.ratio.setup.null.size, _BINS_IN_BATCH)]
    fit_from = partial(_fit_from, Workers(fitter, options), members, batches)
    return resumed(options, f"members/{group[0]}", fit_from)


def _fit_from(workers: Workers, members: Members, batches: list[Indices], first: int) -> Iterator[Outcomes]:
    for start in range(first, len(batches), _BATCHES_AT_ONCE):
        yield from workers.map(
            [data_of(members, batch) for batch in batches[start : start + _BATCHES_AT_ONCE]]
        )


def data_of(members: Members, group: Indices) -> Array:
    """The data sets of some members of one family."""
    return np.array([members.measured(index).data for index in group.tolist()])

"""The commands that Sherpa users type."""

import copy
import logging
from collections.abc import Iterable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

from sherpa.ui.utils import Session

from ..core.errors import InputError
from ..inference.options import Options, RandomSource, seed_from
from ..inference.ppp import calibrate_likelihood_ratio
from ..inference.ppp_result import PPPResult
from ..sampling import Sampler
from . import private
from .hypotheses import Source, build_hypotheses, choose_session
from .private import Id

_latest: WeakKeyDictionary[object, PPPResult] = WeakKeyDictionary()
_TEST_OPTIONS = ("precision", "rng", "sampler", "priors", "progress")


def calc_ppp(
    null_model: Source,
    alt_model: Source,
    conv_model: Any = None,
    id: Id | None = None,
    otherids: Iterable[Id] = (),
    *,
    num: int | None = None,
    precision: float | None = None,
    rng: RandomSource = None,
    sampler: str | Sampler = "slice",
    priors: Mapping[Any, Any] | None = None,
    numcores: int | None = None,
    progress: bool | None = None,
    session: Session | None = None,
) -> PPPResult:
    """The p-value of the likelihood-ratio test, by posterior-predictive simulation (Protassov et al. 2002).

    T is the null's best fit statistic less the alternative's. Data sets are simulated at draws from the
    null's posterior, each gets the same global search as the real one, and p = (k + 1) / (n + 1) when k of
    the n reach the observed T. The session and its models are left as they were.

    Parameters
    ----------
    null_model, alt_model
        Source expressions, or dicts from data set id to expression. Responses, PSFs, background models,
        filters, grouping, links, limits, priors and the statistic come from the session.
    conv_model
        A convolution to apply to both. The session's own response or PSF is applied without it.
    id, otherids
        The data sets. By default, all that ``fit()`` would use.
    num
        The number of data sets to simulate.
    precision
        Instead of ``num``, the relative error that the p-value should reach. With neither it is 0.1, with
        at least 2,000 and at most 20,000 simulations.
    rng
        A seed or a `numpy.random.Generator`. By default, the session's ``get_rng()``.
    sampler
        ``"slice"``, or an object that follows `astro_plr.sampling.Sampler`.
    priors
        From parameter, or its full name, to a frozen `scipy.stats` distribution. Adds to ``set_prior``.
    numcores
        The number of processes. By default, all cores when the work is long. It never changes the result.
    progress
        Whether to show a progress bar. By default, on a terminal or in a notebook when the work is long.
    session
        A Sherpa session other than that of `sherpa.astro.ui` or `sherpa.ui`.

    Examples
    --------
    >>> print(calc_ppp(pl, pl + line, num=10_000, rng=1))
    """
    session = choose_session(session, null_model)
    if rng is None:
        # Without set_rng, Sherpa draws from NumPy's global generator.
        rng = session.get_rng() or private.global_generator()
    options = Options(seed_from(copy.deepcopy(rng)), num, precision, sampler, numcores, progress)
    hypotheses = build_hypotheses(session, null_model, alt_model, conv_model, id, otherids, priors)
    result = calibrate_likelihood_ratio(hypotheses, options)
    # The caller's generator moves on only now, so that an error leaves it as it was.
    seed_from(rng)
    _latest.pop(private.lifetime(session), None)
    _latest[private.lifetime(session)] = result
    return result


def get_ppp_results(*, session: Session | None = None) -> PPPResult | None:
    """The result of the last `calc_ppp` or `plot_ppp`, or None if there has been none since ``clean()``."""
    if session is not None:
        return _latest.get(private.lifetime(session))
    current = [private.lifetime(session) for session in private.ui_sessions()]
    return next((result for key, result in reversed(list(_latest.items())) if key in current), None)


def plot_ppp(
    null_model: Source | None = None,
    alt_model: Source | None = None,
    conv_model: Any = None,
    id: Id | None = None,
    otherids: Iterable[Id] = (),
    num: int | None = None,
    bins: int = 40,
    numcores: int | None = None,
    replot: bool = False,
    overplot: bool = False,
    clearwindow: bool = True,
    *,
    session: Session | None = None,
    **keywords: Any,
) -> None:
    """Run `calc_ppp`, report it, and plot the null distribution of T. The arguments are ``plot_pvalue``'s.

    With ``replot``, or with no models, the last result is plotted again. Keywords that `calc_ppp` does not
    take style the histogram: ``xlog``, ``ylog``, and those of `matplotlib.pyplot.stairs`.

    Examples
    --------
    >>> plot_ppp(pl, pl + line)
    >>> get_ppp_results().pvalue
    """
    import matplotlib.pyplot as plt
    from matplotlib.patches import StepPatch

    options = {name: keywords.pop(name) for name in _TEST_OPTIONS if name in keywords}
    unknown = [
        key for key in keywords if key not in ("xlog", "ylog") and not hasattr(StepPatch, f"set_{key}")
    ]
    if unknown:
        raise InputError(f"plot_ppp does not know the keyword {unknown[0]!r}.")
    if replot or (null_model is None and alt_model is None):
        result = get_ppp_results(session=session)
        if result is None:
            raise InputError(
                "There is no result to plot again. Give plot_ppp a null and an alternative model."
            )
    else:
        models = (null_model, alt_model, conv_model)
        result = calc_ppp(*models, id, otherids, num=num, numcores=numcores, session=session, **options)
        logging.getLogger("sherpa").info("%s", result)
    if clearwindow and not overplot:
        plt.clf()
    result.plot(plt.gca(), bins=bins, **keywords)
    if plt.isinteractive():
        plt.draw()

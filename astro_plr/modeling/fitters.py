"""Fitters for wherever astropy's own are used.

astropy imports this module as it loads, so the work is in `fitting`, which is imported on first use.
"""

from typing import Any, ClassVar

from astropy.modeling.core import Model
from astropy.modeling.fitting import Fitter

_NOT_NEEDED = ("acc", "epsilon", "estimate_jacobian")


class _Fitter(Fitter):
    supported_constraints: ClassVar[list[str]] = ["fixed", "tied", "bounds"]

    def __init__(self) -> None:
        self.fit_info: dict[str, Any] = {}

    def __call__(
        self,
        model: Model,
        x: Any,
        y: Any = None,
        z: Any = None,
        weights: Any = None,
        maxiter: int | None = None,
        *,
        filter_non_finite: bool = False,
        inplace: bool = False,
        **keywords: Any,
    ) -> Model:
        """Fit ``model`` to ``(x, y)``, ``(x, y, z)`` or a spectrum, and return a fitted copy.

        ``weights`` are inverse uncertainties, and 0 leaves a value out, as ``filter_non_finite`` does a NaN.
        astropy's ``maxiter``, ``acc``, ``epsilon`` and ``estimate_jacobian`` are accepted and not needed: the fit
        runs until it has converged. Other keywords are those of `Dataset`. ``fit_info["param_cov"]`` is the
        covariance of the free parameters.
        """
        from . import fitting

        data = tuple(own for own in (x, y, z) if own is not None)
        keywords = {name: value for name, value in keywords.items() if name not in _NOT_NEEDED}
        if filter_non_finite:
            keywords["mask"] = fitting.not_finite(data[-1], weights) | keywords.get("mask", False)
        outcome = self._fit(fitting, model, data, weights, keywords)
        fitted, self.fit_info = fitting.apply(outcome, model, data, inplace)
        return fitted

    def _fit(
        self, fitting: Any, model: Model, data: tuple[Any, ...], weights: Any, keywords: dict[str, Any]
    ) -> Any:
        raise NotImplementedError


class PoissonFitter(_Fitter):
    """Maximum likelihood for counts (Cash 1979), or the posterior's mode where a ``Parameter.prior`` is set.

    Counts carry their own errors, so of the ``weights`` only the zeros matter.

    Examples
    --------
    >>> fitted = PoissonFitter()(continuum + line, x, counts)
    """

    def _fit(
        self, fitting: Any, model: Model, data: tuple[Any, ...], weights: Any, keywords: dict[str, Any]
    ) -> Any:
        return fitting.fit_counts(model, data, weights, keywords)


class _TestFitter(_Fitter):
    test: ClassVar[str]

    def __init__(self, null_model: Model, **options: Any) -> None:
        super().__init__()
        self.null_model, self.options = null_model, options

    def _fit(
        self, fitting: Any, model: Model, data: tuple[Any, ...], weights: Any, keywords: dict[str, Any]
    ) -> Any:
        return fitting.fit_and_test(self.test, self.null_model, model, data, weights, self.options | keywords)


class PLRFitter(_TestFitter):
    """The global best fit, with its `PLRResult` against ``null_model`` in ``fit_info["plr"]``.

    Each free ``Parameter.posterior`` gets its draws. The ``options`` are those of `plr_test`.

    Examples
    --------
    >>> fitter = PLRFitter(continuum)
    >>> fitted = fitter(continuum + line, x, counts)
    """

    test = "plr"


class PPPFitter(_TestFitter):
    """The global best fit, with its `PPPResult` against ``null_model`` in ``fit_info["ppp"]``.

    Each free ``Parameter.posterior`` gets its draws. The ``options`` are those of `ppp_test`.

    Examples
    --------
    >>> fitter = PPPFitter(continuum, num=5000)
    >>> fitted = fitter(continuum + line, x, counts)
    """

    test = "ppp"

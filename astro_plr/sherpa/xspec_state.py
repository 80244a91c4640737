"""XSPEC keeps its abundances, cross-sections, cosmology and xset strings outside its models."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from sherpa.models import Model


def _loaded_xspec() -> Any:
    """Sherpa's XSPEC module, or None if it has not been imported, in which case no model can be from it."""
    return sys.modules.get("sherpa.astro.xspec")


def uses_xspec(models: Iterable[Model]) -> bool:
    """Whether any part of these models is XSPEC's."""
    xspec = _loaded_xspec()
    if xspec is None:
        return False
    return any(isinstance(part, xspec.XSModel) for model in models for part in model.get_parts())


def is_xspec_multiplier(model: Model) -> bool:
    """Whether this is one of XSPEC's multiplicative models."""
    xspec = _loaded_xspec()
    return xspec is not None and isinstance(model, xspec.XSMultiplicativeModel)


def xspec_settings() -> dict[str, Any] | None:
    """All of XSPEC's settings that can change a model's values, or None without XSPEC."""
    xspec = _loaded_xspec()
    if xspec is None:
        return None
    return {name: setting for name, setting in xspec.get_xsstate().items() if name != "chatter"}


class WithXspecState:
    """A function that, when it is unpickled by a worker, first sets XSPEC as it was here."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)

    def __reduce__(self) -> tuple:
        return _after_setting_xspec, (_loaded_xspec().get_xsstate(), self._function)


def _after_setting_xspec(state: dict[str, Any], function: Callable[..., Any]) -> Callable[..., Any]:
    from sherpa.astro import xspec

    xspec.set_xsstate(state)
    return function

"""XSPEC keeps its abundances, cross-sections and cosmology outside its models. They must travel with them."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

_MODULE = "sherpa.astro.xspec"


def _restored(state: dict[str, Any], function: Callable[..., Any]) -> Callable[..., Any]:
    importlib.import_module(_MODULE).set_xsstate(state)
    return function


class WithXspecState:
    """A function that, when it is unpickled by a worker, first sets XSPEC as it was here."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)

    def __reduce__(self) -> tuple:
        return _restored, (sys.modules[_MODULE].get_xsstate(), self._function)


def carrying_state(model: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    xspec = sys.modules.get(_MODULE)
    uses_xspec = xspec is not None and any(isinstance(part, xspec.XSModel) for part in model.get_parts())
    return WithXspecState(function) if uses_xspec else function

"""The tests for astropy.modeling scripts."""

from typing import TYPE_CHECKING, Any

# astropy imports the fitters as it loads. Letting it load first makes either order of imports work.
import astropy.modeling  # noqa: F401

from .fitters import PLRFitter, PoissonFitter, PPPFitter

if TYPE_CHECKING:
    from .commands import goodness, plr_test, ppp_test
    from .data import Dataset
    from .searches import search_lines, upper_limit

__all__ = [
    "Dataset",
    "PLRFitter",
    "PPPFitter",
    "PoissonFitter",
    "goodness",
    "plr_test",
    "ppp_test",
    "search_lines",
    "upper_limit",
]


def __getattr__(name: str) -> Any:
    # The rest loads on first use, so that every user of astropy.modeling does not pay for it.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import commands, searches

    return getattr(commands if hasattr(commands, name) else searches, name)

"""Is this line, source or planet real? Calibrated likelihood-ratio tests for Sherpa and astropy."""

from .core.errors import ConvergenceError, InputError, ModelError
from .inference.limit_result import UpperLimitResult
from .inference.plr_result import PLRResult
from .inference.ppp_result import PPPResult
from .inference.roc_result import ROCResult
from .inference.search_result import SearchResult
from .inference.storage import read
from .inference.survey import SurveyResult

__all__ = [
    "ConvergenceError",
    "InputError",
    "ModelError",
    "PLRResult",
    "PPPResult",
    "ROCResult",
    "SearchResult",
    "SurveyResult",
    "UpperLimitResult",
    "read",
]

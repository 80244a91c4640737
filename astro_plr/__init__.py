"""Is this line or source real? Calibrated likelihood-ratio tests for Sherpa."""

from .core.errors import ConvergenceError, InputError, ModelError
from .inference.plr_result import PLRResult
from .inference.ppp_result import PPPResult
from .inference.roc_result import ROCResult
from .inference.storage import read

__all__ = ["ConvergenceError", "InputError", "ModelError", "PLRResult", "PPPResult", "ROCResult", "read"]

"""Is this line or source real? Calibrated likelihood-ratio tests for Sherpa."""

from .core.errors import ConvergenceError, InputError, ModelError
from .inference.ppp_result import PPPResult
from .inference.storage import read

__all__ = ["ConvergenceError", "InputError", "ModelError", "PPPResult", "read"]

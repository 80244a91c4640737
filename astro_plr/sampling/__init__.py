"""The sampler adapter and its back ends."""

from .adapter import Chains, sample
from .protocol import Sampler, Target
from .slice import SliceSampler

__all__ = ["Chains", "Sampler", "SliceSampler", "Target", "sample"]

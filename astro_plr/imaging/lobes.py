"""How far a source's influence on the map reaches."""

import numpy as np

from .sequence import ImageSequence, Source

# Shares of a source's peak: what the speckle model spreads along its track, and what is negligible.
_SELF_SUBTRACTION, _NEGLIGIBLE = 0.3, 0.01
# The share of a source's pattern that an imperfect PSF may leave behind.
_MISMATCH = 0.2


def _pattern(sequence: ImageSequence, source: complex, point: complex) -> float:
    """The most that a source can put into the map at another point, as a share of its own peak."""
    here, there = (own - complex(*sequence.center) for own in (source, point))
    # What the speckle model takes from a source is spread along its track, and in radius between channels.
    stretch, turn = sequence.magnifications.max(), np.radians(sequence.rotation)
    angle = np.clip(np.angle(there * np.conj(here)), -turn, turn) + np.angle(here)
    ghost = np.clip(abs(there), abs(here) / stretch, abs(here) * stretch) * np.exp(1j * angle)
    direct, spread = (
        sequence.profile.envelope(abs(there - own) - sequence.resolution / 2) for own in (here, ghost)
    )
    return max(direct, _SELF_SUBTRACTION * spread)


def disturbs(sequence: ImageSequence, source: Source, point: complex) -> bool:
    return _pattern(sequence, source.point, point) >= _NEGLIGIBLE


def could_leave(sequence: ImageSequence, source: Source, other: Source) -> bool:
    """Whether the other is faint enough to be what is left when the source is subtracted."""
    bright, faint = (np.maximum(own.flux, 0).sum() for own in (source, other))
    return bool(faint <= _MISMATCH * _pattern(sequence, source.point, other.point) * bright)

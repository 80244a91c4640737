"""How far a source's influence on the map reaches, and what an imperfect PSF can leave of it."""

from collections.abc import Sequence

import numpy as np

from .sequence import ImageSequence, Source

# Shares of a source's peak: what the speckle model spreads along its track, and what is negligible.
_SELF_SUBTRACTION, _NEGLIGIBLE = 0.3, 0.01
# Shares of a source that may survive its subtraction: of its own image, and of what is spread.
_MISMATCH, _SPREAD_MISMATCH = 0.2, 0.03
# In FWHM.
_CLOSE = 3.0


def _direct(sequence: ImageSequence, source: complex, point: complex) -> float:
    """The most that a source's own image puts at another point, as a share of its peak."""
    return sequence.profile.envelope(abs(point - source) - sequence.resolution / 2)


def _spread(sequence: ImageSequence, source: complex, point: complex) -> float:
    """The same for what the speckle model spreads along its track, and in radius between channels."""
    here, there = (own - complex(*sequence.center) for own in (source, point))
    stretch, turn = sequence.magnifications.max(), np.radians(sequence.rotation)
    angle = np.clip(np.angle(there * np.conj(here)), -turn, turn) + np.angle(here)
    ghost = np.clip(abs(there), abs(here) / stretch, abs(here) * stretch) * np.exp(1j * angle)
    return _SELF_SUBTRACTION * _direct(sequence, ghost, there)


def disturbs(sequence: ImageSequence, source: Source, point: complex) -> bool:
    return max(own(sequence, source.point, point) for own in (_direct, _spread)) >= _NEGLIGIBLE


def side_lobes(sequence: ImageSequence, sources: Sequence[Source]) -> list[bool]:
    """Whether each source is faint enough to be what is left of a brighter one."""
    flux = np.array([np.maximum(own.flux, 0).sum() for own in sources])
    lobes, points = np.zeros(len(sources), bool), np.array([own.point for own in sources])
    for source, own_flux in zip(sources, flux, strict=True):
        direct, spread = np.transpose(
            [[share(sequence, source.point, point) for share in (_direct, _spread)] for point in points]
        )
        left = flux <= _MISMATCH * direct * own_flux
        # Leftovers beside the source show that the PSF is imperfect, and so that more will be spread.
        doubtful = left.any() | (np.abs(points - source.point) < _CLOSE * sequence.resolution)
        lobes |= left | (flux <= spread * own_flux * np.where(doubtful, _MISMATCH, _SPREAD_MISMATCH))
    return lobes.tolist()

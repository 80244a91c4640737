"""What a blind search looks for, from the user's keywords and the instrument's resolution."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.lines import SIGMA_PER_FWHM, SPEED_OF_LIGHT, LineSet, Profiles
from ..core.spectrum import Spectrum

_FLUXES = {"both": (-np.inf, np.inf), "emission": (0.0, np.inf), "absorption": (-np.inf, 0.0)}
_WIDEST_IN_RESOLUTIONS, _WIDEST_SHARE_OF_BAND = 30, 0.1
_VELOCITIES = (-3000.0, 3000.0)
_MOST_LISTED_LINES = 30


def probability(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{name} must be a probability between 0 and 1, not {value!r}.")
    return float(value)


def numbers(name: str, value: Any) -> Array:
    try:
        values = np.atleast_1d(np.asarray(value, float))
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if values.ndim != 1 or not values.size or not np.isfinite(values).all():
        raise InputError(f"{name} must be one or more finite numbers, not {value!r}.")
    return values


def _range(name: str, value: Any) -> tuple[float, float]:
    if len(ends := numbers(name, value)) > 2:
        raise InputError(f"{name} must be a number or (low, high), not {value!r}.")
    return float(ends.min()), float(ends.max())


def line_set(
    spectrum: Spectrum | None,
    position: Any = None,
    fwhm: Any = None,
    sign: str = "both",
    lines: Any = None,
    velocity: Any = None,
    axis: str | None = None,
) -> LineSet:
    if spectrum is None:
        raise InputError(
            "A line search needs spectra, all in the same units, and a source model to which a line can be added: "
            "not an image, a model with pile-up, or one that already holds its response."
        )
    if sign not in _FLUXES:
        raise InputError(f"sign must be one of {', '.join(map(repr, _FLUXES))}, not {sign!r}.")
    band = spectrum.axis.lower, spectrum.axis.upper
    if lines is None:
        if velocity is not None:
            raise InputError("velocity belongs to a list of lines. Give their positions at rest as lines.")
        low, high = band if position is None else _range("position", position)
        if low > band[1] or high < band[0]:
            raise InputError(
                f"position, {low:g} to {high:g}, lies outside the data's {band[0]:g} to {band[1]:g}."
            )
        place = max(low, band[0]), min(high, band[1])
        return LineSet(spectrum, _FLUXES[sign], place, _widths(spectrum, fwhm, np.linspace(*place, 15)))
    if position is not None:
        raise InputError("Give position for a blind search or lines for a list, not both.")
    if spectrum.is_wavelength is None:
        if axis not in ("wavelength", "energy"):
            raise InputError('A velocity needs to know the axis: give axis="wavelength" or axis="energy".')
        spectrum = replace(spectrum, is_wavelength=axis == "wavelength")
    rest, place = (
        np.unique(numbers("lines", lines)),
        _range("velocity", _VELOCITIES if velocity is None else velocity),
    )
    if len(rest) > _MOST_LISTED_LINES:
        raise InputError(f"lines has {len(rest)} positions, and the most is {_MOST_LISTED_LINES}.")
    if max(map(abs, place)) >= SPEED_OF_LIGHT:
        raise InputError(f"velocity is in km/s, and must be below the speed of light, not {velocity!r}.")
    found = LineSet(spectrum, _FLUXES[sign], place, (0, 0), tuple(rest.tolist()))
    ends = np.sort([found.positions(end) for end in place], axis=0)
    if (outside := rest[(ends[0] > band[1]) | (ends[1] < band[0])]).size:
        raise InputError(f"The line at {outside[0]:g} stays outside the data's {band[0]:g} to {band[1]:g}.")
    widths = _widths(spectrum, fwhm, np.clip(ends.mean(0), *band))
    return LineSet(spectrum, _FLUXES[sign], place, widths, found.rest)


def _widths(spectrum: Spectrum, fwhm: Any, positions: Array) -> tuple[float, float]:
    """By default, from unresolved to many times the instrument's own width."""
    narrowest = float(min(np.quantile(own.widths, 0.1) for own in spectrum.sightlines))
    if fwhm is not None:
        low, high = _range("fwhm", fwhm)
        if low < 0 or high > spectrum.axis.span:
            raise InputError(
                f"fwhm must lie between 0 and the band's width, {spectrum.axis.span:g}, not {fwhm!r}."
            )
        return max(low, min(narrowest, high)), high
    resolutions = []
    for own in spectrum.sightlines:
        profiles, centres = Profiles(own), spectrum.axis.centres[own.path.bins]
        rows = abs(profiles(positions, 0 * positions, False) @ profiles.response).toarray()
        order = np.argsort(centres)
        for row in rows[rows.any(1)]:
            quartiles = np.interp(
                [0.25, 0.75], (np.cumsum(row[order]) - row[order] / 2) / row.sum(), centres[order]
            )
            resolutions.append(np.ptp(quartiles) / 1.349 / SIGMA_PER_FWHM)
    resolution = max(float(np.median(resolutions or [0])), narrowest)
    widest = min(_WIDEST_IN_RESOLUTIONS * resolution, _WIDEST_SHARE_OF_BAND * spectrum.axis.span)
    return min(narrowest, widest), widest

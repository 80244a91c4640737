"""Figures of the results about a sequence."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from .contrast_result import ContrastCurve
from .detection_result import Detection
from .result import SequenceResult

_MOST_LABELLED = 6


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _label_flux(ax: Axes, result: SequenceResult) -> None:
    ax.set_ylabel(f"flux in one FWHM ({result.settings['unit'] or 'units of the cube'})", parse_math=False)


def _threshold(sigma: float, alpha: float) -> str:
    return rf"{sigma:.1f}$\sigma$ (full-field p = {alpha:.2g})"


def plot_map(result: Detection, ax: Axes | None) -> Axes:
    ax, fwhm = _axes(ax), np.median(result.settings["fwhm"])
    limit = np.ceil(result.threshold) + 1
    colours = plt.get_cmap("RdBu_r").with_extremes(bad="0.8")
    image = ax.imshow(
        result.significance, colours, origin="lower", vmin=-limit, vmax=limit, interpolation="nearest"
    )
    bar = ax.figure.colorbar(image, ax=ax, label="local significance (sigma)", extend="max")
    bar.ax.axhline(result.threshold, color="k")
    ax.plot(*result.settings["center"], "k+")
    for number, source in enumerate(result.sources, 1):
        ax.add_patch(Circle((source["x"], source["y"]), fwhm, fill=False, linewidth=1.2))
        side = 1 if source["x"] < 0.75 * result.significance.shape[1] else -1
        ax.text(
            source["x"] + side * 1.4 * fwhm,
            source["y"],
            str(number) + rf": {source['sigma_local']:.1f}$\sigma$" * (len(result.sources) <= _MOST_LABELLED),
            ha="left" if side > 0 else "right",
            va="center",
            bbox={"facecolor": "w", "alpha": 0.8, "edgecolor": "none", "pad": 1.5},
        )
    count = len(result.sources)
    title = f"{count or 'No'} candidate{'s' * (count > 1)} above "
    title += _threshold(result.threshold, result.settings["alpha"])
    ax.set_title(
        title + "\nAngles of the opposite sign show a source" * bool(result.opposite_sign), fontsize="medium"
    )
    ax.set(xlabel="x (pixels)", ylabel="y (pixels)")
    return ax


def plot_spectrum(result: Detection, candidate: int, ax: Axes | None) -> Axes:
    ax, source, wavelengths = _axes(ax), result.sources[candidate], result.settings["wavelengths"]
    ax.errorbar(
        wavelengths or range(len(source["flux"])), source["flux"], source["flux_error"], fmt="o", capsize=2
    )
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.set_xlabel("wavelength" if wavelengths else "channel")
    if not wavelengths:
        ax.locator_params("x", integer=True, min_n_ticks=1)
    _label_flux(ax, result)
    ax.set_title(f"Candidate at x = {source['x']:.2f}, y = {source['y']:.2f}", fontsize="medium")
    return ax


def plot_contrast(result: ContrastCurve, ax: Axes | None, style: dict[str, Any]) -> Axes:
    ax, star = _axes(ax), result.star_flux
    ax.semilogy(result.separation.value, result.limits, **({"marker": "o"} | style))
    ax.set_xlabel(f"separation ({result.separation.unit})")
    _label_flux(ax, result)
    if np.isfinite(star) and not ax.child_axes:
        ax.secondary_yaxis(
            "right",
            functions=(lambda flux: np.divide(flux, star), lambda contrast: np.multiply(contrast, star)),
        ).set_ylabel("contrast")
    title = f"{100 * result.completeness:g}% of sources pass {_threshold(result.sigma, result.alpha)}"
    ax.set_title(title, fontsize="medium")
    ax.grid(alpha=0.3)
    return ax

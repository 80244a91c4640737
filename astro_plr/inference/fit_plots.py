"""Figures of the data, the two best fits and the residuals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from ..core.arrays import Array

_FEWEST_POINTS, _MOST_POINTS = 25, 110
_ZOOM_WIDTHS = 6


def plot_curve(curve: Mapping[str, Any], figure: FigureBase) -> None:
    """One of a result's ``curves``."""
    if "y" in curve:
        _plot_image(curve, figure)
        return
    order = np.argsort(curve["x"])
    bins = {name: own[order] for name, own in curve.items() if isinstance(own, np.ndarray)}
    bins.setdefault("width", np.ones(len(order)))
    windows = [slice(None), *_close_up(bins)]
    axes = figure.subplots(
        2,
        len(windows),
        sharex="col",
        squeeze=False,
        height_ratios=(2.2, 1),
        width_ratios=(2, 1)[: len(windows)],
    )
    for (top, bottom), window in zip(axes.T, windows, strict=True):
        most = _MOST_POINTS if window == slice(None) else _MOST_POINTS // 3
        _plot_spectrum(_merged({name: own[window] for name, own in bins.items()}, most), top, bottom)
        bottom.set_xlabel(curve.get("x_label", "x"), parse_math=False)
    axes[0, 0].set_ylabel(curve.get("data_label", "data"), parse_math=False)
    axes[1, 0].set_ylabel(r"residual ($\sigma$)")
    axes[0, 0].legend()
    if len(windows) > 1:
        axes[0, 1].set_title("where the fits differ most", fontsize="medium")


def _close_up(bins: Mapping[str, Array]) -> list[slice]:
    """The surroundings of a feature that is too narrow to see in the whole spectrum."""
    pull = np.abs(bins["alternative"] - bins["null"]) / bins["error"]
    peak = int(pull.argmax())
    low = np.flatnonzero(pull <= pull[peak] / 2)
    width = low[low > peak].min(initial=len(pull)) - low[low < peak].max(initial=-1) - 1
    reach = max(_ZOOM_WIDTHS * width // 2, 10)
    return [slice(max(peak - reach, 0), peak + reach + 1)] * bool(pull[peak] > 1e-3 and 6 * reach < len(pull))


def _merged(bins: Mapping[str, Array], most: int) -> dict[str, Array]:
    """Neighbouring bins added up for display, as values per unit of width."""
    size = len(bins["x"])
    signal = np.sqrt(((bins["null"] / bins["error"]) ** 2).sum())
    # Fewer points where there are few counts, so that each has about three.
    points = min(most, max(signal**2 / 3, _FEWEST_POINTS))
    starts = np.arange(0, size, int(np.ceil(size / points)))

    def total(values: Array) -> Array:
        return np.add.reduceat(values, starts)

    width = total(bins["width"])
    merged = {name: total(bins[name]) / width for name in ("data", "null", "alternative")}
    return merged | {
        "x": total(bins["x"] * bins["width"]) / width,
        "error": np.sqrt(total(bins["error"] ** 2)) / width,
    }


def _plot_spectrum(bins: Mapping[str, Array], top: Axes, bottom: Axes) -> None:
    x, null, error = bins["x"], bins["null"], bins["error"]
    points: dict[str, Any] = {
        "fmt": "o",
        "markersize": 2.5,
        "color": "0.3",
        "ecolor": "0.7",
        "elinewidth": 0.8,
    }
    top.errorbar(x, bins["data"], error, label="data", zorder=1, **points)
    bottom.errorbar(x, (bins["data"] - null) / error, 1, zorder=1, **points)
    top.plot(x, null, color="C0", label="null", zorder=3)
    bottom.axhline(0, color="C0", zorder=3)
    if not np.array_equal(bins["alternative"], null):
        top.plot(x, bins["alternative"], color="C3", label="alternative")
        bottom.plot(x, (bins["alternative"] - null) / error, color="C3")
    if null.min() > 0 and null.max() > 20 * np.quantile(null, 0.2):
        top.set_yscale("log")
        top.set_ylim(bottom=max(null.min() / 3, null.max() / 1e4))


def _plot_image(curve: Mapping[str, Any], figure: FigureBase) -> None:
    (xs, columns), (ys, rows) = (np.unique(curve[name], return_inverse=True) for name in ("x", "y"))
    panels = {name: curve[name] for name in ("data", "null", "alternative")}
    panels["(data - null) / error"] = (curve["data"] - curve["null"]) / curve["error"]
    reach = np.abs(panels["(data - null) / error"]).max()
    for ax, (name, values) in zip(figure.subplots(2, 2).flat, panels.items(), strict=True):
        scale: dict[str, Any] = {"vmin": curve["data"].min(), "vmax": curve["data"].max()}
        if name not in curve:
            scale = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
        if len(xs) * len(ys) > 20 * len(values):
            shown: Any = ax.scatter(curve["x"], curve["y"], c=values, s=8, **scale)
        else:
            image = np.full((len(ys), len(xs)), np.nan)
            image[rows, columns] = values
            shown = ax.pcolormesh(xs, ys, image, rasterized=True, **scale)
        figure.colorbar(shown, ax=ax)
        ax.set_title(name, fontsize="medium")
        ax.set(xlabel="x", ylabel="y")

"""Figures of results."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from .ppp_result import PPPResult


def plot_null_distribution(result: PPPResult, ax: Axes | None, bins: int, style: dict[str, Any]) -> Axes:
    ax = plt.subplots(layout="constrained")[1] if ax is None else ax
    xlog, ylog = style.pop("xlog", False), style.pop("ylog", False)
    values = result.null_distribution[np.isfinite(result.null_distribution)]
    dof, observed = result.degrees_of_freedom, result.statistic
    low, high = values.min(initial=0), values.max(initial=dof)
    # A T far beyond the replicates would squeeze them into one bar, so it is pointed at instead.
    in_view = low - 2 * (high - low) <= observed <= high + 2 * (high - low)
    density, edges = np.histogram(values, bins, range=(low, high))
    density = density / (result.num * np.diff(edges))
    defaults: dict[str, Any] = {
        "fill": True,
        "alpha": 0.6,
        "label": f"{result.num:,} simulations of the null",
    }
    ax.stairs(density, edges, **(defaults | style))

    naive = stats.chi2(dof)
    curve = np.linspace(0, max(high, observed * in_view), 400)[1:]
    label = rf"naive $\chi^2_{{{dof}}}$, which would give p = {naive.sf(observed):.2g}"
    ax.plot(curve, naive.pdf(curve), color="0.25", linestyle="--", label=label)
    relation = (
        f"< {result.pvalue:.2g}"
        if result.is_upper_bound
        else f"= {result.pvalue:.2g} ± {result.pvalue_error:.1g}"
    )
    label = f"observed T = {observed:.2f}, p {relation}"
    if in_view:
        ax.axvline(observed, color="C3", label=label)
    else:
        side, marker = (high, ">") if observed > high else (low, "<")
        ax.plot(
            [side],
            [0.1],
            marker,
            color="C3",
            transform=ax.get_xaxis_transform(),
            label=f"{label} (off scale)",
        )

    ax.set(xscale="log" if xlog else "linear", yscale="log" if ylog else "linear")
    ax.set_ylim(None if ylog else 0, 1.4 * max(density.max(), naive.pdf(dof)))
    ax.set(xlabel=r"$T = -2\,\ln\,$GLR", ylabel="probability density")
    ax.set_title(f"{result.alt_model}  against  {result.null_model}", parse_math=False, fontsize="medium")
    ax.legend(loc="upper right")
    return ax

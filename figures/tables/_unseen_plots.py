"""The figures of the unseen tables: a mark for each table, and loss against time."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.tables.protocol import ESTIMATOR, Method

from .._statistics import Sample
from .._style import COLOURS, GREY, MARKERS, legend, log_axis, panels, wrapped
from . import _across
from ._results import Results

WIDEST_RATIO = 1.6  # a table beyond this factor is drawn at the edge, so that the others stay apart
TICKS = (0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5)
ROW_HEIGHT = 0.24  # inches
LABELS_WIDTH = 1.9  # inches


def draw_tables(ax: Axes, place: int, log_ratios: np.ndarray, classifies: np.ndarray) -> None:
    """A mark for each table, in the upper half of row `place`."""
    edge = np.log(WIDEST_RATIO)
    x = np.exp(np.clip(log_ratios, -edge, edge))
    y = place + np.linspace(-0.38, -0.12, len(x))  # apart, so that equal ratios can be counted
    inside = np.abs(log_ratios) <= edge
    tasks = [("regression table", ~classifies), ("classification table", classifies)]
    for (label, chosen), colour, marker in zip(tasks, COLOURS, MARKERS, strict=False):
        dots: dict[str, Any] = {"color": colour, "linestyle": "", "markeredgewidth": 0, "alpha": 0.85}
        ax.plot(x[chosen & inside], y[chosen & inside], marker=marker, label=label, **dots)
        for arrow, side in (("<", log_ratios < -edge), (">", log_ratios > edge)):
            ax.plot(x[chosen & side], y[chosen & side], marker=arrow, markersize=5, **dots)
    if not inside.all():
        ax.plot([], [], "<", color=GREY, label="table off the scale")


def draw_mean(ax: Axes, y: float, log_ratios: np.ndarray, fill: str, label: str) -> None:
    interval = Sample.exact(log_ratios).interval
    if np.isfinite(interval).all():
        ax.hlines(y, *np.exp(interval), color="black", linewidth=0.8)
    style: dict[str, Any] = {"linewidth": 0.8, "markerfacecolor": fill, "markeredgewidth": 0.6}
    ax.plot(np.exp(log_ratios.mean()), y, "kD-", label=label, **style)


def strips(results: Results, log_ratios: dict[Method, np.ndarray], label: str, width: float) -> Figure:
    """A row for each method."""
    figure = Figure((width, ROW_HEIGHT * len(log_ratios) + 0.65), layout="constrained")
    ax = figure.add_subplot()
    classifies = np.array([bool(about.classes) for about in results.protocol.described])
    separable = _across.nearly_separable(results)
    ax.axvline(1, color=GREY, linewidth=0.6)
    for place, values in enumerate(log_ratios.values()):
        if place % 2 == 0:
            ax.axhspan(place - 0.5, place + 0.5, color="#f2f2f2", linewidth=0, zorder=0)
        draw_tables(ax, place, values, classifies)
        draw_mean(ax, place + 0.1, values, "black", "geometric mean, 95% interval")
        if separable.any():
            draw_mean(
                ax, place + 0.33, values[~separable], "white", "the same, without nearly separable tables"
            )
    ax.set_yticks(range(len(log_ratios)), [method.label for method in log_ratios])
    ax.tick_params(axis="y", length=0)
    log_axis(ax, "x", TICKS if width > 2 * LABELS_WIDTH else TICKS[::3])
    limit = 1.03 * WIDEST_RATIO
    ax.set(xlim=(1 / limit, limit), ylim=(max(1, len(log_ratios)) - 0.5, -0.5))
    figure.supxlabel(wrapped(label, width), fontsize="medium")
    legend(figure)
    return figure


def overview(results: Results, width: float) -> Figure:
    """The estimator against each other method, or else the first method that was run."""
    first = ESTIMATOR if results.has(ESTIMATOR) else results.protocol.methods[0]
    rivals = [method for method in _across.learners(results) if method != first]
    log_ratios = {rival: _across.log_ratios(results, first, rival) for rival in rivals}
    label = f"test loss of {first.label} ÷ that of the method named; left of 1, {first.label} is better"
    return strips(results, log_ratios, label, width)


def harms(results: Results, width: float) -> Figure:
    log_ratios = {
        method: _across.log_harms(results, method) for method in _across.with_added_columns(results)
    }
    label = f"test loss with {results.protocol.irrelevant} irrelevant columns ÷ that without"
    return strips(results, log_ratios, label, width)


def tradeoff(results: Results, width: float) -> Figure:
    """Each method's loss against its fit time, as geometric means over the tables."""
    figure, (ax,) = panels(width, 1, 1, 1.65)
    ax.axhline(1, color=GREY, linewidth=0.6)
    for place, method in enumerate(_across.learners(results)):
        seconds = _across.typical_seconds(results, method)
        log_ratios = _across.log_ratios(results, method, ESTIMATOR)
        colour = "black" if method == ESTIMATOR else COLOURS[(place - 1) % len(COLOURS)]
        interval = Sample.exact(log_ratios).interval
        if np.isfinite(interval).all():
            ax.vlines(seconds, *np.exp(interval), color=colour, linewidth=0.8)
        marker = "osDvP^X*<>"[place % 10]
        ax.plot(seconds, np.exp(log_ratios.mean()), marker, color=colour, markersize=5, label=method.label)
    ax.set(xlabel="processor seconds of one fit", ylabel="test loss ÷\nthe estimator's")
    log_axis(ax, "x")
    log_axis(ax, "y")
    legend(figure)
    return figure


def draw(results: Results, width: float) -> dict[str, Figure]:
    figures = {"overview": overview(results, width)}
    if results.has(ESTIMATOR):
        figures["tradeoff"] = tradeoff(results, width)
    if _across.with_added_columns(results):
        figures["harms"] = harms(results, width)
    return figures

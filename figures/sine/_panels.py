"""The panel that most sine figures are made of: lines of k_max against depth or budget."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from .._statistics import Sample
from .._style import GREY, LETTER, inches_wide, log_axis

K_MAX = r"$k_\mathrm{max}$"
TICK_GAP = 0.17  # the least distance between two ticks, as a share of their axis
LINE_GAP = 0.012  # how far lines are set apart, as a share of the x axis, so that none hides another


class Line(NamedTuple):
    style: dict[str, Any]  # with its label
    logs: dict[float, Sample]  # by x: the log of k_max, or of a ratio of it, for each seed


def draw_lines(ax: Axes, lines: list[Line], x_name: str, title: str) -> None:
    """Draw the lines that have any point. If they have only one x between them, set them side by side."""
    lines = [line for line in lines if line.logs]
    xs = sorted({x for line in lines for x in line.logs})
    for place, line in enumerate(lines):
        shift = (xs[-1] / xs[0]) ** (LINE_GAP * (place - len(lines) // 2))
        draw_line(ax, [x * shift for x in line.logs] if len(xs) > 1 else [place], line)
    label_x_axis(ax, xs, x_name, [line.style["label"] for line in lines])
    ax.set_title(title)
    ax.margins(y=0.1)


def draw_line(ax: Axes, xs: Sequence[float], line: Line) -> None:
    """Geometric means, with a dot for each seed. A hollow triangle is a seed that gave only a bound."""
    means = []
    for x, logs in zip(xs, line.logs.values(), strict=True):
        exact = logs.low == logs.high
        for marker, size, label, values in (
            (".", 2, "one seed", logs.low[exact & (len(exact) > 1)]),
            ("^", 6, "at least this", logs.low[~exact & np.isfinite(logs.low)]),
            ("v", 6, "at most this", logs.high[~exact & np.isfinite(logs.high)]),
        ):
            if len(values):
                hollow: dict[str, Any] = {"markersize": size, "fillstyle": "none"}
                ax.plot([x] * len(values), np.exp(values), marker, color=line.style["color"], **hollow)
                # The legend lists its entries by z-order, so this empty line comes after the real ones.
                ax.plot([], marker, color=GREY, label=label, zorder=3, **hollow)
        # A mean with one bound is drawn at it. Lower and upper bounds together say nothing.
        means.append(next(filter(math.isfinite, logs.mean), math.nan))
    ax.plot(xs, np.exp(means), **line.style)


def draw_ceiling(ax: Axes, heights: dict[float, float]) -> None:
    """ReLU's ceiling at each path budget. For one it is a level line, and for several they are the x axis."""
    style: dict[str, Any] = {"color": "black", "linestyle": "--", "label": "ceiling for ReLU at any depth"}
    if len(heights) == 1:
        ax.axhline(*heights.values(), **style)
    elif heights:
        ax.plot(list(heights), list(heights.values()), **style)


def label_x_axis(ax: Axes, xs: Sequence[float], x_name: str, line_names: Sequence[str] = ()) -> None:
    """A logarithmic axis, with a tick at each x that has room. With one x, it names the lines instead."""
    if len(xs) == 1:
        fit_in_a_row = LETTER * sum(map(len, line_names)) <= inches_wide(ax)
        ax.set_xticks(range(len(line_names)), line_names, rotation=0 if fit_in_a_row else 90)
        ax.set(xlim=(-0.5, len(line_names) - 0.5), xlabel=f"at {x_name} = {xs[0]:g}")
        return
    least_factor = (xs[-1] / xs[0]) ** TICK_GAP
    ticks = [xs[0]]
    for x in xs:
        if ticks[-1] * least_factor < x < xs[-1] / least_factor:
            ticks.append(x)
    log_axis(ax, "x", [*ticks, xs[-1]])
    ax.set_xlabel(x_name)


def k_max_axis(axes: Sequence[Axes], label: str = K_MAX) -> None:
    """Give these panels one logarithmic y axis. Each keeps its labels, so that it can stand alone."""
    for ax in axes[1:]:
        ax.sharey(axes[0])
    for ax in axes:
        log_axis(ax, "y")
        ax.set_ylabel(label)

"""The panels that the sine figures are made of. Most show lines of k_max against depth or budget."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from .._statistics import Sample
from .._style import GREY, LETTER, inches_wide, log_axis
from .analysis import ceiling

K_MAX = r"$k_\mathrm{max}$"
K_TICKS = (1, 2, 4, 8, 16, 32, 64, 0.5, 12, 3, 6, 1.5, 2.5, 5, 24, 48)  # those that matter most come first
TICK_GAP = 0.17  # the least distance between two ticks, as a share of their axis
LINE_GAP = 0.012  # how far lines are set apart, as a share of the x axis, so that none hides another
HOLLOW: dict[str, Any] = {"linestyle": "", "markerfacecolor": "none", "markeredgewidth": 0.6}
CEILING: dict[str, Any] = {"color": "black", "linestyle": "--", "label": "ReLU's ceiling at any depth"}


class Line(NamedTuple):
    label: str
    style: dict[str, Any]
    logs: dict[float, Sample]  # by x: the log of k_max, or of a ratio of it, for each seed


def x_values(lines: Sequence[Line]) -> list[float]:
    return sorted({x for line in lines for x in line.logs})


def draw_lines(ax: Axes, lines: Sequence[Line], x_name: str) -> None:
    """Draw the lines on a logarithmic x axis. If they have only one x between them, set them side by side."""
    xs = x_values(lines)
    if len(xs) == 1:
        for place, line in enumerate(lines):
            draw_line(ax, [place], line)
        name_places(ax, [line.label for line in lines])
        ax.set_xlabel(f"at {x_name} = {xs[0]:g}")
        return
    for i, line in enumerate(lines):
        from_middle = i - (len(lines) - 1) / 2
        shift = (xs[-1] / xs[0]) ** (LINE_GAP * from_middle)
        draw_line(ax, [x * shift for x in line.logs], line)
    log_x_axis(ax, xs)
    ax.set_xlabel(x_name)


def draw_line(ax: Axes, xs: Sequence[float], line: Line) -> None:
    """Geometric means, with a dot for each seed. A hollow triangle is a seed that gave only a bound."""
    colour = line.style["color"]
    means = []
    for x, logs in zip(xs, line.logs.values(), strict=True):
        exact = logs.low == logs.high
        at_least = ~exact & np.isfinite(logs.low)
        at_most = ~exact & np.isfinite(logs.high)
        if len(logs.low) > 1:
            mark_seeds(ax, x, logs.low[exact], colour, ".", 2, "one seed")
        mark_seeds(ax, x, logs.low[at_least], colour, "^", 7, "at least this")
        mark_seeds(ax, x, logs.high[at_most], colour, "v", 7, "at most this")
        means.append(mean_or_bound(logs))
    ax.plot(xs, means, label=line.label, **line.style)


def mean_or_bound(logs: Sample) -> float:
    """The geometric mean, or its one bound. Lower and upper bounds together say nothing, and give NaN."""
    for bound in logs.mean:
        if math.isfinite(bound):
            return math.exp(bound)
    return math.nan


def mark_seeds(ax: Axes, x: float, logs: np.ndarray, colour: str, marker: str, size: int, key: str) -> None:
    if len(logs) == 0:
        return
    ax.plot(np.full(len(logs), x), np.exp(logs), color=colour, marker=marker, markersize=size, **HOLLOW)
    # The legend lists its entries by z-order, so this empty line comes after the real ones.
    ax.plot([], [], color=GREY, marker=marker, markersize=min(size, 6), label=key, zorder=3, **HOLLOW)


def draw_ceiling(ax: Axes, budgets: Sequence[float]) -> None:
    """ReLU's ceiling: a level line for one path budget, or a curve where the budgets are the x axis."""
    if len(budgets) == 1:
        ax.axhline(ceiling(budgets[0]), **CEILING)
    else:
        V = np.geomspace(budgets[0], budgets[-1], 20)
        ax.plot(V, [ceiling(one) for one in V], **CEILING)


def shade_untried(ax: Axes, highest: float) -> None:
    """Where k_max reaches the highest frequency tried, a flat line would otherwise look like saturation."""
    low, high = ax.get_ylim()
    if not low < highest < high:
        return
    top = high * (high / low) ** 0.12  # room for the words, above all that is drawn
    ax.axhspan(highest, top, color="#EEEEEE", linewidth=0, zorder=0)
    ax.text(0.03, 0.97, "higher k was not tried", transform=ax.transAxes, va="top", color=GREY, fontsize=7)
    ax.set_ylim(low, top)


def name_places(ax: Axes, names: Sequence[str]) -> None:
    """An x axis of names, at 0, 1, 2 and so on. They stand upright if they would not fit in a row."""
    fit_in_a_row = LETTER * sum(map(len, names)) <= inches_wide(ax)
    ax.set_xticks(range(len(names)), names, rotation=0 if fit_in_a_row else 90)
    ax.set_xlim(-0.5, len(names) - 0.5)


def log_x_axis(ax: Axes, xs: Sequence[float]) -> None:
    """A tick at each of these values that there is room for. The two ends always get one."""
    log_axis(ax, "x", spaced([xs[0], xs[-1], *xs[1:-1]], xs[0], xs[-1]))


def share_k_max_axis(axes: Sequence[Axes], label: str = K_MAX) -> None:
    """Give these panels one logarithmic y axis, with room above and below for the triangles."""
    for ax in axes:
        log_axis(ax, "y")
    low = min(ax.get_ylim()[0] for ax in axes) / 1.05
    high = max(ax.get_ylim()[1] for ax in axes) * 1.07
    ticks = spaced([k for k in K_TICKS if low <= k <= high], low, high)
    for ax in axes:
        log_axis(
            ax, "y", ticks if len(ticks) > 1 else [float(f"{low * 1.03:.3g}"), float(f"{high / 1.03:.3g}")]
        )
        ax.set(ylim=(low, high), ylabel=label)


def spaced(ticks: Sequence[float], low: float, high: float) -> list[float]:
    """The ticks of a logarithmic axis from low to high, less any that is too near an earlier one."""
    least_gap = TICK_GAP * math.log(high / low)
    kept: list[float] = []
    for tick in ticks:
        if all(abs(math.log(tick / other)) > least_gap for other in kept):
            kept.append(tick)
    return sorted(kept)

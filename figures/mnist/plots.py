"""The image study's figures. Each function draws one, at a width in inches.

A run that diverged or collapsed is in no curve. The figure `strengths` counts them.
"""

from collections import defaultdict
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, LogFormatterSciNotation, LogLocator, NullLocator

from experiments.mnist.protocol import PROPOSED, Cell, ImageProtocol
from experiments.studies import Json, Study

from .._migration import runs_with_histories
from .._report import named
from .._style import GREY, arm_look, band, draw_interval, legend, log_axis, look, panels
from .analysis import LOGGED, Results, data_name, label, pooled, unmasked_mean

CONTROL_LOOKS = {
    "none_identity": {"color": GREY, "marker": "+"},
    "stopped": {"color": "black", "marker": "x"},
    "l2_identity": arm_look("l2") | {"marker": "^", "linestyle": "--"},
}
# In the figure `strengths` a colour is a depth, so this is all that tells L2's two initialisations apart.
NEAR_IDENTITY_LINE: dict[str, Any] = {"linestyle": "--", "markerfacecolor": "white", "markeredgewidth": 0.6}
AXIS_LABELS = {
    "val_loss": "val. loss",
    "val_error": "val. error, %",
    "V_additive": "additive V",
    "V_path": "path V",
    "grad_variance": "gradient variance",
}


def draw(study: Study, width: float) -> dict[str, Figure]:
    """Every figure that the study has the runs for, by name."""
    results = Results(study)
    figures = {"strengths": strengths(results, width)}
    for cost in ("additive", "path"):
        figures[f"tradeoff-{cost}"] = tradeoff(results, f"V_{cost}", width)
    if results.baselines:
        figures["matched"] = matched(results, width)
    for depth in results.protocol.depths:
        figures[f"curves-{depth}"] = curves(results, depth, width)
    return figures


def line_style(arm: str) -> dict[str, Any]:
    """A method's label, colour and marker."""
    marks = CONTROL_LOOKS[arm] if arm in CONTROL_LOOKS else arm_look(arm)
    return {"label": label(arm)} | marks


def is_first_column(ax: Axes) -> bool:
    place = ax.get_subplotspec()
    return place is not None and place.is_first_col()


# The validation error against the strength.


def strengths(results: Results, width: float) -> Figure:
    """A panel for each regulariser, with the validation error along its grid."""
    protocol = results.protocol
    has_none = "none" in protocol.arms
    regularisers = [arm for arm in protocol.arms if protocol.strengths(arm) != (0,)]
    if l2_has_both_initialisations(protocol):
        regularisers.remove("l2_identity")  # it is drawn in L2's panel
    shown = regularisers or list(protocol.arms)
    figure, axes = panels(width, 1, len(shown), 1.65)
    for ax, arm in zip(axes, shown, strict=True):
        if ax is not axes[0]:
            ax.sharey(axes[0])
        draw_grids(ax, results, arm)
        ax.tick_params(labelleft=is_first_column(ax))
        ax.margins(x=0.08, y=0.18)
        if is_first_column(ax):
            ax.set_ylabel("change in validation\nerror, points" if has_none else AXIS_LABELS["val_error"])
        if has_none:
            ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    # With clean labels the optima lie within a point of 0, and the rest far above.
    if has_none and not protocol.label_noise and np.ptp(axes[0].get_ylim()) > 4:
        magnify_near_zero(axes[0])
    add_legend_entries(axes[0], protocol)
    legend(figure, data_name(protocol))
    return figure


def l2_has_both_initialisations(protocol: ImageProtocol) -> bool:
    return "l2" in protocol.arms and "l2_identity" in protocol.arms


def excess_error(results: Results, cell: Cell, arm: str, strength: float) -> float:
    """The mean validation error without the failed runs, less that with no regulariser if it was run."""
    errors = results.without_failures([cell], arm, strength, "val_error")
    if "none" in results.protocol.arms:
        errors = errors - results.without_failures([cell], "none", 0.0, "val_error")
    return unmasked_mean(errors)


def draw_grids(ax: Axes, results: Results, arm: str) -> None:
    """A line for each architecture, and a dotted level for its shortened schedule at its best."""
    protocol = results.protocol
    lines: dict[str, dict[str, Any]] = {arm: {}}
    if arm == "l2" and l2_has_both_initialisations(protocol):
        lines["l2_identity"] = NEAR_IDENTITY_LINE
    failures: dict[float, int] = defaultdict(int)
    for cell in results.cells:
        colour = look(protocol.depths.index(cell.depth))["color"]
        marker = look(protocol.activations.index(cell.activation))["marker"]
        for method, line in lines.items():
            grid = results.strengths(cell, method)
            errors = [excess_error(results, cell, method, strength) for strength in grid]
            ax.plot(grid, errors, color=colour, marker=marker, markersize=2.6, linewidth=0.7, **line)
            for strength in grid:
                failures[strength] += int(results.failed(cell, method, strength).sum())
        if "stopped" in protocol.controls:
            level = excess_error(results, cell, "stopped", results.best(cell, "stopped"))
            ax.axhline(level, color=colour, linestyle=":", linewidth=0.8)
    if arm == "additive" and results.on_original_grid() is not None:
        ax.axvspan(min(PROPOSED), max(PROPOSED), color="0.92", linewidth=0, zorder=-1, label="original grid")

    for strength, count in failures.items():
        if count:
            place = ax.get_xaxis_transform()  # x is a strength, and y a share of the panel's height
            ax.text(strength, 0.02, f"×{count}", transform=place, ha="center", va="bottom")
    total = sum(failures.values())
    ax.set_title(f"{label(arm)} (×: {total} failed)" if total else label(arm))
    ax.set_xlabel("strength")
    if max(failures) > 0:
        strength_axis(ax, list(failures))


def strength_axis(ax: Axes, grid: list[float]) -> None:
    """A logarithmic x axis that spans the grid, even where every run failed and no point is drawn."""
    ax.update_datalim([(strength, 0) for strength in grid], updatey=False)
    log_axis(ax, "x")
    # Labels at 1, 2 and 5 would overlap in panels this narrow.
    about_one_decade = max(grid) < 12 * min(grid)
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 3) if about_one_decade else (1,), numticks=4))
    ax.xaxis.set_major_formatter(LogFormatterSciNotation(minor_thresholds=(np.inf, np.inf)))
    ax.xaxis.set_minor_locator(NullLocator())


def magnify_near_zero(ax: Axes) -> None:
    """Make the y axis linear near 0, and logarithmic further out."""
    ax.set_yscale("asinh", linear_width=0.5)
    ax.yaxis.set_major_locator(FixedLocator([-30, -10, -3, -1, 0, 1, 3, 10, 30]))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"{y:g}".replace("-", "−")))
    ax.yaxis.set_minor_locator(NullLocator())


def add_legend_entries(ax: Axes, protocol: ImageProtocol) -> None:
    """Empty lines, which tell the legend that a colour is a depth and a marker is an activation."""
    for i, depth in enumerate(protocol.depths):
        ax.plot([], [], color=look(i)["color"], label=f"depth {depth}")
    for i, activation in enumerate(protocol.activations):
        ax.plot([], [], color=GREY, linestyle="", marker=look(i)["marker"], label=named(activation))
    if "stopped" in protocol.controls:
        ax.plot([], [], color=GREY, linestyle=":", label=label("stopped"))
    if l2_has_both_initialisations(protocol):
        marker = look(0)["marker"]
        ax.plot([], [], color=GREY, marker=marker, label=label("l2_identity"), **NEAR_IDENTITY_LINE)


# The validation scores against a cost.


def tradeoff(results: Results, cost: str, width: float) -> Figure:
    """A row for the validation loss and one for the error, with a panel for each depth."""
    protocol = results.protocol
    figure, axes = panels(width, 2, len(protocol.depths), 1.35)
    for ax, (metric, depth) in zip(axes, product(("val_loss", "val_error"), protocol.depths), strict=True):
        for arm in protocol.compared:
            draw_tradeoff(ax, results, results.at_depth(depth), arm, cost, metric)
        ax.set(title=f"depth {depth}", xlabel=AXIS_LABELS[cost], ylabel=AXIS_LABELS[metric])
        log_axis(ax, "x")
        log_axis(ax, "y")
    legend(figure, data_name(protocol))
    return figure


def draw_tradeoff(ax: Axes, results: Results, cells: list[Cell], arm: str, cost: str, metric: str) -> None:
    """One method's line, through the strengths that all these architectures ran. Bars span the seeds."""
    grids = [set(results.strengths(cell, arm)) for cell in cells]
    log_costs = []
    scores = []
    for strength in sorted(set.intersection(*grids)):
        log_costs.append(unmasked_mean(results.without_failures(cells, arm, strength, cost)))
        scores.append(results.without_failures(cells, arm, strength, metric).mean(axis=0))
    V = np.exp(log_costs)
    by_seed = np.ma.array(scores)  # a row for each strength and a column for each seed
    style = line_style(arm)
    ax.plot(V, by_seed.mean(axis=1), **style)
    ax.vlines(V, by_seed.min(axis=1), by_seed.max(axis=1), color=style["color"], linewidth=0.6)


# The additive penalty against each baseline, at matched validation loss.


def matched(results: Results, width: float) -> Figure:
    """A panel for each metric. Its rows are all architectures together, each depth and each activation."""
    rows = {"all": results.cells}
    for cell in results.cells:
        rows.setdefault(f"depth {cell.depth}", []).append(cell)
    for cell in results.cells:
        rows.setdefault(named(cell.activation), []).append(cell)
    differences = {arm: results.differences("additive", arm, "matched") for arm in results.baselines}

    figure, axes = panels(width, 1, 4, 0.6 + 0.14 * len(rows))
    for ax, metric in zip(axes, ("val_error", "grad_variance", "V_additive", "V_path"), strict=True):
        for i, (baseline, by_cell) in enumerate(differences.items()):
            for row, cells in enumerate(rows.values()):
                in_row = [by_cell[cell] for cell in cells if cell in by_cell]
                height = row + 0.36 * i - 0.18  # the two baselines stand either side of the row's label
                style = line_style(baseline) | {"label": f"against {label(baseline)}"}
                if in_row:
                    draw_interval(ax, pooled(in_row, metric), height, **style)
                else:
                    place = ax.get_yaxis_transform()
                    ax.text(0.03, height, "unmatched", transform=place, va="center", color=style["color"])
        is_ratio = metric in LOGGED
        ax.axvline(1.0 if is_ratio else 0.0, color="black", linewidth=0.6)
        ax.set_yticks(range(len(rows)), list(rows))
        ax.tick_params(labelleft=is_first_column(ax))
        ax.set_title(AXIS_LABELS[metric].removesuffix(", %"))
        ax.set_xlabel("ratio" if is_ratio else "points")
        ax.set_ylim(len(rows) - 0.5, -0.5)
        if is_ratio:
            log_axis(ax, "x")
    data = data_name(results.protocol)
    legend(figure, f"The additive penalty at matched validation loss, over every λ that was run, on {data}")
    return figure


# What was measured in the course of training.


class Curve(NamedTuple):
    title: str
    logarithmic: bool = False
    per_layer: bool = False  # the history has a column for each hidden layer, and their mean is drawn


CURVES = {
    "train_loss": Curve("training loss", logarithmic=True),
    "val_loss": Curve("validation loss"),
    "train_accuracy": Curve("training accuracy"),
    "val_accuracy": Curve("validation accuracy"),
    "V_additive": Curve("additive V", logarithmic=True),
    "V_path": Curve("path V", logarithmic=True),
    "l1": Curve("ℓ1 norm of a layer", logarithmic=True, per_layer=True),
    "l2": Curve("ℓ2 norm of a layer", logarithmic=True, per_layer=True),
    "grad_variance": Curve("gradient variance", logarithmic=True),
    "activation": Curve("mean |h|", logarithmic=True, per_layer=True),
    "live": Curve("live units in a layer", per_layer=True),
    "s_median": Curve("median s", per_layer=True),
}


def curves(results: Results, depth: int, width: float) -> Figure:
    """Each method at its best strength. The controls are left out, and so is a method with a failed run."""
    protocol = results.protocol
    figure, axes = panels(width, 3, 4, 1.2)
    for arm in protocol.arms:
        by_activation = {cell.activation: histories(results, cell, arm) for cell in results.at_depth(depth)}
        if any(len(seeds) != len(protocol.seeds) for seeds in by_activation.values()):
            continue
        for ax, name in zip(axes, CURVES, strict=True):
            draw_curve(ax, by_activation, name, depth, arm)
    for ax, curve in zip(axes, CURVES.values(), strict=True):
        ax.set_title(curve.title)
        if curve.logarithmic:
            log_axis(ax, "y")
    figure.supxlabel("optimiser step", fontsize="medium")
    legend(figure, f"Depth {depth}, on {data_name(protocol)}")
    return figure


def histories(results: Results, cell: Cell, arm: str) -> list[Json]:
    """The history of each seed that did not fail at the best strength."""
    swept = results.seeds(cell, arm, results.best(cell, arm))
    recorded = runs_with_histories(results.tested(cell, arm), swept)
    return [result["history"] for result in recorded if result["status"] == "ok"]


def draw_curve(ax: Axes, by_activation: dict[str, list[Json]], name: str, depth: int, arm: str) -> None:
    """The mean over activations, with a band that spans the seeds."""
    shown = list(by_activation.values())
    # s has no effect on a ReLU, so none is learned.
    if name == "s_median" and list(by_activation) != ["relu"]:
        shown = [seeds for activation, seeds in by_activation.items() if activation != "relu"]
    values = []
    for seeds in shown:
        values.append([recorded_values(history, name, depth) for history in seeds])
    steps = shown[0][0]["step"]
    band(ax, steps, np.mean(values, axis=0).T, ms=2, **line_style(arm))


def recorded_values(history: Json, name: str, depth: int) -> np.ndarray:
    """A curve's value at each recorded step."""
    columns = [name]
    if CURVES[name].per_layer:
        columns = [f"{name}_{l}" for l in range(1, depth + 1)]
    absent = [np.nan] * len(history["step"])  # a run that trains on every image has no validation scores
    return np.array([history.get(column, absent) for column in columns], float).mean(axis=0)

"""The image study's figures. A run that diverged or collapsed is in no curve, and `strengths` counts them."""

from collections import defaultdict
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, LogFormatterSciNotation, LogLocator, NullLocator

from experiments.mnist import Cell
from experiments.studies import Json, Study

from .._report import named
from .._style import GREY, arm_look, band, legend, log_axis, look, panels
from .analysis import LOGGED, Cells, pooled
from .words import data_name, label

CONTROL_LOOKS = {
    "none_identity": {"color": GREY, "marker": "+"},
    "stopped": {"color": "black", "marker": "x"},
}
LABELS = {
    "val_loss": "val. loss",
    "val_error": "val. error, %",
    "V_additive": "additive V",
    "V_path": "path V",
    "grad_variance": "gradient variance",
}
# Each curve's title, and whether its axis is logarithmic. A name that ends in _ has a column for each layer.
CURVES = {
    "train_loss": ("training loss", True),
    "val_loss": ("validation loss", False),
    "train_accuracy": ("training accuracy", False),
    "val_accuracy": ("validation accuracy", False),
    "V_additive": ("additive V", True),
    "V_path": ("path V", True),
    "l1_": ("ℓ1 norm of a layer", True),
    "l2_": ("ℓ2 norm of a layer", True),
    "grad_variance": ("gradient variance", True),
    "activation_": ("mean |h|", True),
    "live_": ("live units in a layer", False),
    "s_median_": ("median s", False),
}


def drawn(arm: str) -> dict[str, Any]:
    return {"label": label(arm)} | (CONTROL_LOOKS.get(arm) or arm_look(arm))


def excess(cells: Cells, cell: Cell, arm: str, strength: float) -> float:
    """The mean validation error of the runs that trained, less that with no regulariser if it was run."""
    free = cells.trained([cell], "none", 0.0, "val_error") if "none" in cells.protocol.arms else 0
    return float(np.ma.filled((cells.trained([cell], arm, strength, "val_error") - free).mean(), np.nan))


def along_grids(ax: Axes, cells: Cells, arm: str) -> None:
    """A line for each cell. The number of failed runs stands above its strength."""
    p, failed = cells.protocol, defaultdict[float, int](int)
    for cell in cells.cells:
        grid, colour = cells.strengths(cell, arm), look(p.depths.index(cell.depth))["color"]
        errors, marker = (
            [excess(cells, cell, arm, s) for s in grid],
            look(p.activations.index(cell.activation)),
        )
        ax.plot(grid, errors, color=colour, marker=marker["marker"], markersize=2.2, linewidth=0.7)
        if "stopped" in p.controls:
            stopped = excess(cells, cell, "stopped", cells.best(cell, "stopped"))
            ax.axhline(stopped, color=colour, linestyle=":", linewidth=0.8)
        for strength in grid:
            failed[strength] += int(cells.failed(cell, arm, strength).sum())
    for strength in filter(failed.get, failed):
        ax.text(
            strength, 1, f"×{failed[strength]}", transform=ax.get_xaxis_transform(), ha="center", va="top"
        )
    total = sum(failed.values())
    ax.set(title=label(arm) + f" (×: {total} failed)" * (total > 0), xlabel="strength")
    if max(failed) > 0:
        ax.update_datalim([(strength, 0) for strength in failed], updatey=False)
        log_axis(ax, "x")
        # Labels at 1, 2 and 5 would overlap in panels this narrow.
        ax.xaxis.set_major_locator(
            LogLocator(subs=(1, 3) if max(failed) < 12 * min(failed) else (1,), numticks=4)
        )
        ax.xaxis.set_major_formatter(LogFormatterSciNotation(minor_thresholds=(np.inf, np.inf)))
        ax.xaxis.set_minor_locator(NullLocator())


def strengths(cells: Cells, width: float) -> Figure:
    """Validation error along each arm's grid. Early stopping, at its best, is a level in every panel."""
    p = cells.protocol
    arms = [arm for arm in p.arms if p.strengths(arm) != (0,)] or list(p.arms)
    figure, axes = panels(width, 1, len(arms), 1.65)
    for ax, arm in zip(axes, arms, strict=True):
        if ax is not axes[0]:
            ax.sharey(axes[0])
        along_grids(ax, cells, arm)
        ax.tick_params(labelleft=is_first_column(ax))
        ax.margins(y=0.18)
        if is_first_column(ax):
            ax.set_ylabel("val. error − none's, points" if "none" in p.arms else LABELS["val_error"])
        if "none" in p.arms:
            ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    if "none" in p.arms and not p.label_noise:  # the optima lie within a point of 0, and the rest far above
        axes[0].set_yscale("asinh", linear_width=0.5)
        axes[0].yaxis.set_major_locator(FixedLocator([-30, -10, -3, -1, -0.3, 0, 0.3, 1, 3, 10, 30]))
        axes[0].yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"{y:g}".replace("-", "−")))
        axes[0].yaxis.set_minor_locator(NullLocator())
    for i, depth in enumerate(p.depths):
        axes[0].plot([], [], color=look(i)["color"], label=f"depth {depth}")
    for i, activation in enumerate(p.activations):
        axes[0].plot([], [], color=GREY, linestyle="", marker=look(i)["marker"], label=named(activation))
    if "stopped" in p.controls:
        axes[0].plot([], [], color=GREY, linestyle=":", label=label("stopped"))
    legend(figure, data_name(p))
    return figure


def is_first_column(ax: Axes) -> bool:
    place = ax.get_subplotspec()
    return place is not None and place.is_first_col()


def tradeoff(cells: Cells, cost: str, width: float) -> Figure:
    """Activations are pooled, at the strengths that all of them ran. Bars span the seeds."""
    p = cells.protocol
    figure, axes = panels(width, 2, len(p.depths), 1.35)
    for ax, (metric, depth) in zip(axes, product(("val_loss", "val_error"), p.depths), strict=True):
        among = cells.groups[str(depth)]
        for arm in p.compared:
            grid = sorted(set.intersection(*(set(cells.strengths(cell, arm)) for cell in among)))
            V = np.exp([np.ma.filled(cells.trained(among, arm, s, cost).mean(), np.nan) for s in grid])
            seeds = np.ma.array([cells.trained(among, arm, s, metric).mean(axis=0) for s in grid])
            ax.plot(V, seeds.mean(axis=1), **drawn(arm))
            ax.vlines(V, seeds.min(axis=1), seeds.max(axis=1), color=drawn(arm)["color"], linewidth=0.6)
        ax.set(title=f"depth {depth}", xlabel=LABELS[cost], ylabel=LABELS[metric])
        log_axis(ax, "x")
        log_axis(ax, "y")
    legend(figure, data_name(p))
    return figure


def matched(cells: Cells, width: float) -> Figure:
    """The additive penalty against each baseline at matched validation loss, with 95% intervals."""
    groups: dict[str, list[Cell]] = {"all": cells.cells}
    for name, among in cells.groups.items():
        if among != cells.cells:
            groups[f"depth {name}" if name.isdigit() else named(name)] = among
    figure, axes = panels(width, 1, 4, 0.6 + 0.14 * len(groups))
    gaps = {baseline: cells.differences("additive", baseline, "matched") for baseline in cells.baselines}
    for ax, metric in zip(axes, ("val_error", "grad_variance", "V_additive", "V_path"), strict=True):
        scale = np.exp if metric in LOGGED else np.asarray
        for (i, (baseline, found)), (place, among) in product(
            enumerate(gaps.items()), enumerate(groups.values())
        ):
            style: dict[str, Any] = drawn(baseline) | {"label": f"against {label(baseline)}"}
            y = place + 0.36 * i - 0.18
            if chosen := [found[cell] for cell in among if cell in found]:
                sample = pooled(chosen, metric)
                ax.plot(scale(sample.mean[0]), y, linestyle="", **style)
                if np.isfinite(sample.interval).all():
                    ax.hlines(y, *scale(sample.interval), color=style["color"])
            else:
                text = {"va": "center", "fontsize": 6.5, "color": style["color"]}
                ax.text(0.03, y, "unmatched", transform=ax.get_yaxis_transform(), **text)  # type: ignore[arg-type]
        ax.axvline(float(scale(0.0)), color="black", linewidth=0.6)
        ax.set_yticks(range(len(groups)), list(groups))
        ax.tick_params(labelleft=is_first_column(ax))
        ax.set(title=LABELS[metric].removesuffix(", %"), xlabel="ratio" if metric in LOGGED else "points")
        ax.set_ylim(len(groups) - 0.5, -0.5)
        if metric in LOGGED:
            log_axis(ax, "x")
    legend(figure, f"The additive penalty at matched validation loss, on {data_name(cells.protocol)}")
    return figure


def curve(run: Json, name: str, depth: int) -> np.ndarray:
    columns = [f"{name}{l}" for l in range(1, depth + 1)] if name.endswith("_") else [name]
    absent = [np.nan] * len(run["history"]["step"])  # a run on every image has none to validate on
    return np.array([run["history"].get(column, absent) for column in columns], float).mean(axis=0)


def histories(cells: Cells, cell: Cell, arm: str) -> list[Json]:
    """The best setting's runs that have one. In release 0.1 those were the sweep's."""
    runs = [run for run in cells.chosen(cell, arm) if "history" in run]
    return runs or [run for run in cells.results(cell, arm, cells.best(cell, arm)) if "history" in run]


def curves(cells: Cells, depth: int, width: float) -> Figure:
    """Each arm at its best strength. One with a failed run there is left out, and so is early stopping."""
    figure, axes = panels(width, 3, 4, 1.2)
    for arm in cells.protocol.arms:
        runs = {cell.activation: histories(cells, cell, arm) for cell in cells.groups[str(depth)]}
        if any(
            [run["status"] for run in seeds] != ["ok"] * len(cells.protocol.seeds) for seeds in runs.values()
        ):
            continue
        for ax, name in zip(axes, CURVES, strict=True):
            learns_s = [seeds for activation, seeds in runs.items() if activation != "relu"]
            shown = learns_s if name == "s_median_" and learns_s else list(runs.values())
            values = np.mean([[curve(run, name, depth) for run in seeds] for seeds in shown], axis=0)
            band(ax, shown[0][0]["history"]["step"], values.T, ms=2, **drawn(arm))
    for ax, (title, logarithmic) in zip(axes, CURVES.values(), strict=True):
        ax.set_title(title)
        if logarithmic:
            log_axis(ax, "y")
    figure.supxlabel("optimiser step", fontsize="medium")
    legend(figure, f"Depth {depth}, on {data_name(cells.protocol)}")
    return figure


def draw(study: Study, width: float) -> dict[str, Figure]:
    cells = Cells(study)
    figures = {"strengths": strengths(cells, width)}
    figures |= {f"tradeoff-{cost}": tradeoff(cells, f"V_{cost}", width) for cost in ("additive", "path")}
    if cells.baselines:
        figures["matched"] = matched(cells, width)
    return figures | {f"curves-{depth}": curves(cells, depth, width) for depth in cells.protocol.depths}

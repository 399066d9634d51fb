"""The sine study's figures. Each function draws one, at a width in inches."""

from collections import defaultdict
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.arms import ARMS
from experiments.sine.protocol import COSTS, SLOPES, NetworkSettings, SineProtocol
from experiments.sine.targets import DENSER, midpoints, wave
from experiments.studies import Json, Study

from .._report import named
from .._style import GREY, band, legend, log_axis, look, panels, set_title
from ._panels import (
    K_MAX,
    Line,
    draw_ceiling,
    draw_lines,
    log_x_axis,
    name_places,
    shade_untried,
    share_k_max_axis,
)
from .analysis import Results, least_path_cost

PALE = "#BBBBBB"
TARGET: dict[str, Any] = {"color": PALE, "linewidth": 2.2, "label": "target"}
CONTROL_NAMES = {"steep": "steeper ReLU", "gentle": "gentler GELU"}


def draw(study: Study, width: float) -> dict[str, Figure]:
    """Every figure that the study has the runs for, by name."""
    results = Results(study)
    figures = {
        "kmax": k_max_by_budget(results, width),
        "depth": k_max_by_depth(results, width),
        "controls": controls(results, width),
        "fits": fits(results, width),
    }
    if not results.protocol.target:
        figures["amplitudes"] = amplitudes(results, width)
    if results.protocol.witness_k:
        figures["witness"] = rescaling(results, width)
    return figures


def k_max_by_depth(results: Results, width: float) -> Figure:
    """The figure to start with: k_max against depth, at each cost's smallest budget.

    With several path budgets, a third panel shows how the difference from ReLU changes with the budget.
    """
    protocol = results.protocol
    has_third_panel = (
        "relu" in protocol.activations and min(len(protocol.depths), len(protocol.path_budgets)) > 1
    )
    figure, axes = panels(width, 1, 3 if has_third_panel else 2, 2.0)

    for ax, cost in zip(axes[:2], COSTS, strict=True):
        budget = protocol.budgets(cost)[0]
        lines = []
        for part, activation, label, style in activation_looks(results):
            logs = results.by_depth(part, cost, budget, activation)
            if part == "budget" and activation == "relu" and cost == "path":
                logs = {1: results.log_k_max("shallow", cost, budget, activation, 1), **logs}
            if logs:
                lines.append(Line(label, style, logs))
        draw_lines(ax, lines, "depth")
        if cost == "path" and not protocol.target:
            draw_ceiling(ax, [budget])
        share_k_max_axis([ax], f"largest frequency\nlearned, {K_MAX}")
        shade_untried(ax, protocol.ks[-1])

        ax.set_title(f"{cost} V held at {budget:g}")

    if has_third_panel:
        draw_ratios_over_relus(axes[2], results)
    legend(figure, protocol.target or None)
    return figure


def activation_looks(results: Results) -> list[tuple[str, str, str, dict[str, Any]]]:
    """The part, activation, label and style of each line. The controls on slope are dotted."""
    looks = []
    for i, (part, activation) in enumerate(results.path_budgets_run()):
        if part == "budget":
            looks.append((part, activation, named(activation), look(i)))
        else:
            label = f"{CONTROL_NAMES[part]}: {named(activation)}"
            looks.append((part, activation, label, look(i) | {"linestyle": ":"}))
    return looks


def draw_ratios_over_relus(ax: Axes, results: Results) -> None:
    """Each activation's depth ratio divided by ReLU's, against the path budget."""
    protocol = results.protocol
    lines = []
    for part, activation, label, style in activation_looks(results):
        if activation == "relu":
            ax.axhline(1, color=style["color"], zorder=1)
            continue
        budgets = results.path_budgets_run()[part, activation]
        logs = {budget: results.ratio_over_relus(part, "path", budget, activation) for budget in budgets}
        lines.append(Line(label, style, logs))
    draw_lines(ax, lines, "path V")
    ax.set_title(f"depth {protocol.depths[0]} to {protocol.depths[-1]}")
    ax.set_ylabel("depth ratio ρ,\ndivided by ReLU's")


def k_max_by_budget(results: Results, width: float) -> Figure:
    """A panel for each cost and activation, with a line for each depth."""
    protocol = results.protocol
    columns = len(protocol.activations)
    figure, axes = panels(width, len(COSTS), columns, 1.55)
    for ax, (cost, activation) in zip(axes, product(COSTS, protocol.activations), strict=True):
        budgets = protocol.budgets(cost)
        lines = []
        for i, depth in enumerate(protocol.depths):
            logs = {
                budget: results.log_k_max("budget", cost, budget, activation, depth) for budget in budgets
            }
            lines.append(Line(f"depth {depth}", look(i), logs))
        draw_lines(ax, lines, f"{cost} V")
        if cost == "path" and not protocol.target:
            draw_ceiling(ax, budgets)
        ax.set_title(f"{named(activation)}, {cost} cost")
    share_k_max_axis(axes[:columns])
    share_k_max_axis(axes[columns:])
    legend(figure, protocol.target or None)
    return figure


def controls(results: Results, width: float) -> Figure:
    """Depth 1 against its convex optimum. Then the other controls, at each cost's largest budget."""
    protocol = results.protocol
    height = 1.7 if len(protocol.depths) > 1 else 2.3  # With one depth, the lines' names stand below them.
    figure, axes = panels(width, 1, 3, height)

    budgets = protocol.path_budgets
    optimum = {budget: results.log_k_max("convex", "path", budget, "relu", 1) for budget in budgets}
    trained = {budget: results.log_k_max("shallow", "path", budget, "relu", 1) for budget in budgets}
    broad = {"color": PALE, "linewidth": 4, "marker": "o", "markersize": 5}
    draw_lines(axes[0], [Line("best possible", broad, optimum), Line("trained", look(0), trained)], "path V")
    if not protocol.target:
        draw_ceiling(axes[0], budgets)
    axes[0].set_title("ReLU, depth 1")

    shown = [("budget", "relu", "trained"), ("doubled", "relu", "2× steps")]
    shown += [(part, activation, named(activation)) for part, activation in SLOPES.items()]
    without_budget = results.by_depth("free", "additive", 0.0, "relu")
    for ax, cost in zip(axes[1:], COSTS, strict=True):
        budget = protocol.budgets(cost)[-1]
        lines = []
        for i, (part, activation, label) in enumerate(shown):
            logs = results.by_depth(part, cost, budget, activation)
            if logs:
                lines.append(Line(label, look(i), logs))
        lines.append(Line("no budget", look(len(shown)), without_budget))
        draw_lines(ax, lines, "depth")
        if cost == "path" and not protocol.target:
            draw_ceiling(ax, [budget])
        ax.set_title(f"ReLU, {cost} V = {budget:g}")

    share_k_max_axis(axes[:1])
    share_k_max_axis(axes[1:])
    legend(figure, protocol.target or None)
    return figure


def fits(results: Results, width: float) -> Figure:
    """The first seed's fits at the largest budgets, each above its spectrum."""
    protocol = results.protocol
    columns = [("additive", protocol.activations[0])]
    columns += [("path", activation) for activation in protocol.activations[:2]]
    figure, axes = panels(width, 2, len(columns), 1.3)
    for column, (cost, activation) in enumerate(columns):
        curves = axes[column]
        spectra = axes[len(columns) + column]
        budget = protocol.budgets(cost)[-1]
        k, by_depth = fits_to_show(results, cost, budget, activation)
        size = draw_target(curves, k, by_depth[protocol.depths[0]])
        for i, depth in enumerate(protocol.depths):
            result = by_depth.get(depth, {})
            if "curve" not in result:  # This depth diverged, or its search never tried this k.
                continue
            draw_curve(curves, result["curve"], color=look(i)["color"], linewidth=0.8)
            up_to_4k = result["spectrum"][: round(8 * k) + 1]
            frequencies = np.arange(len(up_to_4k)) / 2
            shown = np.maximum(up_to_4k, 1e-4 * size)  # A logarithmic axis cannot show 0.
            spectra.plot(frequencies, shown, linewidth=0.6, markersize=2, label=f"depth {depth}", **look(i))
        curves.set_title(f"{named(activation)}, {cost} V = {budget:g}")
        curves.set(xlabel="x", ylabel=f"f(x), at k = {k:g}", xticks=[-1, 0, 1])
        spectra.set(xlabel="frequency", ylabel="amplitude", ylim=(7e-5 * size, 2 * size))
        spectra.set_xticks([0, k, 2 * k, 3 * k, 4 * k], [f"{multiple * k:g}" for multiple in range(5)])
        log_axis(spectra, "y")
        spectra.locator_params(axis="y", numticks=3)
    legend(figure, protocol.target or None)
    return figure


def fits_to_show(
    results: Results, cost: str, budget: float, activation: str
) -> tuple[float, dict[int, Json]]:
    """A frequency, and the first seed's result there at each depth.

    It is the largest of the protocol's first three frequencies that the shallowest network tried.
    """
    protocol = results.protocol
    by_k: dict[float, dict[int, Json]] = defaultdict(dict)
    for settings, result in results.runs_of("budget"):
        is_first_seed = isinstance(settings, NetworkSettings) and settings.seed == protocol.seeds[0]
        network = (settings.cost, settings.strength, settings.activation)
        if is_first_seed and network == (cost, budget, activation):
            by_k[settings.k][settings.depth] = result
    k = max(k for k in protocol.ks[:3] if protocol.depths[0] in by_k[k])
    return k, by_k[k]


def draw_target(ax: Axes, k: float, result: Json) -> float:
    """Draw what a run was fitted to, and return its largest absolute value."""
    y = result["target_curve"] if "target_curve" in result else wave(k, curve_points(1024))
    draw_curve(ax, y, **TARGET)
    return float(np.abs(y).max())


def draw_curve(ax: Axes, y: list[float] | np.ndarray, **style: Any) -> None:
    ax.plot(curve_points(len(y)), y, **style)


def curve_points(n: int) -> np.ndarray:
    """The n points of the held-out grid at which a run stores its curve."""
    return midpoints(DENSER * n)[::DENSER]


def rescaling(results: Results, width: float) -> Figure:
    """A network that is rescaled to an additive budget, beside one that is trained there.

    The second panel shows the path V that training reaches at that budget, against the k that it learned.
    """
    protocol = results.protocol
    budget = protocol.additive_budgets[0]
    learned = [run for run in results.learned("additive") if run.settings.strength == budget]
    learned_ks = sorted({settings.k for settings, _ in learned})
    has_second_panel = len(learned_ks) > 1
    figure, axes = panels(width, 1, 2 if has_second_panel else 1, 1.6)

    rescaled = results.runs_of("witness")[0].result
    trained = results.runs_of("rival")[0].result
    draw_target(axes[0], protocol.witness_k, rescaled)
    for result, label, colour in ((rescaled, "rescaled", "black"), (trained, "trained", look(3)["color"])):
        if "curve" in result:
            draw_curve(axes[0], result["curve"], color=colour, linewidth=0.8, label=label)
    axes[0].set(xlabel="x", ylabel="f(x)", xticks=[-1, 0, 1])
    set_title(axes[0], f"ReLU, depth 2, additive V = {budget:g}")

    if has_second_panel:
        ax = axes[1]
        for i, depth in enumerate(protocol.depths):
            runs = [run for run in learned if run.settings.depth == depth]
            shift = 1.04 ** (i - 1)  # so that no depth hides another
            ks = [settings.k * shift for settings, _ in runs]
            path_costs = [result["V_path"] for _, result in runs]
            dots: dict[str, Any] = look(i) | {"linestyle": "", "markersize": 2.5, "markeredgewidth": 0}
            ax.plot(ks, path_costs, label=f"depth {depth}", **dots)
        if not protocol.target:
            between = np.geomspace(learned_ks[0], learned_ks[-1], 20)
            ax.plot(between, [least_path_cost(k) for k in between], "k--", label="least for ReLU")
        inner_ticks = [k for k in protocol.ks if learned_ks[0] < k < learned_ks[-1]]
        log_x_axis(ax, [learned_ks[0], *inner_ticks, learned_ks[-1]])
        log_axis(ax, "y")
        ax.set(xlabel="frequency learned, k", ylabel="path V")
        set_title(ax, f"trained at additive V = {budget:g}")
    legend(figure, protocol.target or None)
    return figure


def amplitudes(results: Results, width: float) -> Figure:
    """How much of the target's frequency each regulariser lets through, with a panel for each depth.

    Bands span all activations and seeds. A run that diverged or collapsed is a cross, and is in no band.
    With only one frequency, the regularisers stand side by side.
    """
    protocol = results.protocol
    ks = protocol.sweep_ks
    looks = regulariser_looks(protocol)
    found = defaultdict(list)
    for settings, result in results.runs_of("sweep"):
        amplitude = result["amplitude"] if result["status"] == "ok" else np.nan
        found[settings.depth, settings.arm, settings.strength, settings.k].append(amplitude)

    figure, axes = panels(width, 1, len(protocol.depths), 1.35 if len(ks) > 1 else 2.1)
    for ax, depth in zip(axes, protocol.depths, strict=True):
        failed_at: list[float] = []
        for place, ((arm, strength), style) in enumerate(looks.items()):
            by_k = np.array([found[depth, arm, strength, k] for k in ks])
            xs = np.array(ks if len(ks) > 1 else [place])
            band(ax, xs, by_k, **style)
            if len(ks) == 1:  # A band has no width here, so a bar shows the range.
                ax.vlines(place, np.fmin.reduce(by_k[0]), np.fmax.reduce(by_k[0]), color=style["color"])
            failed_at.extend(xs[np.isnan(by_k).any(axis=1)])
        if failed_at:
            zeros = np.zeros(len(failed_at))
            ax.plot(failed_at, zeros, "X", color="black", markersize=5, label="diverged or collapsed")
        if len(ks) > 1:
            log_x_axis(ax, ks)
            ax.set(xlabel="target's k", ylabel="amplitude at k")
        else:
            name_places(ax, [style["label"] for style in looks.values()])
            ax.set_ylabel(f"amplitude at k = {ks[0]:g}")
        ax.set(title=f"depth {depth}", ylim=(-0.05, 1.1))
    legend(figure)
    return figure


def regulariser_looks(protocol: SineProtocol) -> dict[tuple[str, float], dict[str, Any]]:
    """The style of each regulariser and strength. Only the additive V is in colour."""
    looks = {}
    if "additive" in protocol.arms:
        for i, lam in enumerate(protocol.strengths("additive")):
            looks["additive", lam] = look(i) | {"label": f"λ = {lam:g}"}
    others = [arm for arm in protocol.arms if arm != "additive"]
    for arm, marker in zip(others, cycle("*x+1234")):
        for strength in reversed(protocol.strengths(arm)):
            label = f"{ARMS[arm].label} {strength:g}" if strength else ARMS[arm].label
            style = {"label": label, "marker": marker, "markersize": 4, "linewidth": 0.7}
            if strength == protocol.strengths(arm)[-1]:
                looks[arm, strength] = style | {"color": "black", "linestyle": "--"}
            else:
                looks[arm, strength] = style | {"color": GREY, "linestyle": ":"}
    return looks

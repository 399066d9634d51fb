"""The sine study's figures. Each function draws one, at a width in inches."""

from collections import defaultdict
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.arms import ARMS
from experiments.sine.protocol import BUDGET_COSTS, SLOPES, NetworkSettings, SineProtocol
from experiments.sine.targets import DENSER, midpoints, wave
from experiments.studies import Json, Study

from .._report import named
from .._style import GREY, band, legend, log_axis, look, panels, set_title
from ._panels import K_MAX, Line, draw_ceiling, draw_lines, k_max_axis, label_x_axis
from .analysis import NO_BUDGET, Results, least_path_cost

PALE = "#BBBBBB"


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
    for figure in figures.values():
        legend(figure, results.protocol.target)
    return figures


def k_max_by_depth(results: Results, width: float) -> Figure:
    """The figure to start with: k_max against depth, at each cost's smallest budget.

    With several path budgets, a third panel shows each depth ratio divided by ReLU's.
    """
    protocol = results.protocol
    depths = protocol.depths
    has_third_panel = "relu" in protocol.activations and min(len(depths), len(protocol.path_budgets)) > 1
    figure, axes = panels(width, 1, 3 if has_third_panel else 2, 2.0)
    budgets_run = results.path_budgets_run()
    styles = {}
    for i, (part, activation) in enumerate(budgets_run):
        styles[part, activation] = look(i, label=named(activation))
        if part in SLOPES:
            styles[part, activation] |= {"label": f"control: {named(activation)}", "linestyle": ":"}

    for ax, cost in zip(axes[:2], BUDGET_COSTS, strict=True):
        V = protocol.budgets(cost)[0]
        lines = []
        for (part, activation), style in styles.items():
            depth_1 = results.by_depth("shallow", cost, V, activation)
            lines.append(Line(style, depth_1 | results.by_depth(part, cost, V, activation)))
        draw_lines(ax, lines, "depth", f"{cost} V held at {V:g}")
        if cost == "path" and not protocol.target:
            draw_ceiling(ax, [V])
        k_max_axis([ax], f"largest frequency\nlearned, {K_MAX}")
        if protocol.ks[-1] < ax.get_ylim()[1]:  # A line that ends flat there would look like saturation.
            ax.axhline(protocol.ks[-1], color=GREY, linewidth=0.5, zorder=3, label="highest k tried")

    if has_third_panel:
        axes[2].axhline(1, color=styles.pop(("budget", "relu"))["color"])
        lines = []
        for (part, activation), style in styles.items():
            logs = {V: results.over_relus("path", activation, V, part) for V in budgets_run[part, activation]}
            lines.append(Line(style, logs))
        draw_lines(axes[2], lines, "path V", f"depth {depths[0]} to {depths[-1]}")
        axes[2].set_ylabel("depth ratio ρ,\ndivided by ReLU's")
    return figure


def k_max_by_budget(results: Results, width: float) -> Figure:
    """A panel for each cost and activation, with a line for each depth."""
    protocol = results.protocol
    columns = len(protocol.activations)
    figure, axes = panels(width, len(BUDGET_COSTS), columns, 1.55)
    for ax, (cost, activation) in zip(axes, product(BUDGET_COSTS, protocol.activations), strict=True):
        budgets = protocol.budgets(cost)
        lines = []
        for i, depth in enumerate(protocol.depths):
            logs = {V: results.k_max["budget", cost, V, activation, depth] for V in budgets}
            lines.append(Line(look(i, label=f"depth {depth}"), logs))
        draw_lines(ax, lines, f"{cost} V", f"{named(activation)}, {cost} cost")
        if cost == "path" and not protocol.target:
            draw_ceiling(ax, budgets)
    k_max_axis(axes[:columns])
    k_max_axis(axes[columns:])
    return figure


def controls(results: Results, width: float) -> Figure:
    """Depth 1 against its convex optimum. Then the other controls, at each cost's largest budget."""
    protocol = results.protocol
    height = 1.7 if len(protocol.depths) > 1 else 2.3  # With one depth, the lines' names stand below them.
    figure, axes = panels(width, 1, 3, height)

    best = look(0, label="best possible", color=PALE, linewidth=4, markersize=5)
    lines = []
    for part, style in {"convex": best, "shallow": look(0, label="trained")}.items():
        logs = {V: results.k_max[part, "path", V, "relu", 1] for V in protocol.path_budgets}
        lines.append(Line(style, logs))
    draw_lines(axes[0], lines, "path V", "ReLU, depth 1")

    for ax, cost in zip(axes[1:], BUDGET_COSTS, strict=True):
        V = protocol.budgets(cost)[-1]
        searches = {"trained": ("budget", cost, V, "relu"), "2× steps": ("doubled", cost, V, "relu")}
        searches |= {named(activation): (part, cost, V, activation) for part, activation in SLOPES.items()}
        searches["no budget"] = NO_BUDGET
        lines = [
            Line(look(i, label=label), results.by_depth(*searches[label])) for i, label in enumerate(searches)
        ]
        draw_lines(ax, lines, "depth", f"ReLU, {cost} V = {V:g}")

    if not protocol.target:
        draw_ceiling(axes[0], protocol.path_budgets)
        draw_ceiling(axes[2], protocol.path_budgets[-1:])
    k_max_axis(axes[:1])
    k_max_axis(axes[1:])
    return figure


def fits(results: Results, width: float) -> Figure:
    """The first seed's fits at the largest budgets, each above its spectrum."""
    protocol = results.protocol
    columns = [("additive", protocol.activations[0])]
    columns += [("path", activation) for activation in protocol.activations[:2]]
    figure, axes = panels(width, 2, len(columns), 1.3)
    for column, (cost, activation) in enumerate(columns):
        curves, spectra = axes[column :: len(columns)]
        V = protocol.budgets(cost)[-1]
        runs: dict[tuple[float, int], Json] = {}  # the first seed's, by k and depth
        for one, result in results.runs["budget"]:
            is_first_seed = isinstance(one, NetworkSettings) and one.seed == protocol.seeds[0]
            if is_first_seed and (one.cost, one.strength, one.activation) == (cost, V, activation):
                runs[one.k, one.depth] = result
        k = max(k for k in protocol.ks[:3] if (k, protocol.depths[0]) in runs)
        size = draw_target(curves, k, runs[k, protocol.depths[0]])
        for i, depth in enumerate(protocol.depths):
            result = runs.get((k, depth), {})
            if "curve" in result:  # unless this depth diverged, or its search never tried this k
                draw_curve(curves, result["curve"], color=look(i)["color"], linewidth=0.8)
                # These go up to 4k in steps of 1/2. A logarithmic axis cannot show 0.
                shown = np.maximum(result["spectrum"][: round(8 * k) + 1], 1e-4 * size)
                style = look(i, label=f"depth {depth}", linewidth=0.6, markersize=2)
                spectra.plot(np.arange(len(shown)) / 2, shown, **style)
        curves.set_title(f"{named(activation)}, {cost} V = {V:g}")
        spectra.set(xlabel="frequency", ylabel="amplitude", ylim=(7e-5 * size, 2 * size))
        spectra.set_xticks(k * np.arange(5))
        log_axis(spectra, "y")
        spectra.locator_params(axis="y", numticks=3)
    return figure


def draw_target(ax: Axes, k: float, result: Json) -> float:
    """Draw what a run was fitted to, and return its largest absolute value."""
    y = result["target_curve"] if "target_curve" in result else wave(k, curve_points(1024))
    draw_curve(ax, y, color=PALE, linewidth=2.2, label="target")
    ax.set(xlabel="x", ylabel=f"f(x), at k = {k:g}", xticks=[-1, 0, 1])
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
    figure, axes = panels(width, 1, 2 if len(learned_ks) > 1 else 1, 1.6)

    draw_target(axes[0], protocol.witness_k, results.runs["witness"][0].result)
    for part, label, colour in (("witness", "rescaled", "black"), ("rival", "trained", look(3)["color"])):
        if curve := results.runs[part][0].result.get("curve"):
            draw_curve(axes[0], curve, color=colour, linewidth=0.8, label=label)
    set_title(axes[0], f"ReLU, depth 2, additive V = {budget:g}")

    for ax in axes[1:]:
        for i, depth in enumerate(protocol.depths):
            runs = [run for run in learned if run.settings.depth == depth]
            shift = 1.04 ** (i - 1)  # so that no depth hides another
            dots = look(i, label=f"depth {depth}", linestyle="", markersize=2)
            ax.plot([run.settings.k * shift for run in runs], [run.result["V_path"] for run in runs], **dots)
        if not protocol.target:
            ax.plot(learned_ks, [least_path_cost(k) for k in learned_ks], "k--", label="least for ReLU")
        label_x_axis(ax, learned_ks, "frequency learned, k")
        log_axis(ax, "y")
        ax.set_ylabel("path V")
        set_title(ax, f"trained at additive V = {budget:g}")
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
    for settings, result in results.runs["sweep"]:
        amplitude = result["amplitude"] if result["status"] == "ok" else np.nan
        found[settings.depth, settings.arm, settings.strength, settings.k].append(amplitude)

    figure, axes = panels(width, 1, len(protocol.depths), 1.35 if len(ks) > 1 else 2.25)
    for ax, depth in zip(axes, protocol.depths, strict=True):
        for place, ((arm, strength), style) in enumerate(looks.items()):
            by_k = np.array([found[depth, arm, strength, k] for k in ks])
            xs = np.array(ks if len(ks) > 1 else [place])
            band(ax, xs, by_k, **style)
            for x in xs[np.isnan(by_k).any(axis=1)]:
                ax.plot(x, 0, "kX", markersize=5, label="diverged or collapsed")
        label_x_axis(ax, ks, "k", [style["label"] for style in looks.values()])
        ax.set(title=f"depth {depth}", ylabel="amplitude at k", ylim=(-0.05, 1.1))
    return figure


def regulariser_looks(protocol: SineProtocol) -> dict[tuple[str, float], dict[str, Any]]:
    """The style of each regulariser and strength. Only the additive V is in colour."""
    looks = {}
    for arm, marker in zip(protocol.arms, cycle("*1x+23")):
        strengths = protocol.strengths(arm)
        for i, strength in enumerate(strengths):
            if arm == "additive":
                looks[arm, strength] = look(i, label=f"λ = {strength:g}")
            else:
                label = f"{ARMS[arm].label} {strength:g}" if strength else ARMS[arm].label
                colour = "black" if strength == strengths[-1] else GREY
                looks[arm, strength] = {"label": label, "marker": marker, "color": colour, "linestyle": ":"}
    return looks

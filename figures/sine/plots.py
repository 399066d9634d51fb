"""The sine study's figures."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.arms import ARMS
from experiments.sine import COSTS, DENSER, SLOPES, midpoints, wave
from experiments.studies import Study

from .._report import named
from .._statistics import Sample
from .._style import GREY, band, legend, log_axis, look, panels
from .analysis import Ladders, ceiling, needed

K_MAX = r"$k_\mathrm{max}$"


def k_max_line(ax: Axes, x: Sequence[float], samples: list[Sample], **options: Any) -> None:
    """Geometric means, with a dot for each seed. A hollow triangle is a bound: the ladder ran out."""
    means = []
    for at, sample in zip(x, samples, strict=True):
        k = np.exp(np.where(np.isfinite(sample.low), sample.low, sample.high))
        k[np.isinf(k)] = np.nan
        exact, above = sample.low == sample.high, np.isfinite(sample.low)
        for chosen, marker, size in ((exact, ".", 2), (~exact & above, "^", 7), (~exact & ~above, "v", 7)):
            dots = {"color": options["color"], "marker": marker, "ms": size, "markerfacecolor": "none"}
            ax.plot(np.full(chosen.sum(), at), k[chosen], linestyle="", markeredgewidth=0.6, **dots)
        means.append(np.exp(np.log(k).mean()))
    ax.plot(x, means, **options)
    if any((np.isfinite(sample.low) & np.isinf(sample.high)).any() for sample in samples):
        ax.plot([], [], "^", color=GREY, markerfacecolor="none", markersize=6, label="at least", zorder=3)


def ceiling_line(ax: Axes, budgets: Sequence[float]) -> None:
    V = np.geomspace(budgets[0] / 1.15, budgets[-1] * 1.15, 20)
    ax.plot(V, [ceiling(v) for v in V], color="black", linestyle="--", label="ReLU ceiling, any depth")


def share_k_axis(axes: list[Axes]) -> None:
    for ax in axes:
        log_axis(ax, "y")
    low, high = min(ax.get_ylim()[0] for ax in axes) / 1.03, max(ax.get_ylim()[1] for ax in axes) * 1.05
    fine = (0.5, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 12, 16, 32, 64)
    ticks = fine if high < 4.5 * low else (0.5, 1, 2, 4, 8, 12, 24, 48)
    for ax in axes:
        log_axis(ax, "y", [k for k in ticks if low <= k <= high] or [low])
        ax.set_ylim(low, high)


def k_max(k: Ladders, width: float) -> Figure:
    activations = k.protocol.activations
    figure, axes = panels(width, len(COSTS), len(activations), 1.55)
    for ax, (cost, activation) in zip(axes, product(COSTS, activations), strict=True):
        budgets = k.protocol.budgets(cost)
        for i, depth in enumerate(k.protocol.depths):
            samples = [k("budget", cost, budget, activation, depth) for budget in budgets]
            apart = np.array(budgets) * 1.025 ** (i - 1)  # so that equal values do not hide each other
            k_max_line(ax, list(apart), samples, label=f"depth {depth}", **look(i))
        if cost == "path" and not k.protocol.target:
            ceiling_line(ax, budgets)
        log_axis(ax, "x", budgets)
        ax.set(title=f"{named(activation)}, {cost} cost", xlabel=f"{cost} V", ylabel=K_MAX)
        ax.set_xlim(budgets[0] / 1.2, budgets[-1] * 1.2)
    share_k_axis(axes[: len(activations)])
    share_k_axis(axes[len(activations) :])
    legend(figure, k.protocol.target or None)
    return figure


def by_depth(k: Ladders, width: float) -> Figure:
    """k_max against depth at each cost's smallest budget, and then the gain beyond ReLU's at every budget."""
    p, lines = k.protocol, k.under_path()
    compared = "relu" in p.activations and len(p.depths) > 1
    figure, axes = panels(width, 1, 2 + compared, 1.85)
    for i, ((part, name), budgets) in enumerate(lines.items()):
        style = look(i) | {"label": named(name), "linestyle": "-" if part == "budget" else ":"}
        for ax, cost in zip(axes, COSTS, strict=False):
            low = p.budgets(cost)[0]
            found = {d: k(part, cost, low, name, d) for d in p.depths if (part, cost, low, name, d) in k.r2}
            if (part, name, cost) == ("budget", "relu", "path"):
                found = {1: k("shallow", cost, low, name, 1)} | found
            if found:
                k_max_line(ax, list(found), list(found.values()), **style)
        if compared and name != "relu":
            k_max_line(axes[2], budgets, [k.excess(part, "path", b, name) for b in budgets], **style)
    if not p.target:
        axes[1].axhline(ceiling(p.path_budgets[0]), color="black", linestyle="--", label="ReLU ceiling")
    for ax, cost, depths in zip(axes, COSTS, (p.depths, sorted({1, *p.depths})), strict=False):
        log_axis(ax, "x", depths)
        share_k_axis([ax])
        ax.set(title=f"{cost} V = {p.budgets(cost)[0]:g}", xlabel="depth", ylabel=K_MAX)
    if compared:
        axes[2].axhline(1, color=look(p.activations.index("relu"))["color"], zorder=1)
        log_axis(axes[2], "x", p.path_budgets)
        title = f"gain from depth {p.depths[0]} to {p.depths[-1]}"
        axes[2].set(title=title, xlabel="path V", ylabel="÷ ReLU's gain")
    legend(figure, p.target or None)
    return figure


def controls(k: Ladders, width: float) -> Figure:
    figure, axes = panels(width, 1, 3, 1.6)
    depths, budgets = k.protocol.depths, k.protocol.path_budgets
    wide = {"color": "#BBBBBB", "linewidth": 4, "marker": ""}
    for part, label, style in (("convex", "convex optimum", wide), ("shallow", "trained", look(0))):
        samples = [k(part, "path", budget, "relu", 1) for budget in budgets]
        k_max_line(axes[0], budgets, samples, label=label, **style)
    if not k.protocol.target:
        ceiling_line(axes[0], budgets)
    log_axis(axes[0], "x", budgets)
    axes[0].set(title="Depth 1", xlabel="path V", ylabel=K_MAX)
    for ax, cost in zip(axes[1:], COSTS, strict=True):
        top = k.protocol.budgets(cost)[-1]
        lines = [("budget", "relu", "trained"), ("doubled", "relu", "2× steps")]
        lines += [(part, activation, named(activation)) for part, activation in SLOPES.items()]
        for i, (part, activation, label) in enumerate(lines):
            if shown := [depth for depth in depths if (part, cost, top, activation, depth) in k.r2]:
                samples = [k(part, cost, top, activation, depth) for depth in shown]
                k_max_line(ax, list(np.array(shown) * 1.04 ** (i - 1)), samples, label=label, **look(i))
        k_max_line(ax, depths, [k.free(depth) for depth in depths], label="no budget", **look(4))
        if cost == "path" and not k.protocol.target:
            ax.axhline(ceiling(top), color="black", linestyle="--")
        log_axis(ax, "x", depths)
        ax.set(title=f"ReLU, {cost} V = {top:g}", xlabel="depth", ylabel=K_MAX)
    share_k_axis(axes[:1])
    share_k_axis(axes[1:])
    legend(figure, k.protocol.target or None)
    return figure


def curve_points(n: int) -> np.ndarray:
    return midpoints(DENSER * n)[::DENSER]


def fits(ladders: Ladders, width: float) -> Figure:
    """The first seed at the largest budgets, each at the last rung of `ks` that its shallowest net tried."""
    p, results = ladders.protocol, {replace(s, target=""): result for s, result in ladders.runs}
    cases = list(dict.fromkeys([("additive", p.activations[0]), *(("path", a) for a in p.activations[:2])]))
    figure, axes = panels(width, 2, len(cases), 1.2)
    for (cost, activation), top, bottom in zip(cases, axes, axes[len(cases) :], strict=False):
        budget = p.budgets(cost)[-1]
        cell = replace(p.cell("budget", cost, budget, p.depths[0], p.seeds[0]), activation=activation)
        k = max(k for k in p.ks[:3] if replace(cell, k=k) in results)
        if p.target:
            y = np.array(results[replace(cell, k=k)]["target_curve"])
            x = curve_points(len(y))
        else:
            y = wave(k, x := np.linspace(-1, 1, 600))
        top.plot(x, y, color="#BBBBBB", linewidth=2.2, label="target")
        size = np.abs(y).max()
        for i, depth in enumerate(p.depths):
            if "curve" not in (run := results.get(replace(cell, k=k, depth=depth), {})):
                continue
            style = look(i)
            top.plot(curve_points(len(run["curve"])), run["curve"], color=style["color"], linewidth=0.8)
            spectrum = np.maximum(run["spectrum"], 1e-4 * size)[: round(8 * k) + 1]
            style |= {"linewidth": 0.6, "markersize": 2, "label": f"depth {depth}"}
            bottom.plot(np.arange(len(spectrum)) / 2, spectrum, **style)
        top.set(title=f"{named(activation)}, {cost} V = {budget:g}", xlabel=f"x, at k = {k:g}", ylabel="f(x)")
        top.set_xticks([-1, 0, 1])
        bottom.set(xlabel="frequency", ylabel="amplitude", ylim=(7e-5 * size, 2 * size))
        log_axis(bottom, "y")
    legend(figure, p.target or None)
    return figure


def witness(k: Ladders, width: float) -> Figure:
    """The first seed's two networks, and the path V that training reaches at the same additive V."""
    p, budget = k.protocol, k.protocol.additive_budgets[0]
    figure, (left, right) = panels(width, 1, 2, 1.6)
    rescaled, trained = k.results("witness")[0], k.results("rival")[0]
    y = rescaled["target_curve"] if p.target else wave(p.witness_k, curve_points(1024))
    left.plot(curve_points(len(y)), y, color="#BBBBBB", linewidth=2.2, label="target")
    for run, label, colour in ((rescaled, "rescaled", "black"), (trained, "trained", look(3)["color"])):
        if "curve" in run:
            left.plot(curve_points(len(run["curve"])), run["curve"], color=colour, linewidth=0.8, label=label)
    left.set(title=f"additive V = {budget:g}", xlabel="x", ylabel="f(x), at depth 2", xticks=[-1, 0, 1])
    fitted = [(s, result["V_path"]) for s, result in k.learned("additive") if s.strength == budget]
    for i, depth in enumerate(p.depths):
        dots = np.reshape([(s.k * 1.04 ** (i - 1), V) for s, V in fitted if s.depth == depth], (-1, 2))
        right.plot(*dots.T, ls="", markersize=2.5, markeredgewidth=0, label=f"depth {depth}", **look(i))
    if not p.target:
        ks = np.geomspace(p.ks[0], p.ks[-1], 20)
        right.plot(ks, [needed(one) for one in ks], "k--", label="least for ReLU")
    log_axis(right, "x", p.ks)
    log_axis(right, "y")
    right.set(title=f"additive V = {budget:g}", xlabel="k learned", ylabel="path V")
    legend(figure, p.target or None)
    return figure


def amplitudes(ladders: Ladders, width: float) -> Figure:
    """Bands span all activations and seeds. A run that diverged or collapsed is a cross, and in no band."""
    p, found = ladders.protocol, defaultdict(list)
    failed: dict[int, list[float]] = defaultdict(list)
    for s, result in ladders.runs:
        if s.part == "sweep":
            ok = result["status"] == "ok"
            found[s.arm, s.strength, s.depth, s.k].append(result["amplitude"] if ok else np.nan)
            failed[s.depth] += [s.k] * (not ok)
    lams = p.strengths("additive") if "additive" in p.arms else ()
    lines = [("additive", lam, f"λ = {lam:g}", look(i)) for i, lam in enumerate(lams)]
    for arm, marker in zip((arm for arm in p.arms if arm not in ("none", "additive")), cycle("x+1234")):
        for i, strength in enumerate(reversed(p.strengths(arm))):
            style = {"color": GREY if i else "black", "ls": ":" if i else "--", "marker": marker, "lw": 0.7}
            lines.append((arm, strength, f"{ARMS[arm].label} {strength:g}", style | {"markersize": 4}))
    figure, axes = panels(width, 1, len(p.depths), 1.35)
    for ax, depth in zip(axes, p.depths, strict=True):
        for arm, strength, label, style in lines:
            band(ax, p.sweep_ks, [found[arm, strength, depth, k] for k in p.sweep_ks], label=label, **style)
        if ks := failed[depth]:
            ax.plot(ks, np.zeros(len(ks)), "X", color="black", markersize=5, label="diverged or collapsed")
        log_axis(ax, "x", p.sweep_ks)
        ax.set(title=f"depth {depth}", xlabel="target's k", ylabel="amplitude at k", ylim=(-0.05, 1.1))
    legend(figure)
    return figure


def draw(study: Study, width: float) -> dict[str, Figure]:
    k = Ladders(study)
    plots: dict[str, Callable[[Ladders, float], Figure]]
    plots = {"kmax": k_max, "depth": by_depth, "controls": controls, "fits": fits}
    if not k.protocol.target:
        plots["amplitudes"] = amplitudes
    if k.protocol.witness_k:
        plots["witness"] = witness
    return {name: plot(k, width) for name, plot in plots.items()}

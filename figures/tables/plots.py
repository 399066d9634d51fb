"""The table study's figures. A reweighted arm has its arm's colour, with a dashed line or an open marker."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.arms import ARMS
from experiments.studies import Study
from experiments.tables import ESTIMATOR, KEEPS, Case, Method

from .._statistics import number
from .._style import GREY, arm_look, legend, log_axis, panels, wrapped
from .analysis import ADDITIVE, L2, NONE, PATH, PATH_AGAIN, Runs
from .words import label, measure, short, title

SHOWN = 15  # columns


def look(method: Method) -> dict[str, Any]:
    if method.name not in ARMS:
        return {"color": "black", "marker": "o"} if method == ESTIMATOR else {"color": GREY, "marker": "^"}
    return arm_look(method.name) | (
        {"linestyle": "--", "markerfacecolor": "white"} if method.reweighted else {}
    )


def heading(ax: Axes, text: str, inches: float) -> None:
    ax.set_title(wrapped(text, inches), parse_math=False)


def overview(runs: Runs, width: float) -> Figure:
    """Each method's test error over the reference's, with its interval."""
    p, base, count = runs.protocol, runs.reference, len(runs.groups)
    methods, wide = p.methods, width >= 4.5
    figure = Figure((width, (0.135 * len(methods) + 0.6) * (1 if wide else count)), layout="constrained")
    axes = figure.subplots(
        *((1, count) if wide else (count, 1)), sharex=True, sharey=True, squeeze=False
    ).ravel()
    for ax, cases in zip(axes, runs.groups.values(), strict=True):
        ax.axvline(1, color=GREY, linewidth=0.6)
        for place, method in enumerate(methods):
            sample, style = runs.ratio(cases, method, base), look(method) | {"linestyle": "", "markersize": 4}
            if np.isfinite(mean := sample.mean[0]):
                ends = sample.interval if np.isfinite(sample.interval).all() else (mean, mean)
                low, ratio, high = np.exp(np.clip([ends[0], mean, ends[1]], -50, 50))
                ax.hlines(place, low, high, color=style["color"])
                ax.plot(ratio, place, **style)
                ax.annotate(
                    number(ratio), (high, place), (4, 0), textcoords="offset points", va="center", size=6.5,
                    bbox={"color": "white", "pad": 0},
                )  # fmt: skip
        subject = short(p.data) or (f"{len(cases)} public tables" if len(cases) > 1 else cases[0].table)
        added = f"with {cases[0].added} irrelevant columns added"
        heading(ax, added if cases[0].added else subject, (width - 1.5) / (count if wide else 1))
        ax.margins(x=0.16)
        ax.tick_params(axis="y", length=0)
    axes[0].set_yticks(range(len(methods)), [label(p, method) for method in methods])
    axes[0].set_ylim(len(methods) - 0.4, -0.6)
    log_axis(axes[0], "x")
    figure.supxlabel(f"test {measure(p)} ÷ that of {base.label}; lower is better", fontsize="medium")
    return figure


def strengths(runs: Runs, width: float) -> Figure:
    """The error on the rows that tuning holds out. A cross marks a strength at which any fit failed."""
    p = runs.protocol
    figure, axes = panels(width, len(runs.groups), len(p.tables), 1.25 if len(p.tables) > 1 else 2.4)
    for ax, case in zip(axes, p.cases, strict=True):
        for method in p.methods:
            if method == NONE:
                ax.axhline(runs.curve(case, NONE)[0].error, color=GREY, linewidth=0.7, label=method.label)
            elif method.name in ARMS:
                x, y, failed = np.transpose(runs.curve(case, method))
                ax.plot(x, y, label=method.label, **look(method))
                top: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "color": look(method)["color"]}
                ax.plot(x[failed > 0], [0.97] * np.count_nonzero(failed), "x", markersize=4, **top)
        heading(ax, title(case), ax.get_position().width * width)
        log_axis(ax, "x")
        log_axis(ax, "y")
    axes[0].plot([], [], "kx", markersize=4, label="collapsed or diverged")
    figure.supxlabel("strength: λ, or the weight decay", fontsize="medium")
    figure.supylabel(f"held-out {measure(p)}", fontsize="medium")
    legend(figure)
    return figure


def importances(runs: Runs, width: float) -> Figure:
    """Each column's share of the path V, as a mean over splits. Bars are the estimator's."""
    p, cases = runs.protocol, runs.noisy or runs.clean
    rows = 1 + min(SHOWN, max(len(set(about.columns)) for about in p.described))
    figure, axes = panels(width * 0.7, 1, len(cases), 0.5 + 0.115 * rows)  # the names need the rest
    figure.set_figwidth(width)
    for ax, case in zip(axes, cases, strict=True):
        found = {
            m: runs.importances(case, m) for m in (ESTIMATOR, ADDITIVE, L2, PATH, PATH_AGAIN) if runs.has(m)
        }
        means = {method: each.mean(axis=0) for method, each in found.items() if len(each)}
        if runs.kept and not case.added:
            means[ESTIMATOR] = np.array(runs.kept["importances"])
        order = runs.by_column(case.table, means.get(ESTIMATOR, next(iter(means.values()), [])))
        names = sorted(order, key=lambda name: -order[name])[:SHOWN]
        for method, mean in means.items():
            shares = runs.by_column(case.table, mean)
            x = 100 * np.array(
                [shares[name] for name in names] + [mean[-case.added :].sum()] * bool(case.added)
            )
            if method == ESTIMATOR:
                ax.barh(range(len(x)), x, color="#cccccc")
                ax.plot([], [], color="#cccccc", linewidth=5, label=method.label)
            else:
                style: dict[str, Any] = look(method) | {"linestyle": "", "clip_on": False}
                ax.plot(x, range(len(x)), label=method.label, **style)
        labels = [short(name, 24) for name in names] + [f"all {case.added} irrelevant"] * bool(
            case.added and names
        )
        ax.set_yticks(range(len(labels)), labels, parse_math=False, fontsize=6.5)
        ax.set(xlim=(0, None), ylim=(len(labels) - 0.4, -0.6))
        heading(ax, title(case), 1.6)
    figure.supxlabel("importance: share of the path V, %", fontsize="medium")
    legend(figure)
    return figure


def counts(runs: Runs, width: float) -> Figure:
    """The first table, on the splits that every count has. Beside it, what pruning costs on all tables."""
    p, first = runs.protocol, runs.protocol.tables[0]
    cases = [Case(first), *(one for one in runs.noisy + p.side_cases if one[:2] == (first, "gaussian"))]
    cases.sort(key=lambda case: case.added)
    figure, (left, right) = panels(width, 1, 2, 1.75)
    kept = [100 * keep for keep in (1, *KEEPS)]
    for method in p.methods:
        errors = [runs.values(case, method) for case in cases]
        if (splits := min(map(len, errors))) and method.name not in ("mlp", "linear", "constant"):
            left.plot([one[:splits].mean() for one in errors], label=method.label, **look(method))
        if method.name in ARMS:
            whole = np.exp(runs.ratio(runs.noisy, method, runs.reference).mean[0])
            ratios = whole * np.append(1, runs.pruned(runs.noisy, method))
            right.plot(kept, ratios, label=method.label, **look(method))
    left.set_xticks(range(len(cases)), [str(case.added) for case in cases])
    left.set(xlabel="irrelevant columns", ylabel=f"test {measure(p)}")
    heading(left, short(first), width / 2 - 0.6)
    right.set(xlabel="weights kept, %", ylabel=f"÷ {runs.reference.label}", title=f"pruned, +{p.irrelevant}")
    log_axis(right, "x", kept)
    log_axis(right, "y")
    legend(figure)
    return figure


def draw(study: Study, width: float) -> dict[str, Figure]:
    runs = Runs(study)
    plots = [overview, strengths, importances, *[counts] * bool(runs.noisy)]
    return {plot.__name__: plot(runs, width) for plot in plots}

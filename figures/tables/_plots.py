"""The table study's figures. A regulariser has one colour, and is dashed or open when it is reweighted."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.arms import ARMS
from experiments.tables.protocol import ESTIMATOR, KEEPS, Case, Method

from .._statistics import Sample, number
from .._style import GREY, arm_look, legend, log_axis, panels, wrapped
from ._dependence import dependence
from ._results import ADDITIVE, ESTIMATOR_L2, L2, NONE, PATH, PATH_REWEIGHTED, SELECTING_BOOSTING, Results
from ._words import importance, label, measure, short, title

SHOWN = 15  # columns
LIGHT_GREY = "#cccccc"


def look(method: Method) -> dict[str, Any]:
    if method == ESTIMATOR:
        return {"color": "black", "marker": "o"}
    if method.name.startswith("estimator-"):
        return arm_look(method.name.removeprefix("estimator-")) | {"marker": "X"}
    if method == SELECTING_BOOSTING:
        return {"color": GREY, "marker": "^", "linestyle": "--", "markerfacecolor": "white"}
    if method.name not in ARMS:
        return {"color": GREY, "marker": "^"}
    if method.reweighted:
        return arm_look(method.name) | {"linestyle": "--", "markerfacecolor": "white"}
    return arm_look(method.name)


def heading(ax: Axes, text: str, inches: float) -> None:
    ax.set_title(wrapped(text, inches), parse_math=False)


def draw_ratio(ax: Axes, place: int, log_ratio: Sample, method: Method) -> None:
    """A marker with its interval and its value, in row `place`. A method that diverged has none."""
    mean = log_ratio.mean[0]
    if not np.isfinite(mean):
        return
    ends = log_ratio.interval if np.isfinite(log_ratio.interval).all() else (mean, mean)
    low, ratio, high = np.exp(np.clip([ends[0], mean, ends[1]], -50, 50))
    style: dict[str, Any] = look(method) | {"linestyle": "", "markersize": 4}
    ax.hlines(place, low, high, color=style["color"])
    ax.plot(ratio, place, **style)
    ax.annotate(
        number(ratio),
        (high, place),
        (4, 0),
        textcoords="offset points",
        va="center",
        size=6.5,
        bbox={"color": "white", "pad": 0.5},
    )


def subject(results: Results, cases: list[Case]) -> str:
    if cases[0].added:
        return f"with {cases[0].added} irrelevant columns added"
    if results.protocol.data:
        return short(results.protocol.data)
    return f"{len(cases)} public tables" if len(cases) > 1 else cases[0].table


def overview(results: Results, width: float) -> Figure:
    """Each method's test error over the reference's, with its interval."""
    p = results.protocol
    count = len(results.conditions)
    down, across = (1, count) if width >= 4.5 else (count, 1)
    figure = Figure((width, (0.135 * len(p.methods) + 0.6) * down), layout="constrained")
    axes = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    for ax, cases in zip(axes, results.conditions.values(), strict=True):
        ax.axvline(1, color=GREY, linewidth=0.6)
        for place, method in enumerate(p.methods):
            draw_ratio(ax, place, results.ratio(cases, method, results.reference), method)
        heading(ax, subject(results, cases), (width - 1.5) / across)
        ax.margins(x=0.16)
        ax.tick_params(axis="y", length=0)
    axes[0].set_yticks(range(len(p.methods)), [label(p, method) for method in p.methods])
    axes[0].set_ylim(len(p.methods) - 0.4, -0.6)
    log_axis(axes[0], "x")
    caption = f"test {measure(p)} ÷ that of {results.reference.label}; lower is better"
    figure.supxlabel(caption, fontsize="medium")
    return figure


def strengths(results: Results, width: float) -> Figure:
    """The error on the rows that tuning holds out. A cross marks a strength at which any fit failed."""
    p = results.protocol
    height = 1.25 if len(p.tables) > 1 else 2.4
    figure, axes = panels(width, len(results.conditions), len(p.tables), height)
    for ax, case in zip(axes, p.cases, strict=True):
        for method in p.methods:
            if method == NONE:
                ax.axhline(results.curve(case, NONE)[0].error, color=GREY, linewidth=0.7, label=method.label)
            elif method.name in ARMS:
                strength, error, failed = np.transpose(results.curve(case, method))
                ax.plot(strength, error, label=method.label, **look(method))
                failures = strength[failed > 0]
                near_top = np.full(len(failures), 0.97)
                colour = look(method)["color"]
                ax.plot(
                    failures, near_top, "x", markersize=4, transform=ax.get_xaxis_transform(), color=colour
                )
        heading(ax, title(case), ax.get_position().width * width)
        log_axis(ax, "x")
        log_axis(ax, "y")
    axes[0].plot([], [], "kx", markersize=4, label="collapsed or diverged")
    figure.supxlabel("strength: λ, or the weight decay", fontsize="medium")
    figure.supylabel(f"held-out {measure(p)}", fontsize="medium")
    legend(figure)
    return figure


def final_strengths(results: Results, width: float) -> Figure:
    """The held-out loss at each λ that the saved model tried."""
    figure, (ax,) = panels(width, 1, 1, 2.3)
    path = results.final_fit["lam_path"]
    ax.plot(path["lam"], path["val_loss"], **look(ESTIMATOR))
    heading(ax, f"the estimator, on all rows of {short(results.protocol.data)}", width - 1)
    loss = "log loss" if results.protocol.described[0].classes else "MSE ÷ the target's variance"
    ax.set(xlabel="strength: λ", ylabel=f"held-out {loss}")
    log_axis(ax, "x")
    return figure


def mean_importances(results: Results, case: Case) -> dict[Method, Any]:
    """Each method's mean over the splits. On a user's table, the estimator's are those of the saved model."""
    means = {}
    for method in (ESTIMATOR, ESTIMATOR_L2, ADDITIVE, L2, PATH, PATH_REWEIGHTED):
        by_split = results.importances(case, method)
        if len(by_split):
            means[method] = by_split.mean(axis=0)
    if results.final_fit and not case.added:
        means[ESTIMATOR] = np.array(results.final_fit["importances"])
    return means


def draw_importances(ax: Axes, results: Results, case: Case) -> None:
    """The columns are in the order of the estimator's shares, or else of the first method's."""
    means = mean_importances(results, case)
    if not means:
        return
    leader = ESTIMATOR if ESTIMATOR in means else next(iter(means))
    leading = results.by_column(case.table, means[leader])
    names = sorted(leading, key=lambda name: -leading[name])[:SHOWN]
    labels = [short(name, 24) for name in names]
    if case.added:
        labels.append(f"all {case.added} irrelevant")
    places = range(len(labels))
    for method, mean in means.items():
        by_column = results.by_column(case.table, mean)
        shares = [by_column[name] for name in names]
        if case.added:
            shares.append(mean[-case.added :].sum())
        percents = 100 * np.array(shares)
        if method == ESTIMATOR:
            ax.barh(places, percents, color=LIGHT_GREY)
            ax.plot([], [], color=LIGHT_GREY, linewidth=5, label=method.label)
        else:
            style: dict[str, Any] = look(method) | {"linestyle": "", "clip_on": False}
            ax.plot(percents, places, label=method.label, **style)
    ax.set_yticks(places, labels, parse_math=False, fontsize=6.5)
    ax.set(xlim=(0, None), ylim=(len(labels) - 0.4, -0.6))


def importances(results: Results, width: float) -> Figure:
    """Each column's importance. Bars are the estimator's, and markers the other methods'."""
    cases = results.noisy or results.clean
    columns = max(len(set(about.columns)) for about in results.protocol.described)
    height = 0.5 + 0.115 * (1 + min(SHOWN, columns))
    figure, axes = panels(width * 0.7, 1, len(cases), height)  # the columns' names need the rest
    figure.set_figwidth(width)
    for ax, case in zip(axes, cases, strict=True):
        draw_importances(ax, results, case)
        heading(ax, title(case), 1.6)
    p = results.protocol
    caption = f"importance: {importance(p)}, %"
    if p.arms and p.recipe > 1:
        caption = "importance, %: the estimator's share of the effect, or share of the path V"
    figure.supxlabel(wrapped(caption, width), fontsize="medium")
    legend(figure)
    return figure


def counts(results: Results, width: float) -> Figure:
    """The first table's error against the number of noise columns. Beside it, what pruning costs."""
    p = results.protocol
    first = p.tables[0]
    cases = [Case(first)]
    cases += [case for case in results.noisy + p.side_cases if (case.table, case.kind) == (first, "gaussian")]
    cases.sort(key=lambda case: case.added)
    percents_kept = [100 * keep for keep in (1, *KEEPS)]
    figure, axes = panels(width, 1, 2 if p.arms else 1, 1.75)
    left = axes[0]
    right = axes[-1]
    for method in p.methods:
        errors = [results.values(case, method) for case in cases]
        shared_splits = min(len(by_split) for by_split in errors)
        if shared_splits and method.name not in ("mlp", "linear", "constant"):
            means = [by_split[:shared_splits].mean() for by_split in errors]
            left.plot(means, label=method.label, **look(method))
        if method.name in ARMS:
            unpruned = np.exp(results.ratio(results.noisy, method, results.reference).mean[0])
            ratios = unpruned * np.append(1, results.pruned(results.noisy, method))
            right.plot(percents_kept, ratios, label=method.label, **look(method))
    left.set_xticks(range(len(cases)), [str(case.added) for case in cases])
    left.set(xlabel="irrelevant columns", ylabel=f"test {measure(p)}")
    heading(left, short(first), width / 2 - 0.6)
    if p.arms:  # only the plain network is pruned
        right.set(xlabel="weights kept, %", ylabel=f"÷ {results.reference.label}")
        right.set(title=f"pruned, +{p.irrelevant}")
        log_axis(right, "x", percents_kept)
        log_axis(right, "y")
    legend(figure)
    return figure


def draw(results: Results, width: float) -> dict[str, Figure]:
    figures = {
        "overview": overview(results, width),
        "strengths": final_strengths(results, width) if results.peers_only else strengths(results, width),
        "importances": importances(results, width),
    }
    if results.final_fit.get("dependence"):
        figures["dependence"] = dependence(results, width)
    if results.noisy:
        figures["counts"] = counts(results, width)
    return figures

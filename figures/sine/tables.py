"""The sine study's tables. `report.quote` returns its value, and also keeps it as a macro under its key."""

import math
from itertools import product

import numpy as np

from experiments.arms import ARMS
from experiments.sine.protocol import COSTS, SLOPES
from experiments.sine.search import LEARNED
from experiments.studies import Json, Study

from .._comparison import Verdict
from .._report import Number, Report, Value, named
from .._statistics import MIN_SAMPLE, Sample, average
from ._summary import summary
from ._verdicts import SATURATION, Doubt, Findings, Question, findings, relu_gains_nothing
from .analysis import Results, ceiling, off_target

DEPTH_RATIO = "depth ratio ρ"
OVER_RELUS = "ρ ÷ ReLU's ρ"


def analyse(study: Study) -> Report:
    """Every table that the study has the runs for, its macros, and the sentences that sum it up."""
    results = Results(study)
    protocol = results.protocol
    report = Report(f"{protocol.target or 'sine'}\n{protocol.steps:,} steps")
    report.quote("width", protocol.width)
    report.quote("steps", Number(protocol.steps, "d"))
    report.quote("lr", protocol.lr)
    report.quote("seeds", len(protocol.seeds))
    for depth in protocol.depths:
        learned = [result for settings, result in results.learned("additive") if settings.depth == depth]
        report.quote(f"pathV/{depth}", Number(median(learned, "V_path"), 2))

    sweep_table(results, report)
    controls_table(results, report)
    k_max_table(results, report)
    if not protocol.target:
        spectrum_table(results, report)
    if protocol.witness_k:
        rescaling_table(results, report)
    if len(protocol.depths) > 1:
        if "relu" in protocol.activations:
            room_table(results, report)
        depth_ratio_table(results, report)
        verdict_table(results, report)
    report.quote("answer", summary(results))
    return report


def sweep_table(results: Results, report: Report) -> None:
    """What each regulariser and strength lets through at the sweep's largest frequency."""
    protocol = results.protocol
    k = protocol.sweep_ks[-1]
    rows = []
    for depth in protocol.depths:
        by_regulariser: dict[tuple[str, float], list[Json]] = {}
        for settings, result in results.runs_of("sweep"):
            if settings.depth == depth and settings.k == k:
                by_regulariser.setdefault((settings.arm, settings.strength), []).append(result)
        for (arm, strength), tried in by_regulariser.items():
            sound = [result for result in tried if result["status"] == "ok"]
            key = f"sweep/{arm}/{strength:g}/{depth}"
            row: list[Value] = [depth, ARMS[arm].label, Number(strength, 1) if strength else ""]
            row.append(report.quote(f"{key}/r2", Number(median(sound, "r2"), "z.2f")))
            for cost in COSTS:
                row.append(report.quote(f"{key}/{cost}", Number(median(sound, f"V_{cost}"), 2)))
            row.append(report.quote(f"{key}/failed", len(tried) - len(sound)))
            rows.append(row)
    title = f"The λ sweep at k = {k:g}: medians over activations and seeds, without the failed runs"
    header = ["depth", "regulariser", "strength", "R²", "additive V", "path V", "failed"]
    note = "Failed runs diverged, or collapsed to a constant."
    report.add_table("sweep", title, header, rows, left=3, notes=[note])


def controls_table(results: Results, report: Report) -> None:
    """Each control's k_max, against that of the run which it checks."""
    protocol = results.protocol
    largest = protocol.path_budgets[-1]
    rows = []

    def add_row(key: str, label: str, control: Sample, other_label: str, other: Sample | None) -> None:
        k_max = report.quote(f"control/{key}", control.estimate(interval=False))
        if other is None:
            rows.append([label, k_max, "", "", ""])
        else:
            ratio = report.quote(f"control/{key}/ratio", (control - other).estimate())
            rows.append([label, k_max, other_label, other.estimate(interval=False), ratio])

    def relu(cost: str, budget: float, depth: int) -> Sample | None:
        if "relu" not in protocol.activations:
            return None
        return results.log_k_max("budget", cost, budget, "relu", depth)

    for depth in protocol.depths:
        control = results.without_budget(depth)
        label = f"no budget, depth {depth}"
        add_row(f"free/{depth}", label, control, f"path V = {largest:g}", relu("path", largest, depth))

    for budget in protocol.path_budgets:
        control = results.log_k_max("shallow", "path", budget, "relu", 1)
        optimum = results.log_k_max("convex", "path", budget, "relu", 1)
        add_row(f"shallow/{budget:g}", f"depth 1, path V = {budget:g}", control, "convex optimum", optimum)

    for search in sorted(results.searches):
        part, cost, budget, _, depth = search
        if part == "doubled":
            control = results.log_k_max(*search)
            label = f"2× steps, {cost} V = {budget:g}, depth {depth}"
            add_row(f"doubled/{cost}/{depth}", label, control, "1× steps", relu(cost, budget, depth))

    for (part, budget), depth in product(protocol.slope_controls, protocol.depths):
        control = results.log_k_max(part, "path", budget, SLOPES[part], depth)
        key = f"{part}/{depth}" if budget == largest else f"{part}/{depth}/{budget:g}"
        label = f"{named(SLOPES[part])}, path V = {budget:g}, depth {depth}"
        add_row(key, label, control, "ReLU", relu("path", budget, depth))

    for part, activation in (("steep", "steep_relu"), ("doubled", "relu")):
        ratio = results.depth_ratio(part, "path", largest, activation, protocol.depths[-1])
        report.quote(f"control/{part}/gain", ratio.estimate())

    header = ["control", "largest k", "compared with", "its largest k", "ratio of the two"]
    report.add_table("controls", "Controls, on ReLU unless they name another activation", header, rows)


def k_max_table(results: Results, report: Report) -> None:
    """k_max at every budget, activation and depth."""
    protocol = results.protocol
    rows = []
    any_starred = False
    for cost in COSTS:
        for budget, activation in product(protocol.budgets(cost), protocol.activations):
            row: list[Value] = [cost, budget, named(activation)]
            for depth in protocol.depths:
                log_k_max = results.log_k_max("budget", cost, budget, activation, depth)
                report.quote(
                    f"kmax/{cost}/{budget:g}/{activation}/{depth}", log_k_max.estimate(interval=False)
                )
                k_max = log_k_max.estimate()
                if isinstance(k_max, Number) and results.badly_optimised(cost, budget, activation, depth):
                    k_max = k_max._replace(suffix="*")
                    any_starred = True
                row.append(k_max)
            if not protocol.target:
                row.append(ceiling_entry(cost, budget, activation, report))
            rows.append(row)

    title = f"k_max: the largest frequency learned (held-out R² ≥ {LEARNED}) at a fixed V"
    header = ["cost", "V", "activation", *(f"depth {depth}" for depth in protocol.depths)]
    if protocol.target:
        only_sine = "The ceiling and the amplitudes hold only for the sine, and are left out."
        notes = [f"The target is {protocol.target}. {only_sine}"]
    else:
        header.append("ceiling")
        notes = ["ceiling: no ReLU network of any depth learns a frequency above it."]
    if any_starred:
        notes.append(
            "*: worse than a shallower network, so taken as badly optimised. That is not saturation."
        )
    report.add_table("kmax", title, header, rows, left=3, notes=notes)


def ceiling_entry(cost: str, budget: float, activation: str, report: Report) -> Value:
    """Each path budget has a macro for its ceiling, but the table shows it only beside ReLU."""
    if cost != "path":
        return ""
    value = report.quote(f"ceiling/{budget:g}", Number(ceiling(budget)))
    return value if activation == "relu" else ""


def spectrum_table(results: Results, report: Report) -> None:
    """How much of a learned fit lies at the target's frequency, and how much at any other."""
    rows = []
    for cost, depth in product(COSTS, [*results.protocol.depths, "all"]):
        runs = [run for run in results.learned(cost) if depth == "all" or run.settings.depth == depth]
        at_k = [result["amplitude"] for _, result in runs] or [math.nan]
        elsewhere = [off_target(settings.k, result) for settings, result in runs] or [math.nan]
        values = {"on": np.median(at_k), "off": np.median(elsewhere), "off/largest": max(elsewhere)}
        row: list[Value] = [cost, str(depth), len(runs)]
        for name, value in values.items():
            row.append(report.quote(f"spectrum/{cost}/{depth}/{name}", Number(float(value), "z.3f")))
        rows.append(row)
    title = "Held-out Fourier amplitudes of the budget runs that learned their k"
    header = ["cost", "depth", "runs", "at k, median", "largest elsewhere, median", "and its maximum"]
    report.add_table("spectrum", title, header, rows, left=2)


def rescaling_table(results: Results, report: Report) -> None:
    """A network that is trained at an additive budget, against one that is rescaled to it."""
    rows = []
    for part, label in (("rival", "trained at that V"), ("witness", "trained freely, then rescaled")):
        found = [result for _, result in results.runs_of(part)]
        r2 = [result["r2"] for result in found if result["r2"] is not None] or [math.nan]
        row: list[Value] = [label]
        row.append(report.quote(f"{part}/r2", Number(median(found, "r2"), "z.3f")))
        row.append(report.quote(f"{part}/r2/lowest", Number(min(r2), "z.3f")))
        row.append(report.quote(f"{part}/r2/highest", Number(max(r2), "z.3f")))
        for cost in COSTS:
            row.append(report.quote(f"{part}/{cost}", Number(median(found, f"V_{cost}"), 2)))
        rows.append(row)
    k = report.quote("witness/k", results.protocol.witness_k)
    budget = report.quote("witness/V", results.protocol.additive_budgets[0])
    title = f"ReLU at depth 2, k = {k:g} and additive V = {budget:g}"
    header = ["network", "median R²", "lowest", "highest", "additive V", "path V"]
    report.add_table("witness", title, header, rows)


def room_table(results: Results, report: Report) -> None:
    """How much depth raises ReLU's k_max, beside the room that the ceiling leaves."""
    protocol = results.protocol
    budgets = protocol.path_budgets
    shallowest = protocol.depths[0]
    deepest = protocol.depths[-1]
    rows = []

    def add_row(key: str, label: str, ratios: list[Sample]) -> None:
        overall = report.quote(f"room/{key}", average(ratios).estimate())
        rows.append([label, *(ratio.estimate() for ratio in ratios), overall])

    reached = {V: results.log_k_max("budget", "path", V, "relu", shallowest) for V in budgets}
    from_depth_1 = [reached[V] - results.log_k_max("shallow", "path", V, "relu", 1) for V in budgets]
    add_row("step", f"depth {shallowest} ÷ 1", from_depth_1)
    to_deepest = [results.depth_ratio("budget", "path", V, "relu", deepest) for V in budgets]
    add_row("gain", f"depth {deepest} ÷ {shallowest}", to_deepest)
    if not protocol.target:
        to_ceiling = [Sample.exact([math.log(ceiling(V))], logs=True) - reached[V] for V in budgets]
        add_row("ceiling", f"ceiling ÷ depth {shallowest}", to_ceiling)

    title = "How much depth raises ReLU's k_max under the path cost, and how much it could"
    header = ["ratio of k_max", *(f"V = {V:g}" for V in budgets), "all budgets"]
    report.add_table("room", title, header, rows)


def depth_ratio_table(results: Results, report: Report) -> None:
    """Each activation's depth ratio at each path budget: as it is, and divided by ReLU's."""
    protocol = results.protocol
    rows = []
    for (part, activation), budgets in results.path_budgets_run().items():
        for budget in budgets:
            key = f"{activation}/{budget:g}"
            ratio = results.depth_ratio(part, "path", budget, activation, protocol.depths[-1])
            own = report.quote(f"gain/{key}", ratio.estimate())
            over_relus: Value = ""
            if activation != "relu" and "relu" in protocol.activations:
                ratio = results.ratio_over_relus(part, "path", budget, activation)
                over_relus = report.quote(f"excess/{key}", ratio.estimate())
            rows.append([named(activation), budget, own, over_relus])
    title = f"At each path budget, {depth_ratio_in_words(results)}"
    report.add_table("gains", title, ["activation", "path V", DEPTH_RATIO, OVER_RELUS], rows, left=2)


def depth_ratio_in_words(results: Results) -> str:
    depths = results.protocol.depths
    return f"ρ is k_max at depth {depths[-1]} ÷ that at depth {depths[0]}"


def verdict_table(results: Results, report: Report) -> None:
    """Each activation's depth ratio and, if there are enough seeds, the verdicts of its two tests."""
    protocol = results.protocol
    found = findings(results)
    rows = []
    notes = []
    for cost, activation in product(COSTS, protocol.activations):
        rows.append(verdict_row(results, found, cost, activation, report))
        if activation == "relu":
            verdict = report.quote(f"verdict/{cost}/literal", relu_gains_nothing(results, cost).verdict)
            notes.append(f"That ReLU's ρ is below 1 under the {cost} cost (not a primary claim): {verdict}.")
        reasons = doubts(found, cost, activation)
        if reasons:
            notes.append(f"{named(activation)} under the {cost} cost is inconclusive: {'; '.join(reasons)}.")

    title = f"Does depth raise k_max? Averaged over all budgets, {depth_ratio_in_words(results)}"
    if len(protocol.seeds) < MIN_SAMPLE:
        rows = [[cost, name, ratio, over_relus] for cost, name, ratio, _, over_relus, _ in rows]
        report.add_table("verdicts", title, ["cost", "activation", DEPTH_RATIO, OVER_RELUS], rows, left=2)
        return
    header = [
        "cost",
        "activation",
        DEPTH_RATIO,
        f"saturates (ρ < {SATURATION})",
        OVER_RELUS,
        "benefits more than ReLU",
    ]
    report.add_table("verdicts", title, header, rows, left=2, notes=notes, together=2)


def verdict_row(results: Results, found: Findings, cost: str, activation: str, report: Report) -> list[Value]:
    """The macro verdict/COST/ACTIVATION judges the prediction: that ReLU saturates, and others go beyond."""
    protocol = results.protocol
    key = f"{cost}/{activation}"
    for depth in protocol.depths[1:]:
        report.quote(f"ratio/{key}/{depth}", results.mean_depth_ratio(cost, activation, depth).estimate())

    saturates = found[cost, activation, Question.SATURATES].verdict
    report.quote(f"verdict/{key}/saturates", saturates)
    over_relus: Value = ""
    beyond_relu = ""
    if (cost, activation, Question.BEYOND_RELU) in found:
        over_relus = results.mean_ratio_over_relus(cost, activation).estimate()
        beyond_relu = found[cost, activation, Question.BEYOND_RELU].verdict
    if activation == "relu":
        report.quote(f"verdict/{key}", saturates)
    else:
        report.quote(f"verdict/{key}", beyond_relu or Verdict.NONE)
        report.quote(f"ratio/{key}-relu", over_relus)

    ratio = report.values[f"ratio/{key}/{protocol.depths[-1]}"]
    return [cost, named(activation), ratio, saturates, over_relus, beyond_relu]


def doubts(found: Findings, cost: str, activation: str) -> list[str]:
    """The doubts on either of an activation's verdicts, each once."""
    raised: set[Doubt] = set()
    for question in Question:
        if (cost, activation, question) in found:
            raised.update(found[cost, activation, question].doubts)
    return [doubt.value for doubt in Doubt if doubt in raised]


def median(results: list[Json], name: str) -> float:
    """The median of the results that have this value, or NaN if none has."""
    values = [result[name] for result in results if result.get(name) is not None]
    return float(np.median(values)) if values else math.nan

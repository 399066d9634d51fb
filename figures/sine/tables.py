"""The sine study's tables, and the numbers that a text may quote."""

import math
from collections import defaultdict
from itertools import product

import numpy as np

from experiments.arms import ARMS
from experiments.sine import COSTS, LEARNED, SLOPES
from experiments.studies import Json, Study

from .. import _statistics as st
from .._report import Report, Table, named
from .._statistics import MIN_SEEDS, TOO_FEW_SEEDS, Sample, describe, number
from .analysis import SATURATION, Doubt, Ladders, Question, ceiling, findings, literal, off_target


def k_max_table(k: Ladders, report: Report) -> Table:
    p, rows, flagged = k.protocol, [], False
    for cost in COSTS:
        for budget, activation in product(p.budgets(cost), p.activations):
            row = [cost, f"{budget:g}", named(activation)]
            for depth in p.depths:
                sample = k("budget", cost, budget, activation, depth)
                report.quote(f"kmax/{cost}/{budget:g}/{activation}/{depth}", describe(sample, True, False))
                flagged |= (flag := k.badly_optimised(cost, budget, activation, depth))
                row.append(describe(sample, logs=True) + "*" * flag)
            if not p.target:
                top = report.quote(f"ceiling/{budget:g}", number(ceiling(budget))) if cost == "path" else ""
                row.append(top if activation == "relu" else "")
            rows.append(row)
    title = f"k_max: the largest frequency learned (held-out R² ≥ {LEARNED}) at a fixed V"
    other = f"The target is {p.target}. The ceiling and the amplitudes hold only for the sine"
    notes = [
        f"{other}, and are left out." if p.target else "ceiling: no ReLU network of any depth passes it."
    ]
    notes += [
        "*: worse than a shallower network, so taken as badly optimised. That is not saturation."
    ] * flagged
    header = ["cost", "V", "activation", *(f"depth {depth}" for depth in p.depths)]
    header += [] if p.target else ["ceiling"]
    return Table("kmax", title, header, rows, 3, notes)


def controls_table(k: Ladders, report: Report) -> Table:
    p, top, rows = k.protocol, k.protocol.path_budgets[-1], []

    def add(key: str, label: str, sample: Sample, against: str, other: Sample | None) -> None:
        row = [label, report.quote(f"control/{key}", describe(sample, logs=True, interval=False)), "", "", ""]
        if other is not None:
            ratio = report.quote(f"control/{key}/ratio", describe(sample - other, logs=True))
            row[2:] = against, describe(other, logs=True, interval=False), ratio
        rows.append(row)

    def relu(cost: str, budget: float, depth: int) -> Sample | None:
        return k("budget", cost, budget, "relu", depth) if "relu" in p.activations else None

    for d in p.depths:
        add(f"free/{d}", f"no budget, depth {d}", k.free(d), f"path V = {top:g}", relu("path", top, d))
    for budget in p.path_budgets:
        shallow, convex = (k(part, "path", budget, "relu", 1) for part in ("shallow", "convex"))
        add(f"shallow/{budget:g}", f"depth 1, path V = {budget:g}", shallow, "convex optimum", convex)
    for _, cost, budget, _, depth in sorted(key for key in k.r2 if key[0] == "doubled"):
        label, doubled = f"{cost} V = {budget:g}, depth {depth}", k("doubled", cost, budget, "relu", depth)
        add(f"doubled/{cost}/{depth}", f"2× steps, {label}", doubled, "1× steps", relu(cost, budget, depth))
    for (part, budget), depth in product(p.slope_controls, p.depths):
        key, sample = f"{part}/{depth}", k(part, "path", budget, SLOPES[part], depth)
        label = f"{named(SLOPES[part])}, path V = {budget:g}, depth {depth}"
        add(key if budget == top else f"{key}/{budget:g}", label, sample, "ReLU", relu("path", budget, depth))
    for part, activation in (("steep", "steep_relu"), ("doubled", "relu")):
        gain = k.gain(part, "path", top, activation, p.depths[-1])
        report.quote(f"control/{part}/gain", describe(gain, logs=True))
    header = ["control", "k_max", "against", "its k_max", "ratio"]
    return Table("controls", "Controls, on ReLU unless they name another activation", header, rows)


def room_table(k: Ladders, report: Report) -> Table:
    """ReLU's gain from depth, beside what there was to gain."""
    p, first = k.protocol, k.protocol.depths[0]
    rows: dict[tuple[str, str], list[Sample]] = defaultdict(list)
    for budget in p.path_budgets:
        reached = k("budget", "path", budget, "relu", first)
        rows["step", f"depth {first} ÷ 1"].append(reached - k("shallow", "path", budget, "relu", 1))
        rows["gain", f"depth {p.depths[-1]} ÷ {first}"].append(
            k.gain("budget", "path", budget, "relu", p.depths[-1])
        )
        if not p.target:
            rows["ceiling", f"ceiling ÷ depth {first}"].append(
                Sample.exact([math.log(ceiling(budget))]) - reached
            )
    cells = []
    for (key, label), samples in rows.items():
        overall = report.quote(f"room/{key}", describe(st.average(samples), logs=True))
        cells.append([label, *(describe(sample, logs=True) for sample in samples), overall])
    header = ["ratio of k_max", *(f"V = {budget:g}" for budget in p.path_budgets), "all budgets"]
    return Table("room", "What depth gains for ReLU under the path cost, and what it could", header, cells)


def gains_table(k: Ladders, report: Report) -> Table:
    p, rows = k.protocol, []
    for (part, name), budgets in k.under_path().items():
        gains, excess = dict.fromkeys(p.path_budgets, ""), dict.fromkeys(p.path_budgets, "")
        for budget in budgets:
            gain = k.gain(part, "path", budget, name, p.depths[-1])
            gains[budget] = report.quote(f"gain/{name}/{budget:g}", describe(gain, logs=True))
            if name != "relu" and "relu" in p.activations:
                beyond = describe(k.excess(part, "path", budget, name), logs=True)
                excess[budget] = report.quote(f"excess/{name}/{budget:g}", beyond)
        rows.append([named(name), *excess.values(), *gains.values()])
    header = [f"{what}, V = {budget:g}" for what in ("÷ ReLU's", "own") for budget in p.path_budgets]
    title = f"k_max at depth {p.depths[-1]} ÷ that at depth {p.depths[0]}, at each path budget"
    return Table("gains", title, ["activation", *header], rows, together=min(3, len(p.path_budgets)))


def verdict_table(k: Ladders, report: Report) -> Table:
    """Every activation takes the same two tests. The literal reading is a note."""
    p, rows, found = k.protocol, [], findings(k)
    notes = [TOO_FEW_SEEDS] * (len(p.seeds) < MIN_SEEDS)
    for cost, name in product(COSTS, p.activations):
        key, gains = f"ratio/{cost}/{name}", {depth: k.mean_gain(cost, name, depth) for depth in p.depths[1:]}
        ratios = [report.quote(f"{key}/{depth}", describe(gain, logs=True)) for depth, gain in gains.items()]
        top = k.gain("budget", cost, p.budgets(cost)[-1], name, p.depths[-1])
        report.quote(f"{key}/top", describe(top, logs=True))
        own = {
            question: found[cost, name, question] for question in Question if (cost, name, question) in found
        }
        words = {question: own[question].verdict.value if question in own else "" for question in Question}
        excess = describe(k.mean_excess(cost, name), logs=True) if Question.BEYOND in own else ""
        rows.append(
            [cost, named(name), ratios[-1], words[Question.SATURATES], excess, words[Question.BEYOND]]
        )
        report.quote(f"verdict/{cost}/{name}/saturates", words[Question.SATURATES])
        if name == "relu":  # an activation's own key holds what the method predicts for it
            report.quote(f"verdict/{cost}/relu", words[Question.SATURATES])
            nothing = report.quote(f"verdict/{cost}/literal", literal(k, cost).verdict.value)
            notes.append(f"That ReLU gains nothing at all under the {cost} cost: {nothing}.")
        else:
            report.quote(f"verdict/{cost}/{name}", words[Question.BEYOND] or st.Verdict.NONE.value)
            report.quote(f"{key}-relu", excess)
        if doubts := [doubt.value for doubt in Doubt if any(doubt in one.doubts for one in own.values())]:
            notes.append(f"{named(name)} under the {cost} cost is inconclusive: {'; '.join(doubts)}.")
    header = ["cost", "activation", f"depth {p.depths[-1]} ÷ {p.depths[0]}", f"saturates (< {SATURATION})"]
    title = "Does depth raise k_max? Ratios of k_max, over all budgets"
    return Table("verdicts", title, [*header, "÷ ReLU's ratio", "gains beyond ReLU"], rows, 2, notes, 2)


def median(results: list[Json], name: str) -> float:
    found = [result[name] for result in results if result.get(name) is not None]
    return float(np.median(found)) if found else math.nan


def decimals(value: float, places: int) -> str:
    return "–" if math.isnan(value) else f"{value:z.{places}f}".replace("-", "−")


def witness_table(k: Ladders, report: Report) -> Table:
    p, rows = k.protocol, []
    for part, label in (("rival", "trained at that V"), ("witness", "trained freely, then rescaled")):
        results = k.results(part)
        r2 = [result["r2"] for result in results if result["r2"] is not None] or [math.nan]
        shown = {"r2": decimals(median(results, "r2"), 3)}
        shown |= {"r2/lowest": decimals(min(r2), 3), "r2/highest": decimals(max(r2), 3)}
        shown |= {cost: number(median(results, f"V_{cost}"), 2) for cost in COSTS}
        rows.append([label, *(report.quote(f"{part}/{name}", text) for name, text in shown.items())])
    at, budget = report.quote("witness/k", f"{p.witness_k:g}"), p.additive_budgets[0]
    title = f"ReLU at depth 2, k = {at} and additive V = {report.quote('witness/V', f'{budget:g}')}"
    return Table(
        "witness", title, ["network", "median R²", "lowest", "highest", "additive V", "path V"], rows
    )


def spectrum_table(k: Ladders, report: Report) -> Table:
    rows = []
    for cost in COSTS:
        fits = [
            {"depth": s.depth, "on": result["amplitude"], "off": off_target(s.k, result)}
            for s, result in k.learned(cost)
        ]
        for depth in (*k.protocol.depths, "all"):
            chosen = [fit for fit in fits if depth in (fit["depth"], "all")]
            shown = {name: decimals(median(chosen, name), 3) for name in ("on", "off")}
            shown["off/largest"] = decimals(max((fit["off"] for fit in chosen), default=math.nan), 3)
            cells = [report.quote(f"spectrum/{cost}/{depth}/{name}", text) for name, text in shown.items()]
            rows.append([cost, str(depth), str(len(chosen)), *cells])
    title = "Held-out Fourier amplitudes of the budget runs that learned their k"
    header = ["cost", "depth", "runs", "at k, median", "largest elsewhere, median", "and its maximum"]
    return Table("spectrum", title, header, rows, 2)


def sweep_table(k: Ladders, report: Report, note: str) -> Table:
    p, top, rows = k.protocol, k.protocol.sweep_ks[-1], []
    swept = [run for run in k.runs if run.settings.part == "sweep"]
    for depth, (arm, strength) in product(p.depths, dict.fromkeys((s.arm, s.strength) for s, _ in swept)):
        tried = [r for s, r in swept if (s.arm, s.strength, s.depth, s.k) == (arm, strength, depth, top)]
        chosen = [result for result in tried if result["status"] == "ok"]
        shown = {"r2": decimals(median(chosen, "r2"), 2)}
        shown |= {cost: number(median(chosen, f"V_{cost}"), 2) for cost in COSTS}
        shown["failed"] = str(len(tried) - len(chosen))
        cells = [report.quote(f"sweep/{arm}/{strength:g}/{depth}/{name}", shown[name]) for name in shown]
        rows.append([str(depth), ARMS[arm].label, number(strength, 1) if strength else "", *cells])
    title = f"The λ sweep at k = {top:g}: medians over activations and seeds, without the failed runs"
    header = ["depth", "arm", "strength", "R²", "additive V", "path V", "failed"]
    return Table("sweep", title, header, rows, 3, [note])


def analyse(study: Study) -> Report:
    k = Ladders(study)
    p, statuses = k.protocol, [run.result["status"] for run in k.runs]
    diverged, collapsed = statuses.count("diverged"), statuses.count("collapsed")
    report = Report(f"{p.target or 'sine'}\n{p.steps:,} steps")
    report.values = {"width": f"{p.width:g}", "steps": f"{p.steps:g}", "lr": f"{p.lr:g}"}
    report.values |= {"seeds": str(len(p.seeds)), "runs": f"{len(statuses):,}"}
    report.values |= {"diverged": str(diverged), "collapsed": str(collapsed)}
    for depth in p.depths:
        fits = [result for s, result in k.learned("additive") if s.depth == depth]
        report.quote(f"pathV/{depth}", number(median(fits, "V_path"), 2))
    note = f"Of all {len(statuses)} runs, {diverged} diverged and {collapsed} collapsed to a constant."
    report.tables = [sweep_table(k, report, note), controls_table(k, report), k_max_table(k, report)]
    optional = {
        spectrum_table: not p.target,
        witness_table: p.witness_k,
        room_table: len(p.depths) > 1 and "relu" in p.activations,
        gains_table: len(p.depths) > 1,
        verdict_table: len(p.depths) > 1,
    }
    report.tables += [table(k, report) for table, wanted in optional.items() if wanted]
    return report

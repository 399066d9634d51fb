"""The public tables' results, and the numbers that a text may quote."""

from itertools import product

import numpy as np

from experiments.arms import ARMS
from experiments.studies import Study
from experiments.tables import DROPPED, ESTIMATOR, KEEPS, Case, Method

from .._report import Report, Table
from .._statistics import MIN_SEEDS, describe, number
from . import own
from .analysis import BOOSTING, CLAIMS, NONE, Runs, corrected, verdicts
from .words import INTERVALS, TOO_FEW_SPLITS, amount, key, label, level, percent, title

# Test RMSE and its standard error on the 20 standard splits, for MC dropout with one hidden layer.
# From the readme of github.com/yaringal/DropoutUncertaintyExps (Gal and Ghahramani).
PUBLISHED = {
    "concrete": (4.82, 0.16), "energy": (0.54, 0.06), "yacht": (0.67, 0.05),
    "wine": (0.62, 0.01), "power": (4.01, 0.04),
}  # fmt: skip


def errors_table(runs: Runs, report: Report) -> Table:
    p, rows = runs.protocol, []
    for method in p.methods:
        rows.append([label(p, method)])
        for group, cases in runs.groups.items():
            for case in cases:
                errors, name = runs.values(case, method), f"{group}/{key(method)}/{case.table}"
                report.quote(f"{name}/interval", level(corrected(errors)))
                rows[-1].append(report.quote(name, amount(errors.mean())))
    rows.append(["published", *("" if case.added else f"{PUBLISHED[case.table][0]:.2f}" for case in p.cases)])
    notes = [
        f"+{p.irrelevant}: with so many columns of Gaussian noise. Published: MC dropout with one hidden "
        "layer, a smaller network than ours, over all 20 standard splits."
    ]
    heading = f"Test RMSE, as a mean over {p.splits} of the standard splits"
    return Table("errors", heading, ["method", *map(title, p.cases)], rows, 1, notes, len(p.tables))


def verdict_table(runs: Runs, report: Report) -> Table:
    p, found, rows = runs.protocol, verdicts(runs), []
    for method, other in filter(lambda pair: runs.has(*pair), CLAIMS):
        rows.append([method.label, other.label])
        for group in runs.groups:
            name = f"{group}/{key(method)}/over/{key(other)}"
            rows[-1] += [
                report.values[name],
                report.quote(f"{name}/verdict", found[group, method, other].value),
            ]
    header = [
        cell
        for group in runs.groups
        for cell in ("clean" if group == "clean" else f"+{p.irrelevant}", "verdict")
    ]
    notes = [f"Ratios of test RMSE, as geometric means over the tables. {INTERVALS}"]
    notes.append(TOO_FEW_SPLITS if p.splits < MIN_SEEDS else "With noise, verdicts are Holm-corrected.")
    return Table(
        "verdicts", "Is the error lower?", ["method", "against", *header], rows, 2, notes, together=2
    )


def quote_ratios(runs: Runs, report: Report) -> None:
    """Each method against none, boosting and its own clean error; and the claims, table by table."""
    methods = runs.protocol.methods
    pairs = [
        pair
        for pair in [*CLAIMS, *product(methods, (NONE, BOOSTING))]
        if runs.has(*pair) and pair[0] != pair[1]
    ]
    for (group, cases), (method, other) in product(runs.groups.items(), pairs):
        name = f"{group}/{key(method)}/over/{key(other)}"
        report.quote(name, describe(runs.ratio(cases, method, other), logs=True))
        if (method, other) in CLAIMS:
            each = {case.table: runs.ratio([case], method, other) for case in cases}
            report.values |= {f"{name}/{table}": describe(each[table], logs=True) for table in each}
            report.quote(
                f"{name}/wins", f"{sum(sample.mean[1] < 0 for sample in each.values())} of {len(each)}"
            )
    for method in methods * bool(runs.noisy):
        harm = runs.ratio(runs.noisy, method, method, runs.clean)
        report.quote(f"noisy/{key(method)}/over/clean", describe(harm, logs=True))


def contrast_table(runs: Runs, report: Report) -> Table:
    rows = [
        [
            f"{method.label} ÷ {other.label}",
            *(report.values[f"noisy/{key(method)}/over/{key(other)}/{case.table}"] for case in runs.noisy),
        ]
        for method, other in CLAIMS
        if runs.has(method, other) and runs.noisy and runs.protocol.splits >= MIN_SEEDS
    ]
    return Table(
        "contrasts",
        "Ratios of test RMSE, table by table",
        ["ratio", *map(title, runs.noisy)],
        rows,
        notes=[INTERVALS],
    )


def estimator_table(runs: Runs, report: Report) -> Table:
    """Here a ratio is that of two mean RMSEs, as one would work it out from the table of errors."""
    rows, ratios, below = [], [], 0
    for clean, noisy in zip(runs.clean, runs.noisy, strict=False) if runs.has(ESTIMATOR, BOOSTING) else ():
        errors, (published, spread) = runs.values(clean, ESTIMATOR), PUBLISHED[clean.table]
        error, name = runs.values(noisy, ESTIMATOR).mean(), f"target/{clean.table}"
        ratios.append([error / runs.values(noisy, BOOSTING).mean(), error / errors.mean()])
        below += errors.mean() < published
        margin = f" ± {errors.std(ddof=1) / len(errors) ** 0.5:.2f}" if len(errors) > 1 else ""
        cells = {
            "published": f"{published:.2f} ± {spread:.2f}", "clean": amount(errors.mean()) + margin,
            "over-boosting": number(ratios[-1][0]), "over-clean": number(ratios[-1][1]),
            "share": percent(runs.irrelevant_share([noisy], ESTIMATOR)),
        }  # fmt: skip
        rows.append([clean.table, *(report.quote(f"{name}/{part}", text) for part, text in cells.items())])
    if rows:
        means = np.exp(np.log(ratios).mean(axis=0))
        report.quote("target/below-published", f"{below} of {len(rows)}")
        report.quote("target/below-boosting", f"{sum(ratio < 1 for ratio, _ in ratios)} of {len(rows)}")
        cells = {"over-boosting": number(means[0]), "over-clean": number(means[1])}
        cells["share"] = percent(runs.irrelevant_share(runs.noisy, ESTIMATOR))
        rows.append(["mean", "", "", *(report.quote(f"target/{part}", text) for part, text in cells.items())])
    added = f"+{runs.protocol.irrelevant}"
    header = [
        "table",
        "published",
        "clean",
        f"{added} ÷ boosting's",
        f"{added} ÷ clean",
        "importance on noise",
    ]
    notes = ["±: the plain standard error, as published. The mean of the ratios is geometric."]
    return Table("estimator", "The estimator's test RMSE, with its defaults", header, rows, notes=notes)


def selection_row(runs: Runs, cases: list[Case], method: Method) -> dict[str, str]:
    results = [result for case in cases for result in runs.results[case, method]]
    kept = [
        [part.sum() for part in np.split((row > 0) & (row >= DROPPED * row.max()), [len(row) - case.added])]
        for case in cases
        for row in runs.importances(case, method)
    ]
    real, irrelevant = (f"{mean:.1f}" for mean in np.mean(kept, axis=0)) if kept else ("–", "–")
    row = {"real": real, "irrelevant": irrelevant}
    row["share"] = percent(runs.irrelevant_share([case for case in cases if case.added], method))
    for cost in ("V_additive", "V_path"):
        logs = np.log([result[cost] for result in results if result["status"] == "ok" and result.get(cost)])
        row[cost] = number(float(np.exp(logs.mean())), 2) if len(logs) else "–"
    rounds = {method, Method(method.name)}  # reweighting starts from the plain arm's choice
    seconds = sum(np.mean([runs.values(case, one, "seconds") for case in cases]) for one in rounds)
    grid = runs.protocol.strengths(method.name) if method.name in ARMS and method != NONE else ()
    edges = [str(sum(result["chosen"] == edge for result in results)) for edge in grid[:1] + grid[-1:]] or [
        "–",
        "–",
    ]
    row |= {"seconds": number(float(seconds), 2), "weakest": edges[0], "strongest": edges[1]}
    return row | {"failed": str(sum(result["status"] != "ok" for result in results))}


def selection_table(runs: Runs, report: Report) -> Table:
    p, rows = runs.protocol, {}
    for (group, cases), method in product(runs.groups.items(), p.methods):
        row = selection_row(runs, cases, method)
        report.values |= {f"{group}/{key(method)}/{name}": text for name, text in row.items()}
        rows[method] = [method.label, *row.values()]  # the last group's
    header = ["method", "real kept", "noise kept", "importance on noise", "add. V", "path V", "seconds"]
    notes = [
        f"Means over tables and splits. Kept: has at least {DROPPED:.0%} of the largest importance. "
        "Seconds: on one core, with tuning. Weakest, strongest: runs that chose that end of the grid. "
        "Failed: diverged or constant."
    ]
    heading = "What the fits keep" + f", with {p.irrelevant} columns of noise" * bool(runs.noisy)
    return Table(
        "selection", heading, [*header, "weakest", "strongest", "failed"], [*rows.values()], notes=notes
    )


def side_table(runs: Runs, report: Report) -> Table:
    p, rows = runs.protocol, []
    groups: dict[str, list[Case]] = {}
    for case in p.side_cases:
        groups.setdefault(f"{case.kind}{case.added}", []).append(case)
    for method in [one for one in p.methods if groups and p.split_count(p.side_cases[0], one)]:
        rows.append([method.label])
        for name, cases in groups.items():
            harm = runs.ratio(cases, method, method, [Case(case.table) for case in cases])
            rows[-1].append(report.quote(f"{name}/{key(method)}/over/clean", describe(harm, logs=True)))
            report.quote(f"{name}/{key(method)}/share", percent(runs.irrelevant_share(cases, method)))
    for (name, cases), (method, other) in product(groups.items(), CLAIMS):
        if runs.results[cases[0], method] and runs.results[cases[0], other]:
            report.quote(
                f"{name}/{key(method)}/over/{key(other)}",
                describe(runs.ratio(cases, method, other), logs=True),
            )
    header = [
        f"{first.added} {first.kind.replace('gauss', 'Gauss')}, {'all tables' if others else first.table}"
        for first, *others in groups.values()
    ]
    heading = (
        f"Test RMSE with other irrelevant columns ÷ that on the clean table, over {p.side_splits} splits"
    )
    return Table("kinds", heading, ["method", *header], rows, notes=[INTERVALS])


def analyse(study: Study) -> Report:
    runs = Runs(study)
    if (p := runs.protocol).data:
        return own.analyse(runs)
    sizes = ("splits", "side_splits", "mlp_splits", "irrelevant", "rounds", "width", "steps", "batch_size")
    report = Report("the public tables", values={name: f"{getattr(p, name):,}" for name in sizes})
    report.values |= {"lr": f"{p.lr:g}", "runs": f"{len(study.records):,}", "first": p.tables[0]}
    statuses = [row["status"] for row in study.rows()]
    report.values |= {status: str(statuses.count(status)) for status in ("diverged", "collapsed")}
    for arm in p.arms:
        report.values |= {
            f"grid/{arm}/{end}": number(p.strengths(arm)[i], 1) for end, i in (("low", 0), ("high", -1))
        }
    for method in [one for one in p.methods if one.name in ARMS and runs.noisy]:
        for keep, harm in zip(KEEPS, runs.pruned(runs.noisy, method), strict=True):
            report.quote(f"noisy/{key(method)}/pruned/{keep:g}", number(harm))
    quote_ratios(runs, report)
    makers = (selection_table, side_table, contrast_table, estimator_table, verdict_table, errors_table)
    report.tables = [table for table in (make(runs, report) for make in makers) if table.rows]
    return report

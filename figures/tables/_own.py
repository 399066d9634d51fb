"""The report on a user's own table: each method's error, the columns, and the closing sentences."""

import math

from experiments.tables.protocol import DROPPED, Case, Method

from .._report import Report, Table
from .._statistics import describe
from . import _answer
from ._results import Results
from ._words import (
    INTERVALS,
    importance,
    key,
    label,
    mean_error,
    measure,
    median_strength,
    percent,
    short,
    title,
    with_interval,
)

SHOWN = 25  # columns
NORMAL_QUANTILE = 1.96


def percent_wrong(results: Results, case: Case, method: Method) -> str:
    """The mean share of wrong labels, with Wilson's interval, which stays within 0 and 100%.

    Wilson's interval needs a number of trials. It is the number that would give the margin seen across the
    splits, and at most the number of rows tested. So splits that agree by luck do not narrow the interval.
    """
    by_split = results.values(case, method, "wrong")
    sample = results.sample(by_split)
    share = sample.mean[0]
    margin = sample.interval[1] - share
    if not math.isfinite(margin):
        return with_interval(100 * share, -math.inf, math.inf)
    rows = results.protocol.about(case.table).rows
    rows_tested = rows * min(1, len(by_split) * (1 - results.training_share))
    variance = share * (1 - share)  # of one trial
    k = NORMAL_QUANTILE**2 / rows_tested  # z²/n
    if variance > 0:
        k = max(k, margin**2 / variance)
    centre = (share + k / 2) / (1 + k)
    half_width = math.sqrt(k * variance + k**2 / 4) / (1 + k)
    return with_interval(100 * share, 100 * round(centre - half_width, 12), 100 * (centre + half_width))


def errors_table(results: Results, case: Case, report: Report) -> Table:
    p = results.protocol
    about = p.about(case.table)
    base = p.methods[0]
    condition = "noisy" if case.added else "clean"
    rows = []
    failed = 0
    for method in p.methods:
        name = f"{condition}/{key(method)}"
        errors = results.sample(results.values(case, method))
        row = [label(p, method), report.quote(f"{name}/error", mean_error(errors, floor=0.5))]
        if about.classes:
            row.append(report.quote(f"{name}/wrong", percent_wrong(results, case, method)))
        ratio = "" if method == base else describe(results.ratio([case], method, base), logs=True)
        row.append(report.quote(f"{name}/ratio", ratio))
        row.append(median_strength(results.values(case, method, "chosen")))
        rows.append(row)
        failed += sum(run["status"] != "ok" for run in results.runs[case, method])

    header = ["method", measure(p)]
    if about.classes:
        header.append("wrong, %")
    header += [f"÷ {base.label}", "strength"]
    notes = [f"{INTERVALS} Strength: the median choice of the penalty's weight, for standardised columns."]
    if failed:
        notes.append(f"{failed} of the fits diverged, or predict a constant.")
    heading = f"Test error in predicting {about.target!r} from {title(case)}, over {p.splits} splits"
    return Table("errors-noisy" if case.added else "errors", heading, header, rows, notes=notes)


def columns_that_matter(ranked: list[tuple[str, float]]) -> str:
    largest = ranked[0][1]
    named = [f"{short(name)} ({share:.0%})" for name, share in ranked if share and share >= DROPPED * largest]
    if len(named) > SHOWN:
        return f"{', '.join(named[:SHOWN])} and {len(named) - SHOWN:,} more"
    return ", ".join(named) or "none"


def columns_table(results: Results, ranked: list[tuple[str, float]]) -> Table:
    rows = [[short(name), percent(share) if share else "dropped"] for name, share in ranked[:SHOWN]]
    notes = [
        f"Importance: the column's {importance(results.protocol)}. "
        "It says what the model uses, not what causes what."
    ]
    if len(ranked) > SHOWN:
        notes.append(f"columns.csv has all {len(ranked):,} columns.")
    heading = "The estimator's columns, fitted on all rows"
    return Table("columns", heading, ["column", "importance"], rows, notes=notes)


def analyse(results: Results) -> Report:
    p = results.protocol
    report = Report(p.data)
    for case in p.cases:
        report.tables.append(errors_table(results, case, report))
    shares = results.by_column(p.data, results.final_fit["importances"])
    ranked = sorted(shares.items(), key=lambda item: -item[1])
    report.tables.append(columns_table(results, ranked))
    columns = report.quote("columns", columns_that_matter(ranked))
    lam = report.quote("lam", f"{results.final_fit['chosen']:g}")
    sentences = [
        *_answer.comparisons(results),
        f"The saved model is the estimator, fitted on all rows. Its best λ was {lam}.",
        f"The columns that matter: {columns}.",
        *_answer.doubts(results),
    ]
    report.quote("answer", "\n".join(sentences))
    return report

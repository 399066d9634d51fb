"""The answer on a user's own table."""

from experiments.tables import DROPPED, ESTIMATOR, Case, Method

from .._report import Report, Table
from .._statistics import Claim, Verdict, describe
from .analysis import CONSTANT, L2, NONE, Answer, Runs, corrected
from .words import INTERVALS, TOO_FEW_SPLITS, key, label, level, measure, middle, percent, short, title

SHOWN = 25  # columns
HELPED = {
    Verdict.SUPPORTED: "The penalty helped",
    Verdict.CONTRADICTED: "The penalty hurt",
    Verdict.INCONCLUSIVE: "The penalty made no clear difference",
}
BESIDE = {
    Verdict.SUPPORTED: "clearly better than",
    Verdict.CONTRADICTED: "clearly worse than",
    Verdict.INCONCLUSIVE: "not clearly different from",
}


def sentence(runs: Runs) -> str:
    if (answer := Answer.of(runs)) is None:
        return "To learn whether the penalty helps, run the arms none and path."
    if answer.verdict(NONE) is Verdict.NONE:
        return TOO_FEW_SPLITS
    penalty = "reweighted " * answer.penalty.reweighted + Method(answer.penalty.name).label
    ratio = f"{describe(answer.against[NONE], logs=True)} times the test {measure(runs.protocol)}"
    text = f"{HELPED[answer.verdict(NONE)]}: the {penalty} had {ratio} of no regulariser"
    return f"{text}, and was {BESIDE[answer.verdict(L2)]} L2." if L2 in answer.against else f"{text}."


def doubt(runs: Runs) -> list[str]:
    """A fit to noise has importances too."""
    if runs.has(ESTIMATOR, CONSTANT):
        claim = Claim(runs.ratio(runs.clean, ESTIMATOR, CONSTANT), below=0)
        if claim.verdict() not in (Verdict.SUPPORTED, Verdict.NONE):
            return ["But the estimator did not clearly beat a constant, so perhaps none does."]
    return []


def errors_table(runs: Runs, case: Case, report: Report) -> Table:
    p, rows, group = runs.protocol, [], "noisy" if case.added else "clean"
    about, base = p.about(case.table), p.methods[0]
    for method in p.methods:
        name = f"{group}/{key(method)}"
        row = [label(p, method), report.quote(f"{name}/error", level(corrected(runs.values(case, method))))]
        if about.classes:
            row.append(
                report.quote(f"{name}/wrong", level(corrected(100 * runs.values(case, method, "wrong"))))
            )
        ratio = "" if method == base else describe(runs.ratio([case], method, base), logs=True)
        rows.append([*row, report.quote(f"{name}/ratio", ratio), middle(runs.values(case, method, "chosen"))])
    header = ["method", measure(p), *["wrong, %"] * bool(about.classes), f"÷ {base.label}", "strength"]
    failed = sum(result["status"] != "ok" for method in p.methods for result in runs.results[case, method])
    notes = [f"{INTERVALS} Strength: the median choice, for standardised columns."]
    notes += [f"{failed} of the fits diverged, or predict a constant."] * bool(failed)
    heading = f"Test error in predicting {about.target!r} from {title(case)}, over {p.splits} splits"
    return Table("errors" + "-noisy" * bool(case.added), heading, header, rows, notes=notes)


def columns_table(runs: Runs, report: Report) -> Table:
    table = runs.protocol.data
    shares = sorted(runs.by_column(table, runs.kept["importances"]).items(), key=lambda item: -item[1])
    matter = [
        f"{short(name)} ({share:.0%})" for name, share in shares if share and share >= DROPPED * shares[0][1]
    ]
    more = f" and {len(matter) - SHOWN:,} more" * (len(matter) > SHOWN)
    report.quote("columns", ", ".join(matter[:SHOWN]) + more or "none")
    rows = [[short(name), percent(share) if share else "dropped"] for name, share in shares[:SHOWN]]
    notes = [
        "Importance: the column's share of the path V. It says what the network uses, not what causes what."
    ]
    notes += [f"columns.csv has all {len(shares):,} columns."] * (len(shares) > SHOWN)
    return Table(
        "columns", "The estimator's columns, fitted on all rows", ["column", "importance"], rows, notes=notes
    )


def analyse(runs: Runs) -> Report:
    report = Report(runs.protocol.data)
    report.tables = [
        *(errors_table(runs, case, report) for case in runs.protocol.cases),
        columns_table(runs, report),
    ]
    lam = report.quote("lam", f"{runs.kept['chosen']:g}")
    model = "VariationClassifier" if runs.protocol.described[0].classes else "VariationRegressor"
    lines = [sentence(runs), f"The λ to use is {lam}, as in {model}(lam={lam})."]
    lines.append(f"The columns that matter: {report.values['columns']}.")
    report.quote("answer", "\n".join(lines + doubt(runs)))
    return report

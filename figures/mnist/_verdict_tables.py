"""The image study's verdicts. Each function returns a table, and adds to the report what a text may quote."""

from itertools import product

from experiments.mnist.protocol import EVERY_ARM

from .. import _statistics as st
from .._report import Report, Table
from . import _rules
from ._results import COMPARISONS, Results
from ._rules import CRITERIA, ORIGINAL_RULE
from ._words import ORIGINAL_GRID, data_name, difference_text, label

# The path penalty has its own initialisation. These pairs compare it with a method from that
# initialisation, and show what the initialisation alone does to that method.
INITIALISATION_PAIRS = (
    ("path", "l2_identity"),
    ("l2_identity", "l2"),
    ("path", "none_identity"),
    ("none_identity", "none"),
)


def seed_notes(results: Results) -> list[str]:
    return [st.TOO_FEW_SEEDS] if len(results.protocol.seeds) < st.MIN_SEEDS else []


def verdict_table(results: Results, report: Report) -> Table:
    """Every criterion, against L2 and against AdamW."""
    verdicts = _rules.every_verdict(results)
    rows = []
    for (name, criterion), baseline in product(CRITERIA.items(), results.baselines):
        row = [criterion.label, label(baseline)]
        for comparison in COMPARISONS:
            verdict = verdicts[name, baseline, comparison].value
            report.quote(f"verdict/{name}/{baseline}/{comparison}", verdict)
            differences = results.differences("additive", baseline, comparison)
            row.append(difference_text(differences.values(), criterion.shown_metric))
            row.append(f"{verdict}*" if comparison == criterion.primary else verdict)
        rows.append(row)

    title = f"Does the additive penalty meet each criterion? On {data_name(results.protocol)}"
    header = ["criterion", "against", "at best strengths", "verdict", "at matched loss", "verdict"]
    notes = [
        "*: primary, and Holm-corrected; the rest is exploratory. Effects are differences in points of error "
        "(training error, for underfitting), or else ratios.",
        *seed_notes(results),
    ]
    return Table("verdicts", title, header, rows, left=2, notes=notes, together=2)


def rule_columns(results: Results, report: Report, key: str) -> list[list[str]]:
    """An effect and a verdict for each criterion of the original rule, and then for the whole of it."""
    verdicts = _rules.rule_verdicts(results)
    rows = []
    for name, comparison in ORIGINAL_RULE.items():
        differences = results.differences("additive", "l2", comparison)
        effect = difference_text(differences.values(), CRITERIA[name].shown_metric)
        report.quote(f"{key}/{name}/effect", effect)
        report.quote(f"{key}/{name}", verdicts[name].value)
        rows.append([effect, verdicts[name].value])

    at_best = results.differences("additive", "l2", "best")
    report.quote(f"{key}/error/best", difference_text(at_best.values(), "val_error"))
    matched = results.differences("additive", "l2", "matched")
    count = report.quote(f"{key}/cells", f"{len(matched)} of {len(results.cells)}")
    outcome = report.quote(f"{key}/outcome", _rules.outcome(verdicts).value)
    rows.append([f"{count} matched", outcome])
    return rows


def rule_table(results: Results, report: Report) -> Table:
    """The original rule, judged on the original grid and again on every λ that was run."""
    header = ["criterion", "at"]
    rows = []
    if "l2" in results.baselines:
        rows = [[CRITERIA[name].label, comparison] for name, comparison in ORIGINAL_RULE.items()]
        rows.append(["overall", ""])
        grids = [
            ("rule/proposed", "on the original grid", results.on_original_grid()),
            ("rule/fine", "on every λ that was run", results),
        ]
        for key, heading, on_grid in grids:
            if on_grid is not None:
                header += [heading, "verdict"]
                for row, columns in zip(rows, rule_columns(on_grid, report, key), strict=True):
                    row += columns

    title = f"Does the additive penalty beat L2, by the original rule? On {data_name(results.protocol)}"
    notes = [
        "Any of the first three makes the result positive. Verdicts are Holm-corrected for each grid.",
        f"Errors count as equal within {_rules.MARGIN:g} points. {ORIGINAL_GRID}",
        "The last row counts the architectures, each an activation at a depth, in which the losses match.",
        "Matching regularises the method with the lower loss past its best, which can favour the worse one.",
    ]
    return Table("rule", title, header, rows, left=2, notes=notes, together=2)


def initialisation_rows(results: Results, report: Report) -> list[list[str]]:
    """Exploratory comparisons, which have an interval but no verdict, and are in no Holm family."""
    rows = []
    for arm, against in INITIALISATION_PAIRS:
        if arm in results.protocol.compared and against in results.protocol.compared:
            difference = st.describe(_rules.final_difference(results, arm, against))
            report.quote(f"gain/{arm}-{against}", difference)
            rows.append([f"{label(arm)} beats {label(against)}", difference, "exploratory"])
    return rows


def contest_table(results: Results, report: Report) -> Table:
    """Which method has the lower error on the test set, with each at its best strength."""
    contests = _rules.contests(results)
    rows = []
    for name, contest in contests.items():
        claim = f"{label(contest.arm)} beats {label(contest.against)}"
        if name == "matters":
            claim += f" by over {_rules.MARGIN:g} points"
        difference = report.quote(f"gain/{name}", st.describe(contest.difference))
        report.quote(f"gain/{name}/size", f"{abs(contest.difference.mean[0]):.2f}")
        verdict = report.quote(f"gain/{name}/verdict", contest.verdict.value)
        row = [claim, difference, verdict]
        if row not in rows:  # L2 may itself be the best baseline
            rows.append(row)
    rows += initialisation_rows(results, report)
    baseline = _rules.best_baseline(results)
    if baseline is not None:
        # This macro was released, so it still calls the shortened schedule "early stopping".
        report.quote("baseline", EVERY_ARM[baseline].label)

    title = f"Does regularising matter, and does a penalty win? On {data_name(results.protocol)}"
    metric = _rules.final_metric(results).replace("_", " ")
    notes = []
    if "matters" in contests:
        notes.append(
            "The first claim is about the best baseline. "
            "If it fails, this setting cannot tell the methods apart."
        )
    if "path-baseline" in contests:
        notes.append(
            "The path V is initialised near the identity. Other methods are so only if their name says it."
        )
    notes += seed_notes(results)
    return Table("gains", title, ["claim", f"{metric}, points", "verdict"], rows, notes=notes)

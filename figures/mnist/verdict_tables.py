"""The image study's verdicts, as tables and as values that a text may quote."""

from itertools import product

from .. import _statistics as st
from .._report import Report, Table
from .._statistics import describe
from . import rules
from .analysis import COMPARISONS, Cells
from .rules import CRITERIA
from .words import contrast, data_name, label

NO_ROOM = "The first claim is about the best baseline. If it fails, this setting cannot tell the arms apart."


def verdict_table(cells: Cells, report: Report) -> Table:
    found, rows = rules.verdicts(cells), []
    for (name, criterion), baseline in product(CRITERIA.items(), cells.baselines):
        row = [criterion.label, label(baseline)]
        for how in COMPARISONS:
            verdict = report.quote(f"verdict/{name}/{baseline}/{how}", found[name, baseline, how].value)
            gaps = list(cells.differences("additive", baseline, how).values())
            effect = contrast(gaps, next(iter(criterion.claims)))
            row += [effect, verdict + "*" * (criterion.primary == how)]
        rows.append(row)
    notes = [
        "*: primary, and Holm-corrected; the rest is exploratory. Effects are differences in points of error "
        "(training error, for underfitting), or else ratios."
    ]
    if len(cells.protocol.seeds) < st.MIN_SEEDS:
        notes.append(st.TOO_FEW_SEEDS)
    header = ["criterion", "against", "at best settings", "verdict", "at matched loss", "verdict"]
    title = f"Does the additive penalty meet each criterion? On {data_name(cells.protocol)}"
    return Table("verdicts", title, header, rows, 2, notes, together=2)


def rule_table(cells: Cells, report: Report) -> Table:
    views = {"proposed": cells.on_proposed_grid(), "fine": cells} if "l2" in cells.baselines else {}
    header = ["criterion", "at"]
    rows = [[CRITERIA[name].label, how] for name, how in rules.RULE.items()] + [["overall", ""]]
    for grid, view in views.items():
        if view is None:
            continue
        found = rules.rule(view)
        for row, (name, how) in zip(rows, rules.RULE.items(), strict=False):
            gaps = list(view.differences("additive", "l2", how).values())
            row.append(
                report.quote(f"rule/{grid}/{name}/effect", contrast(gaps, next(iter(CRITERIA[name].claims))))
            )
            row.append(report.quote(f"rule/{grid}/{name}", found[name].value))
        at_best = list(view.differences("additive", "l2", "best").values())
        report.quote(f"rule/{grid}/error/best", contrast(at_best, "val_error"))
        count = f"{len(view.differences('additive', 'l2', 'matched'))} of {len(view.cells)}"
        rows[-1].append(f"{report.quote(f'rule/{grid}/cells', count)} cells match")
        rows[-1].append(report.quote(f"rule/{grid}/outcome", rules.outcome(found).value))
        header += ["on the proposal's grid" if grid == "proposed" else "on every λ that was run", "verdict"]
    notes = ["Any of the first three makes the result positive. Verdicts are Holm-corrected for each grid."]
    notes.append(
        "Matching regularises the arm with the lower loss past its best, which can favour the worse arm."
    )
    title = f"Does the additive penalty beat L2, by the proposal's own rule? On {data_name(cells.protocol)}"
    return Table("rule", title, header, rows if views else [], 2, notes, together=2)


def gain_table(cells: Cells, report: Report) -> Table:
    rows = {}
    for name, gain in rules.gains(cells).items():
        claim = f"{label(gain.arm)} beats {label(gain.against)}"
        claim += f" by over {rules.MARGIN:g} points" if name == "matters" else ""
        gap = report.quote(f"gain/{name}", describe(gain.gap))
        report.quote(f"gain/{name}/size", f"{abs(gain.gap.mean[0]):.2f}")
        rows[claim] = [claim, gap, report.quote(f"gain/{name}/verdict", gain.verdict.value)]
    if baseline := rules.best_baseline(cells):
        report.quote("baseline", label(baseline))
    notes = [NO_ROOM] * ("gain/matters" in report.values)
    notes += [st.TOO_FEW_SEEDS] * (len(cells.protocol.seeds) < st.MIN_SEEDS)
    header = ["claim", f"{rules.final_metric(cells).replace('_', ' ')}, points", "verdict"]
    title = f"Does regularising matter, and does a penalty win? On {data_name(cells.protocol)}"
    return Table("gains", title, header, list(rows.values()), notes=notes)

"""The image study's tables, and the numbers that a text may quote."""

from itertools import product

import numpy as np

from experiments.mnist import PROPOSED, Cell
from experiments.studies import Study

from .._report import Report, Table, named
from .._statistics import describe
from . import rules
from .analysis import BASELINES, COMPARISONS, LOGGED, Cells, pooled
from .verdict_tables import gain_table, rule_table, verdict_table
from .words import contrast, data_name, label, level

FAILED = (
    "failed: runs that diverged or collapsed to chance. They count in the gaps, but not in the mean error. "
    "underfits: training and validation error are both higher than with no regulariser."
)


def against_none(cells: Cells, among: list[Cell], arm: str, strength: float) -> tuple[str, str]:
    """The gap in validation error, and whether it is underfitting. A collapsed run counts at its error."""
    if arm == "none" or "none" not in cells.protocol.arms:
        return "", ""
    found, free = ([cells.scores(c, a, s) for c in among] for a, s in ((arm, strength), ("none", 0.0)))
    gap = pooled(found, "val_error") - pooled(free, "val_error")
    return describe(gap), rules.underfits(cells, among, arm, strength).value


def proposed_table(cells: Cells, report: Report) -> Table:
    rows = []
    for lam in PROPOSED if cells.on_proposed_grid() else ():
        key, versus_l2 = f"sweep/additive/{lam:g}", ""
        if "l2" in cells.baselines:
            found = pooled([cells.scores(cell, "additive", lam) for cell in cells.cells], "val_error")
            l2 = pooled([cells.at_best(cell, "l2") for cell in cells.cells], "val_error")
            versus_l2 = report.quote(f"{key}/l2", describe(found - l2))
        gap, underfits = against_none(cells, cells.cells, "additive", lam)
        error = level(cells.trained(cells.cells, "additive", lam, "val_error"), "val_error")
        failed = np.array([cells.failed(cell, "additive", lam) for cell in cells.cells])
        rows.append([f"{lam:g}", error, gap, versus_l2, f"{failed.sum()} of {failed.size}", underfits])
    header = ["λ", "val %", "against none", "against L2 at its best", "failed", "underfits"]
    title = f"The additive penalty on the proposal's own grid, on {data_name(cells.protocol)}"
    return Table("proposed", title, header, rows, notes=[FAILED])


def sweep_table(cells: Cells, report: Report) -> Table:
    """The table's means leave failed runs out. The values, as in release 0.1, are means over every run."""
    metrics = {"train_error": "train %", "val_error": "val %", "val_loss": "val loss"}
    metrics |= {"V_additive": "add. V", "V_path": "path V", "grad_variance": "grad var"}
    rows = []
    for arm in cells.protocol.compared:
        for strength in sorted({s for cell in cells.cells for s in cells.strengths(cell, arm)}):
            among = [cell for cell in cells.cells if strength in cells.strengths(cell, arm)]
            key, found = f"sweep/{arm}/{strength:g}", [cells.scores(cell, arm, strength) for cell in among]
            gap, underfits = against_none(cells, among, arm, strength)
            if gap:
                report.values |= {f"{key}/gap": gap, f"{key}/underfits": underfits}
            report.values |= {f"{key}/{m}": level(np.array([one[m] for one in found]), m) for m in metrics}
            failed = report.quote(
                f"{key}/failed", str(sum(cells.failed(c, arm, strength).sum() for c in among))
            )
            shown = [level(cells.trained(among, arm, strength, metric), metric) for metric in metrics]
            rows.append([label(arm), f"{strength:g}" if strength else "", str(len(among)), *shown, failed])
    note = (
        "%: error. cells: how many ran this strength. Failed runs diverged or collapsed, and are in no mean."
    )
    title = f"Every setting, as means over cells and seeds, on {data_name(cells.protocol)}"
    return Table("sweep", title, ["arm", "strength", "cells", *metrics.values(), "failed"], rows, 2, [note])


def best_table(cells: Cells, report: Report) -> Table:
    p, rows = cells.protocol, []
    for cell in cells.cells:
        row = [named(cell.activation), str(cell.depth)]
        for arm in p.compared:
            best, mark = cells.best(cell, arm), "*" * cells.at_open_edge(cell, arm)
            row.append(
                level(cells.at_best(cell, arm)["val_error"], "val_error") + f" ({best:g}{mark})" * (best > 0)
            )
        rows.append(row)
    for arm in p.compared:
        found = [cells.at_best(cell, arm) for cell in cells.cells]
        report.values |= {f"best/{arm}/{m}": level(np.array([one[m] for one in found]), m) for m in found[0]}
        counts = {
            "bracketed": sum(cells.lowest_loss(c, arm) in cells.strengths(c, arm)[1:-1] for c in cells.cells),
            "edges": sum(cells.at_edge(cell, arm) for cell in cells.cells),
            "open": sum(cells.at_open_edge(cell, arm) for cell in cells.cells),
        }
        report.values |= {f"best/{arm}/{name}": str(count) for name, count in counts.items()}
        strengths = [cells.best(cell, arm) for cell in cells.cells]
        report.quote(f"best/{arm}/weakest", f"{min(strengths):g}")
        report.quote(f"best/{arm}/strongest", f"{max(strengths):g}")
    report.quote("open", str(sum(cells.at_open_edge(c, arm) for c, arm in product(cells.cells, p.compared))))
    means = {"mean": "val_error", "test set": "test_error", "grad var": "grad_variance"}
    for name, metric in means.items():
        rows.append([name, "", *(report.values[f"best/{arm}/{metric}"] for arm in p.compared)])
    title = f"Validation error in %, at each arm's best strength (in brackets), on {data_name(p)}"
    notes = [
        "*: at an edge of its grid that is not in effect no regulariser. "
        "The test set is read only for these settings."
    ]
    if p.label_noise:
        notes.append("Validation labels are redrawn too, and test labels are not.")
    if "stopped" in p.controls:
        notes.append("Early stopping's strength divides the number of steps.")
    if p.sweep_size < p.train_size:
        sizes = f"The sweep trained on {p.sweep_size:,} images, to leave some for validation. The test runs"
        notes.append(f"{sizes} trained on {p.train_size:,}.")
    return Table("best", title, ["activation", "depth", *map(label, p.compared)], rows, 2, notes)


def contrast_table(cells: Cells, report: Report) -> Table:
    """Uncorrected. The values also give each depth and each activation apart."""
    pairs = [*product(("additive", "path"), BASELINES), ("path", "adamw_identity")]
    rows = []
    for (arm, baseline), how in product(pairs, COMPARISONS):
        if {arm, baseline} <= set(cells.protocol.arms):
            found, key = cells.differences(arm, baseline, how), f"{arm}-{baseline}/{how}"
            count = report.quote(f"{key}/cells", f"{len(found)} of {len(cells.cells)}")
            for metric in ("val_error", "train_error", *LOGGED, *["test_error"] * (how == "best")):
                report.quote(f"{key}/{metric}", contrast(list(found.values()), metric))
                for name, among in cells.groups.items():
                    report.quote(
                        f"{key}/{metric}/{name}", contrast([found[c] for c in among if c in found], metric)
                    )
            lowest = [
                pooled([cells.scores(c, one, cells.lowest_loss(c, one)) for c in cells.cells], "val_loss")
                for one in (arm, baseline)
            ]
            report.quote(f"{arm}-{baseline}/lowest_loss", describe(lowest[0] - lowest[1], places=3))
            shown = (contrast(list(found.values()), m) for m in ("val_error", "V_additive", "V_path"))
            rows.append([label(arm), label(baseline), how, count, *shown])
    header = ["arm", "against", "at", "cells", "val error, points", "additive V, ratio", "path V, ratio"]
    title = f"Paired contrasts, with uncorrected 95% intervals, on {data_name(cells.protocol)}"
    return Table("contrasts", title, header, rows, 3)


def activation_table(cells: Cells, report: Report) -> Table:
    p, rows = cells.protocol, []
    for how in COMPARISONS if "l2" in cells.baselines and len(p.activations) > 1 else ():
        for activation in p.activations:
            keys = (
                f"additive-l2/{how}/{m}/{activation}" for m in ("val_error", "grad_variance", "V_additive")
            )
            rows.append([named(activation), how, *(report.values[key] for key in keys)])
    header = ["activation", "at", "val error, points", "gradient variance, ratio", "additive V, ratio"]
    title = f"The additive penalty against L2, with uncorrected 95% intervals, on {data_name(p)}"
    return Table("activations", title, header, rows, 2)


def analyse(study: Study) -> Report:
    cells, statuses = Cells(study), [row["status"] for row in study.rows()]
    p = cells.protocol
    sizes = ("steps", "batch_size", "train_size", "val_size", "probe_size")
    report = Report(f"{data_name(p)}\n{p.steps:,} steps", values={n: f"{getattr(p, n):,}" for n in sizes})
    report.values |= {"data": data_name(p), "lr": f"{p.lr:g}", "runs": f"{len(statuses):,}"}
    report.values |= {"seeds": str(len(p.seeds)), "label_noise": f"{100 * p.label_noise:g}"}
    report.values |= {status: str(statuses.count(status)) for status in ("diverged", "collapsed")}
    makers = (
        proposed_table, sweep_table, best_table, contrast_table, activation_table, verdict_table, rule_table,
        gain_table,
    )  # fmt: skip
    report.tables = [table for make in makers if (table := make(cells, report)).rows]
    return report

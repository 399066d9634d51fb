"""The image study's scores. Each function returns a table, and adds to the report what a text may quote."""

from itertools import product

import numpy as np

from experiments.mnist.protocol import PROPOSED, Cell, ImageProtocol

from .._report import Report, Table, named
from .._statistics import describe
from . import _rules
from ._results import BASELINES, COMPARISONS, LOGGED, Results, pooled
from ._words import ARCHITECTURE, data_name, difference_text, label, mean_text

SWEEP_COLUMNS = {
    "train_error": "train %",
    "val_error": "val %",
    "val_loss": "val loss",
    "V_additive": "add. V",
    "V_path": "path V",
    "grad_variance": "grad var",
}


def original_grid_row(results: Results, report: Report, lam: float) -> list[str]:
    cells = results.cells
    error = mean_text(results.without_failures(cells, "additive", lam, "val_error"), "val_error")
    failed = np.array([results.failed(cell, "additive", lam) for cell in cells])

    against_none = ""
    underfits = ""
    if "none" in results.protocol.arms:
        against_none = describe(results.against_none(cells, "additive", lam, "val_error"))
        underfits = _rules.underfits(results, cells, "additive", lam).value

    against_l2 = ""
    if "l2" in results.baselines:
        additive = pooled([results.scores(cell, "additive", lam) for cell in cells], "val_error")
        l2 = pooled([results.at_best(cell, "l2") for cell in cells], "val_error")
        against_l2 = report.quote(f"sweep/additive/{lam:g}/l2", describe(additive - l2))
    return [f"{lam:g}", error, against_none, against_l2, f"{failed.sum()} of {failed.size}", underfits]


def original_grid_table(results: Results, report: Report) -> Table:
    """The additive penalty at each of the values of λ with which it was first put forward."""
    rows = []
    if results.on_original_grid() is not None:
        rows = [original_grid_row(results, report, lam) for lam in PROPOSED]
    title = f"The additive penalty on its original grid, on {data_name(results.protocol)}"
    header = ["λ", "val %", "against none", "against L2 at its best", "failed", "underfits"]
    note = (
        "failed: runs that diverged or collapsed to chance. They count in the differences, but not in the "
        "mean error. underfits: training and validation error are both higher than with no regulariser."
    )
    return Table("proposed", title, header, rows, notes=[note])


def sweep_row(results: Results, report: Report, arm: str, strength: float) -> list[str]:
    """The row's means leave failed runs out. The quoted values keep them in, as released macros do."""
    cells = [cell for cell in results.cells if strength in results.strengths(cell, arm)]
    key = f"sweep/{arm}/{strength:g}"
    if arm != "none" and "none" in results.protocol.arms:
        report.quote(f"{key}/gap", describe(results.against_none(cells, arm, strength, "val_error")))
        report.quote(f"{key}/underfits", _rules.underfits(results, cells, arm, strength).value)

    per_cell = [results.scores(cell, arm, strength) for cell in cells]
    means = []
    for metric in SWEEP_COLUMNS:
        every_run = np.array([scores[metric] for scores in per_cell])
        report.quote(f"{key}/{metric}", mean_text(every_run, metric))
        means.append(mean_text(results.without_failures(cells, arm, strength, metric), metric))
    failed = sum(results.failed(cell, arm, strength).sum() for cell in cells)
    report.quote(f"{key}/failed", str(failed))
    return [label(arm), f"{strength:g}" if strength else "", str(len(cells)), *means, str(failed)]


def sweep_table(results: Results, report: Report) -> Table:
    """Every method at every strength that some architecture ran."""
    rows = []
    for arm in results.protocol.compared:
        strengths = {strength for cell in results.cells for strength in results.strengths(cell, arm)}
        rows += [sweep_row(results, report, arm, strength) for strength in sorted(strengths)]
    title = f"Every setting, as means over architectures and seeds, on {data_name(results.protocol)}"
    header = ["method", "strength", "count", *SWEEP_COLUMNS.values(), "failed"]
    note = (
        "%: error. Count: how many pairs of an activation and a depth ran this strength. "
        "Failed runs diverged or collapsed, and are in no mean."
    )
    return Table("sweep", title, header, rows, left=2, notes=[note])


def best_entry(results: Results, cell: Cell, arm: str) -> str:
    """The validation error at the best strength, with that strength in brackets."""
    error = mean_text(results.at_best(cell, arm)["val_error"], "val_error")
    strength = results.best(cell, arm)
    if strength == 0:
        return error
    star = "*" if results.at_open_edge(cell, arm) else ""
    return f"{error} ({strength:g}{star})"


def quote_best(results: Results, report: Report, arm: str) -> None:
    """One method's scores at its best strengths, and where those lie in their grids."""
    cells = results.cells
    per_cell = [results.at_best(cell, arm) for cell in cells]
    for metric in per_cell[0]:
        every_run = np.array([scores[metric] for scores in per_cell])
        report.quote(f"best/{arm}/{metric}", mean_text(every_run, metric))

    bracketed = [results.best_by_loss(cell, arm) in results.strengths(cell, arm)[1:-1] for cell in cells]
    report.quote(f"best/{arm}/bracketed", str(sum(bracketed)))
    report.quote(f"best/{arm}/edges", str(sum(results.at_edge(cell, arm) for cell in cells)))
    report.quote(f"best/{arm}/open", str(sum(results.at_open_edge(cell, arm) for cell in cells)))
    strengths = [results.best(cell, arm) for cell in cells]
    report.quote(f"best/{arm}/weakest", f"{min(strengths):g}")
    report.quote(f"best/{arm}/strongest", f"{max(strengths):g}")


def best_notes(protocol: ImageProtocol) -> list[str]:
    notes = [
        "*: the best strength is at an edge of its grid, so a better one may lie beyond. "
        "The test set is read only for these settings."
    ]
    if protocol.label_noise:
        notes.append("Validation labels are redrawn too, and test labels are not.")
    if "stopped" in protocol.controls:
        notes.append("The strength of the shortened schedule divides the number of steps.")
    if protocol.sweep_size < protocol.train_size:
        notes.append(
            f"The sweep trained on {protocol.sweep_size:,} images, to leave some for validation. "
            f"The test runs trained on {protocol.train_size:,}."
        )
    return notes


def best_table(results: Results, report: Report) -> Table:
    """Each method at its best strength, in each architecture and on average."""
    protocol = results.protocol
    arms = protocol.compared
    for arm in arms:
        quote_best(results, report, arm)
    open_edges = sum(results.at_open_edge(cell, arm) for cell, arm in product(results.cells, arms))
    report.quote("open", str(open_edges))

    rows = []
    for cell in results.cells:
        entries = [best_entry(results, cell, arm) for arm in arms]
        rows.append([named(cell.activation), str(cell.depth), *entries])
    for name, metric in {"mean": "val_error", "test set": "test_error", "grad var": "grad_variance"}.items():
        means = [report.values[f"best/{arm}/{metric}"] for arm in arms]
        rows.append([name, "", *means])

    title = f"Validation error in %, at each method's best strength (in brackets), on {data_name(protocol)}"
    header = ["activation", "depth", *map(label, arms)]
    return Table("best", title, header, rows, left=2, notes=best_notes(protocol))


def contrast_row(results: Results, report: Report, arm: str, baseline: str, comparison: str) -> list[str]:
    """The row pools all architectures. The quoted values also give each depth and each activation apart."""
    differences = results.differences(arm, baseline, comparison)
    key = f"{arm}-{baseline}/{comparison}"
    count = report.quote(f"{key}/cells", f"{len(differences)} of {len(results.cells)}")

    metrics = ["val_error", "train_error", *LOGGED]
    if comparison == "best":
        metrics.append("test_error")
    for metric in metrics:
        report.quote(f"{key}/{metric}", difference_text(differences.values(), metric))
        for group, cells in results.groups.items():
            in_group = [differences[cell] for cell in cells if cell in differences]
            report.quote(f"{key}/{metric}/{group}", difference_text(in_group, metric))

    lowest = {}
    for method in (arm, baseline):
        per_cell = [
            results.scores(cell, method, results.best_by_loss(cell, method)) for cell in results.cells
        ]
        lowest[method] = pooled(per_cell, "val_loss")
    report.quote(f"{arm}-{baseline}/lowest_loss", describe(lowest[arm] - lowest[baseline], places=3))

    shown = [report.values[f"{key}/{metric}"] for metric in ("val_error", "V_additive", "V_path")]
    return [label(arm), label(baseline), comparison, count, *shown]


def contrast_table(results: Results, report: Report) -> Table:
    """Each penalty against each baseline, with no correction for the number of comparisons."""
    arms = results.protocol.arms
    pairs = [*product(("additive", "path"), BASELINES), ("path", "adamw_identity")]
    rows = []
    for (arm, baseline), comparison in product(pairs, COMPARISONS):
        if arm in arms and baseline in arms:
            rows.append(contrast_row(results, report, arm, baseline, comparison))
    title = f"Paired contrasts, with uncorrected 95% intervals, on {data_name(results.protocol)}"
    header = ["method", "against", "at", "architectures"]
    header += ["val error, points", "additive V, ratio", "path V, ratio"]
    return Table("contrasts", title, header, rows, left=3, notes=[ARCHITECTURE])


def activation_table(results: Results, report: Report) -> Table:
    """The additive penalty against L2 for each activation, from the values that `contrast_table` quoted."""
    protocol = results.protocol
    rows = []
    if "l2" in results.baselines and len(protocol.activations) > 1:
        for comparison, activation in product(COMPARISONS, protocol.activations):
            row = [named(activation), comparison]
            for metric in ("val_error", "grad_variance", "V_additive"):
                row.append(report.values[f"additive-l2/{comparison}/{metric}/{activation}"])
            rows.append(row)
    title = f"The additive penalty against L2, with uncorrected 95% intervals, on {data_name(protocol)}"
    header = ["activation", "at", "val error, points", "gradient variance, ratio", "additive V, ratio"]
    return Table("activations", title, header, rows, left=2)

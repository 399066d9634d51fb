"""The image study's tables, and the numbers that a text may quote."""

from experiments.studies import Study

from .._report import Report
from . import _score_tables, _verdict_tables
from ._results import Results
from ._words import data_name


def analyse(study: Study) -> Report:
    """Turn a finished image study into tables and named values.

    Parameters
    ----------
    study : Study
        A study that `python -m experiments.mnist` wrote.

    Returns
    -------
    Report
        It leaves out each table whose methods were not run.
    """
    results = Results(study)
    protocol = results.protocol
    statuses = [row["status"] for row in study.rows()]
    values = {
        "steps": f"{protocol.steps:,}",
        "batch_size": f"{protocol.batch_size:,}",
        "train_size": f"{protocol.train_size:,}",
        "val_size": f"{protocol.val_size:,}",
        "probe_size": f"{protocol.probe_size:,}",
        "data": data_name(protocol),
        "lr": f"{protocol.lr:g}",
        "runs": f"{len(statuses):,}",
        "seeds": str(len(protocol.seeds)),
        "label_noise": f"{100 * protocol.label_noise:g}",
        "diverged": str(statuses.count("diverged")),
        "collapsed": str(statuses.count("collapsed")),
    }
    report = Report(f"{data_name(protocol)}\n{protocol.steps:,} steps", values=values)
    tables = [
        _score_tables.original_grid_table(results, report),
        _score_tables.sweep_table(results, report),
        _score_tables.best_table(results, report),
        _score_tables.contrast_table(results, report),
        _score_tables.activation_table(results, report),
        _verdict_tables.verdict_table(results, report),
        _verdict_tables.rule_table(results, report),
        _verdict_tables.contest_table(results, report),
    ]
    report.tables = [table for table in tables if table.rows]
    return report

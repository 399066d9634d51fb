"""The estimator on all rows of a table. One fit gives both a result and the files that a user keeps."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

import refvarnorm as rv
from refvarnorm.commands import note
from refvarnorm.estimators import load_model

from .. import studies
from .._sweep import Sweep
from ..runner import ledger, workers
from ..runner.folder import NETWORKS, write_csv, write_network
from ..studies import EARLIER, Json
from ._data import PublicTable
from ._dependence import dependence
from ._own import OwnTable
from ._peers import estimator_result, new_estimator
from .protocol import TableProtocol, TableSettings

MODEL_FILE = "model.npz"
COLUMNS_FILE = "columns.csv"
NETWORK_FILE = f"{NETWORKS}/estimator-seed0.npz"
WRITES = (MODEL_FILE, COLUMNS_FILE, NETWORK_FILE)


def fitted(table: PublicTable | OwnTable, threads: int | None = None) -> Any:
    if isinstance(table, PublicTable):
        return new_estimator(classifies=False, seed=0).fit(
            pd.DataFrame(table.x, columns=table.columns), table.y
        )
    read = table.read
    model = new_estimator(bool(read.classes), seed=0).set_params(n_jobs=threads)
    model.fit(read.frame, read.y, groups=read.groups)
    model.csv_format_ = read.csv_format
    return model.set_params(n_jobs=None)


def network(settings: TableSettings, tables: Mapping[str, Any]) -> rv.Network:
    """The estimator's network, fitted on all rows of the table that the settings name."""
    return fitted(tables[settings.table]).network_


def run_here(sweep: Sweep, settings: TableSettings, table: OwnTable, threads: int) -> Path:
    """Add the final fit to the sweep, and return its model's file, which lies among the runs' files.

    It runs in this process, because a worker sends back only a result and may be on another machine.
    """
    path = sweep.folder / "runs" / f"model-{studies.digest(settings.stored())}.npz"

    def job(settings: TableSettings, table: OwnTable) -> Json:
        model = fitted(table, threads)
        path.parent.mkdir(exist_ok=True)
        model.save(path)
        return estimator_result(model) | {
            "lam_path": {name: values.tolist() for name, values in model.lam_path_.items()},
            "dependence": dependence(model, table.read.frame),
        }

    def mapper(runs: Sequence[studies.Settings]) -> Generator[Json, None, None]:
        for one in runs:
            yield workers.execute(job, one, table)

    workers_mapper, sweep.mapper = sweep.mapper, mapper
    sweep.run([settings])
    sweep.mapper = workers_mapper
    try:
        load_model(path)
    except (FileNotFoundError, ValueError):  # the result was stored, but its model is gone or damaged
        workers.execute(job, settings, table)
    return path


def for_forecasts(p: TableProtocol, table: OwnTable, fitted_file: Path) -> TableProtocol:
    """If a date drives the model, shuffled folds would flatter every method, so the folds become periods."""
    column = load_model(fitted_file).time_column_
    if not column:
        return p
    _, starts = table.period_starts(column, p.splits)
    if not starts:
        note(f"every group starts at the same {column!r}, so the errors are for new groups, not later dates")
        return p
    return replace(
        p,
        time_column=column,
        folds=len(starts),
        splits=len(starts),
        side_splits=min(p.side_splits, len(starts)),
    )


def write_files(fitted_file: Path, folder: Path) -> None:
    """Write the model, its network and its importances where the user looks for them."""
    content = fitted_file.read_bytes()
    if ledger.own_files(folder, MODEL_FILE) and (earlier := (folder / MODEL_FILE).read_bytes()) != content:
        kept = f"{EARLIER}/model-{ledger.hashed(earlier)}.npz"
        ledger.write(folder, {kept: earlier})
        note(f"the earlier {MODEL_FILE} is kept as {folder / kept}")
    ledger.write(folder, {MODEL_FILE: content})

    model = load_model(fitted_file)
    write_network(folder, NETWORK_FILE, model.network_)
    shares = zip(model.feature_names_in_, estimator_result(model)["importances"], strict=True)
    write_csv(folder / COLUMNS_FILE, [{"column": name, "importance": share} for name, share in shares])

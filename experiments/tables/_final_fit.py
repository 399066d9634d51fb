"""The estimator on all rows of a table. One fit gives both a result and the files that a user keeps."""

import hashlib
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import refvarnorm as rv
from refvarnorm.commands import note
from refvarnorm.estimators import load_model
from refvarnorm.files import atomic

from .. import studies
from .._sweep import Sweep
from ..runner import workers
from ..runner.folder import NETWORKS, write_csv
from ..studies import EARLIER, Json
from ._data import PublicTable
from ._dependence import dependence
from ._own import OwnTable
from ._peers import estimator_result, new_estimator
from .protocol import TableSettings

MODEL_FILE = "model.npz"
COLUMNS_FILE = "columns.csv"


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
        model.save(path)
        return estimator_result(model) | {
            "lam_path": {name: values.tolist() for name, values in model.lam_path_.items()},
            "dependence": dependence(model, table.read.frame),
        }

    def mapper(runs: Sequence[studies.Settings]) -> Generator[Json, None, None]:
        for one in runs:
            yield workers.execute(job, one, table)

    sweep.mapper = mapper
    sweep.run([settings])
    try:
        load_model(path)
    except (FileNotFoundError, ValueError):  # the result was stored, but its model is gone or damaged
        workers.execute(job, settings, table)
    return path


def set_aside(model_file: Path) -> None:
    """Move a model to a name that follows from its content, so that no other model replaces it."""
    digest = hashlib.sha256(model_file.read_bytes()).hexdigest()[:12]
    destination = model_file.parent / EARLIER / f"model-{digest}.npz"
    destination.parent.mkdir(exist_ok=True)
    model_file.replace(destination)
    note(f"the earlier {MODEL_FILE} is kept as {destination}")


def write_files(fitted_file: Path, folder: Path) -> None:
    """Write the model, its network and its importances where the user looks for them."""
    content = fitted_file.read_bytes()
    model_file = folder / MODEL_FILE
    if model_file.exists() and model_file.read_bytes() != content:
        set_aside(model_file)
    with atomic(model_file) as file:
        file.write(content)

    model = load_model(model_file)
    (folder / NETWORKS).mkdir(exist_ok=True)
    rv.save(model.network_, folder / NETWORKS / "estimator-seed0.npz")
    shares = zip(model.feature_names_in_, estimator_result(model)["importances"], strict=True)
    write_csv(folder / COLUMNS_FILE, [{"column": name, "importance": share} for name, share in shares])

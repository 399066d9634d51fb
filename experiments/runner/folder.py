"""A results folder over time. A finished study stays until its successor is complete, and is then kept."""

import csv
import hashlib
import io
import shlex
from pathlib import Path

from refvarnorm.commands import note
from refvarnorm.files import atomic, remove_partial_files, write_text

from .. import studies
from ..studies import EARLIER, STUDY_FILE, Json, Study, digest
from . import workers

NETWORKS = "networks"


def begin(folder: Path, study: Study) -> list[Json]:
    """Make the folder ready for this study's runs, and return the records that it already holds."""
    if folder.is_file():
        raise ValueError(f"--out {folder} is a file; expected a folder")
    before = predecessor(folder, study)
    (folder / "runs").mkdir(parents=True, exist_ok=True)
    for written in (folder, folder / "runs", folder / NETWORKS, *folder.glob(f"{EARLIER}/*")):
        remove_partial_files(written)
    if before is None:
        studies.write_study(folder, study)
        found = map(studies._intact_record, sorted(folder.glob("runs/*.json")))
        records = [record for record in found if record is not None]
    else:
        records = before.records
        unpack(folder, records)
    if records and all(record["numerics"] != workers.NUMERICS for record in records):
        release = records[0].get("libraries", {}).get("refvarnorm", "of another release")
        note(f"the runs in {folder} are not reused, because refvarnorm {release} trained them differently")
    return records


def unpack(folder: Path, records: list[Json]) -> None:
    """Give each reusable record a file of its own, since the study may hold the only copy."""
    for record in records:
        if record["numerics"] != workers.NUMERICS:
            continue
        if not studies.read_record(folder, workers.NUMERICS, record["settings"], record.get("method")):
            studies.write_record(folder, record)


def finish(folder: Path, study: Study) -> None:
    """Write the finished study, after keeping any other one that it replaces."""
    before = predecessor(folder, study)
    if before and digest([before.config, before.records]) != digest([study.config, study.records]):
        kept = keep(folder, STUDY_FILE).parent
        note(f"the earlier study is kept; to draw it, run python -m figures {shlex.quote(str(kept))}")
    studies.write_study(folder, study)
    write_csv(folder / "runs.csv", study.rows())


def predecessor(folder: Path, study: Study) -> Study | None:
    """The finished study that the folder holds. A damaged one is set aside."""
    try:
        before = studies.read_study(folder)
    except FileNotFoundError:
        return None
    except studies.DamagedStudy:
        kept = keep(folder, "damaged.json.gz")
        note(f"{folder / STUDY_FILE} is damaged or edited; it is set aside as {kept}")
        return None
    if before.experiment != study.experiment:
        raise ValueError(f"{folder} holds the {before.experiment} experiment's study; give another --out")
    return before if before.complete else None


def keep(folder: Path, name: str) -> Path:
    """Copy the study file to a folder that is named after its content, and move its networks there."""
    content = (folder / STUDY_FILE).read_bytes()
    destination = folder / EARLIER / hashlib.sha256(content).hexdigest()[:12]
    destination.mkdir(parents=True, exist_ok=True)
    with atomic(destination / name) as file:
        file.write(content)
    for network in sorted((folder / NETWORKS).glob("*-seed*.npz")):
        (destination / NETWORKS).mkdir(exist_ok=True)
        network.replace(destination / NETWORKS / network.name)
    return destination / name


def write_csv(path: Path, rows: list[Json]) -> None:
    """A row for each dict, and a column for each of their scalars, in the order in which they appear."""
    columns = []
    for row in rows:
        for name, value in row.items():
            if name not in columns and not isinstance(value, list | dict):
                columns.append(name)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(inert(name) for name in columns)
    for row in rows:
        writer.writerow(inert(row.get(name, "")) for name in columns)
    write_text(path, text.getvalue())


def inert(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from reading text as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell

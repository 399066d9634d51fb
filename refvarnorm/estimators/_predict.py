"""Predict each row of a CSV file with a saved model. docs/csv.md describes the output."""

import argparse
import csv
import gzip
import io
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pandas as pd

from ..commands import Parser, note, print_data
from ..files import atomic, existing_file
from . import load_model
from ._cells import MARKS, plain_number
from ._new_rows import NewRows
from ._output import writable
from ._sheet import FORMAT_VERSION, Sheet

# A chunk is limited in both ways, so that memory depends on neither the length nor the width of the file.
MOST_ROWS = 10_000
MOST_CELLS = 500_000


def inert(text: str) -> str:
    """An apostrophe keeps a spreadsheet from reading text as a formula. Numbers need none."""
    bare = text.strip()
    if bare.startswith(("=", "+", "-", "@")) and not any(plain_number(bare, mark) for mark in MARKS):
        return f"'{text}"
    return text


def output_names(model: Any) -> list[str]:
    """The headings of the columns that `predictions` gives."""
    if hasattr(model, "classes_"):
        return ["prediction", *(f"probability of {label}" for label in model.classes_)]
    n_targets = model.networks_[0].n_out
    if n_targets == 1:
        return ["prediction"]
    return [f"prediction {number}" for number in range(1, n_targets + 1)]


def predictions(model: Any, frame: pd.DataFrame) -> list[list[Any]]:
    """The output's columns for these rows."""
    if not hasattr(model, "classes_"):
        return model.predict(frame).reshape(len(frame), -1).T.tolist()
    probabilities = model.predict_proba(frame)
    labels = [inert(str(label)) for label in model.classes_]
    return [[labels[best] for best in probabilities.argmax(axis=1)], *probabilities.T.tolist()]


def kept_positions(sheet: Sheet, keep: list[str], taken: list[str]) -> list[int]:
    positions = []
    for name in keep:
        found = sheet.matches(name)
        if len(found) != 1:
            how_many = "more than one column" if found else "no column"
            raise ValueError(f"--keep {name!r} names {how_many}; {sheet.describe_header()}")
        if found[0] in taken:
            raise ValueError(f"--keep {name!r} has the name of a column of the output; rename it")
        positions.append(sheet.names.index(found[0]))
    return list(dict.fromkeys(positions))


def write_predictions(model: Any, file: IO[bytes], output: IO[str], arguments: argparse.Namespace) -> None:
    new = NewRows(model, file, arguments.encoding, arguments.decimal)
    sheet = new.sheet
    names = output_names(model)
    kept = kept_positions(sheet, arguments.keep, names)
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow([inert(sheet.names[i]) for i in kept] + names)

    widest = max(len(sheet.names), len(model.encoding_.columns), len(model.encoding_.inputs), len(names))
    size = max(1, min(MOST_ROWS, MOST_CELLS // widest))
    rows = sheet.rows()
    while chunk := list(islice(rows, size)):
        copied = [[inert(cells[i]) for _, cells in chunk] for i in kept]
        writer.writerows(zip(*copied, *predictions(model, new.frame(chunk)), strict=True))
    for remark in new.remarks():
        note(remark)


@contextmanager
def whole_output(out: Path | None) -> Iterator[IO[str]]:
    """A stream whose text reaches the file, or else standard output, only once it is complete."""
    if out:
        with atomic(out) as file:
            text = io.TextIOWrapper(file, "utf-8", newline="")
            yield text
            text.detach()
    else:
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as held:
            yield held
            held.seek(0)
            print_data(held)


def opened(path: Path) -> Any:
    """The file as a stream of bytes, decompressed if it is a gzip stream, whatever its name says."""
    with open(path, "rb") as file:
        compressed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if compressed else open(path, "rb")


def main(argv: list[str]) -> None:
    parser = Parser("refvarnorm predict", description=__doc__)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file from refvarnorm fit, or from an estimator's save")
    add("file", metavar="FILE", help="the CSV file of new rows")
    add("--out", metavar="FILE", help="the CSV file to write (default: standard output)")
    add("--keep", nargs="+", action="extend", default=[], metavar="COLUMN", help="columns to copy, as an ID")
    add("--decimal", choices=tuple(MARKS), default="", help="the decimal mark (default: as in training)")
    add("--encoding", default="", metavar="NAME", help="default: UTF-8, else as in training")
    arguments = parser.parse_args(argv)
    model_path = existing_file(arguments.model)
    path = existing_file(arguments.file)
    out = None if arguments.out is None else writable(arguments.out, model_path, path)

    model = load_model(model_path)
    if model.csv_format_ is not None and model.csv_format_.get("version") != FORMAT_VERSION:
        raise ValueError(f"{model_path} describes its CSV format in an unknown way; upgrade refvarnorm")
    with opened(path) as file, whole_output(out) as output:
        try:
            write_predictions(model, file, output, arguments)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is a damaged gzip file ({error}); download or copy it again") from None

"""Reading new rows for a fitted model, in the way that its training file was read."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pandas as pd

from ..commands import note
from ._cells import (
    NOT_AVAILABLE,
    SUMMARY_LABEL,
    Column,
    checked_unit,
    choose_decimals,
    listed,
    to_dates,
    to_numbers,
)
from ._sheet import Row, Sheet, choose_encoding, tidy
from ._table import NUMBER, as_text

# A model that was fitted in Python has no format. Its file is taken to be one that pandas reads by default.
PANDAS_FORMAT: dict[str, Any] = {"encoding": "", "separator": ",", "row_names": False, "columns": {}}
PANDAS_NUMBER = {"kind": "number", "decimal": "point", "unit": ""}
BOOLEANS = {"true": "1", "false": "0"}


class NewRows:
    """Turns the rows of a CSV file into the frames that a model takes.

    Only the columns that the model uses are read. The others need not be in the file.
    """

    def __init__(self, model: Any, file: IO[bytes], encoding: str, decimal: str) -> None:
        self.from_python = model.csv_format_ is None
        stored = model.csv_format_ or PANDAS_FORMAT
        self.formats = stored["columns"]
        self.columns = model.encoding_.columns
        self.names = [column.name for column in self.columns]
        self.labels = getattr(model, "feature_names_in_", range(len(self.names)))
        encoding = choose_encoding(file, encoding, note, stored["encoding"])
        self.sheet = Sheet(file, encoding, self.names, note, stored["separator"], stored["row_names"])
        self.headings = self.find_headings(np.flatnonzero(model.feature_importances_).tolist())

        self.inputs: dict[int, list[Any]] = {j: [] for j in self.headings}
        for one in model.encoding_.inputs:
            self.inputs.get(one.column, []).append(one)

        # Another separator means that another program wrote the file, so the old decimal mark says nothing.
        same_separator = self.sheet.separator == stored["separator"]
        self.decimals: dict[int, str | None] = {}
        self.units: dict[int, str] = {}
        for j in self.headings:
            if self.columns[j].kind == "number":
                number = self.formats.get(self.names[j], PANDAS_NUMBER)
                self.decimals[j] = decimal or (number["decimal"] if same_separator else None)
                self.units[j] = number["unit"]

        # For each kind of doubtful row: how many there were, and a remark on the first.
        self.counts: Counter[str] = Counter()
        self.first_remarks: dict[str, str] = {}
        self.rows_read = 0
        self.last_row: Row = (self.sheet.header_number, [])

    def find_headings(self, needed: list[int]) -> dict[int, str]:
        """The file's name for each needed column of the model."""
        headings = {}
        lacking = []
        for j in needed:
            name = self.names[j]
            # If the model has both "x" and "X", neither stands in for the other.
            found = [one for one in self.sheet.matches(name) if one == name or one not in self.names]
            if len(found) > 1:
                raise ValueError(f"more than one column is named {name!r}; rename them")
            if found:
                headings[j] = found[0]
            else:
                lacking.append(name)
        if lacking:
            raise ValueError(
                f"it lacks {listed(lacking, 10)}, which the model needs; {self.sheet.describe_header()}"
            )
        return headings

    def frame(self, rows: list[Row]) -> pd.DataFrame:
        """These rows, with every column of the training table. Dropped ones get a placeholder."""
        cells = self.sheet.columns(rows, self.headings.values())
        self.rows_read += len(rows)
        self.last_row = rows[-1]
        if None in self.decimals.values():
            shown = choose_decimals(cells[self.headings[j]] for j in self.decimals)
            self.decimals = {j: known or shown[self.headings[j]] for j, known in self.decimals.items()}
        values = {}
        for j, column in enumerate(self.columns):
            if j not in self.headings:
                values[j] = np.full(len(rows), 0.0 if column.kind == "number" else np.nan)
            elif column.kind == "date":
                values[j] = to_dates(cells[self.headings[j]])
            elif column.kind == "number":
                values[j] = self.numbers(j, cells[self.headings[j]])
            else:
                values[j] = self.categories(j, cells[self.headings[j]])
        empty = np.all([is_missing(values[j]) for j in self.headings], axis=0)
        if self.headings and empty.any():
            first = rows[empty.argmax()][0]
            self.count(empty, "", f"row {first} is empty in every column that the model uses")
        return pd.DataFrame(values).set_axis(self.labels, axis=1)

    def numbers(self, j: int, column: Column) -> np.ndarray:
        may_be_boolean = all((one.low, one.high) == (0, 1) for one in self.inputs[j])
        if self.from_python and may_be_boolean:
            cells = [BOOLEANS.get(cell.lower(), cell) for cell in column.cells]
            column = Column(column.name, np.array(cells, dtype=object), column.rows)
        values = to_numbers(column, self.decimals[j])
        unit = checked_unit(column, values, self.decimals[j])
        # A currency sign may be left off. A percent sign may not, since 0.05 could then mean 5%.
        allowed = ["%"] if self.units[j] == "%" else [self.units[j], ""]
        if unit not in allowed and not column.blank.all():
            before = f"the unit {self.units[j]!r}" if self.units[j] else "no unit"
            raise ValueError(
                f"{column.first(~column.blank)}, but its numbers had {before} in training; write them so"
            )
        return values

    def categories(self, j: int, column: Column) -> np.ndarray:
        # The encoder lists a column's values only if none was rare, and has inputs only for those it uses.
        seen = self.formats.get(self.names[j], {}).get("values") or self.columns[j].levels
        levels = set(seen or [one.level for one in self.inputs[j]])
        spellings = {tidy(level): level for level in levels}
        meanings = {}
        for cell in set(column.cells):
            if cell in spellings:
                meanings[cell] = spellings[cell]
            elif cell in NOT_AVAILABLE or cell == "None":
                meanings[cell] = ""
            elif self.from_python:
                meanings[cell] = as_pandas_reads(cell, levels - {""})
            else:
                meanings[cell] = cell
        values = np.array([meanings[cell] for cell in column.cells], dtype=object)
        unknown = np.array([value != "" and value not in levels for value in values])
        if seen and unknown.any():
            self.count(unknown, column.name, f"{column.first(unknown)}, a value that was not in training")
        return values

    def count(self, doubtful: np.ndarray, kind: str, remark: str) -> None:
        self.counts[kind] += int(doubtful.sum())
        self.first_remarks.setdefault(kind, remark)

    def remarks(self) -> Iterator[str]:
        """What the user should know about the rows that were read."""
        for kind, remark in self.first_remarks.items():
            yield f"{remark}. Such rows are predicted too: {self.counts[kind]:,} in all."
        number, cells = self.last_row
        skipped = number - self.sheet.header_number - self.rows_read
        if skipped:
            yield f"blank lines and repeats of the header get no prediction: {skipped:,} in all."
        # A label in one of the training columns is more likely a category.
        unused = [cell for name, cell in zip(self.sheet.names, cells, strict=False) if name not in self.names]
        if any(SUMMARY_LABEL.fullmatch(cell.strip()) for cell in unused):
            yield f"the last row, {number}, may hold totals or averages. It is predicted too."


def is_missing(values: np.ndarray) -> np.ndarray:
    return values == "" if values.dtype == object else np.isnan(values)


def as_pandas_reads(cell: str, levels: set[str]) -> str:
    """The category that a cell stands for, if the training column held booleans or numbers."""
    if levels <= {"True", "False"} and cell.lower() in BOOLEANS:
        return cell.capitalize()
    number = as_number(cell)
    if number is not None and all(as_number(level) == level for level in levels):
        return number
    return cell


def as_number(cell: str) -> str | None:
    """The name that the encoder gives to the number in this cell, so "7" for "007" or "7.0"."""
    if not re.fullmatch(NUMBER, cell):
        return None
    return as_text(float(cell) if re.search("[.eE]", cell) else int(cell))

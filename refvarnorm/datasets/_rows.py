"""From the text of an image CSV to its header and its table of numbers."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from ..files import as_text

DELIMITERS = ";\t|, "  # in order of preference, since a comma may be a decimal one
LABEL_NAMES = {"label", "labels", "class", "target", "y", "digit", "category"}
SAMPLED_ROWS = 1000  # the usual number of columns is found from so many rows at the top
LARGEST = 1e38  # float32 holds little more

cached_float = lru_cache(1024)(float)  # twice as fast where pixels take few values


class Row(NamedTuple):
    line: int  # its number in the file, from 1
    cells: list[str]


def read_table(content: bytes) -> tuple[list[str], np.ndarray]:
    """The names of the columns, if there are any, and the numbers. Titles and comments are left out."""
    rows = read_rows(content)
    top = list(islice(rows, SAMPLED_ROWS))
    width = usual_width(top)
    rows = (row for row in chain(top, rows) if not is_comment(row, width))

    header: list[str] = []
    above_data = []
    for row in rows:
        names = [cell.lstrip("# ").strip().lower() for cell in row.cells]
        if not is_title(names, width):
            if is_data(names, header):
                data_width = usual_width(later for later in top if later.line >= row.line) or width
                # Files that were joined repeat their titles and headers.
                data = (later for later in chain([row], rows) if later.cells not in above_data)
                return header, np.array([numbers(later, data_width) for later in data], ndmin=2)
            # A second header replaces the first, unless it drops the label, as a row of units does.
            if names_a_label(names) or not names_a_label(header):
                header = names
        above_data.append(row.cells)
    raise ValueError("it holds no rows of numbers")


def read_rows(content: bytes) -> Iterator[Row]:
    """The rows that hold anything."""
    text = as_text(content)
    is_pickle = content.startswith(b"\x80")
    if is_pickle or "\0" in text[:4096]:
        raise ValueError("it is a binary file; expected CSV text, an .npz archive or a folder of IDX files")
    # Files that were joined may have a byte-order mark or an end-of-file mark anywhere.
    lines = text.replace("\ufeff", "").replace("\x1a", "").splitlines()
    delimiter = find_delimiter(lines)
    for number, line in enumerate(lines, 1):
        cells = split(line, delimiter)
        if cells:
            yield Row(number, cells)


def find_delimiter(lines: list[str]) -> str:
    """The first of `DELIMITERS` in the last row of data. A file of one column has none, and gets a space."""
    for line in reversed(lines):
        bare = line.replace('"', "").strip(DELIMITERS + "\xa0")
        if re.match(r"\d|[^#].*\d$", bare):  # it starts or ends with a digit, and is no comment
            return next((delimiter for delimiter in DELIMITERS if delimiter in bare), " ")
    return " "


def split(line: str, delimiter: str) -> list[str]:
    """A line's cells, without the empty ones at its end."""
    if delimiter != ",":
        line = line.replace(",", ".")  # a decimal comma
    cells = next(csv.reader([line.rstrip(DELIMITERS)], delimiter=delimiter, skipinitialspace=True))
    if len(cells) == 1:  # a spreadsheet that took the row for one cell has quoted it whole
        cells = next(csv.reader(cells, delimiter=delimiter, skipinitialspace=True))
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def usual_width(rows: Iterable[Row]) -> int:
    """The number of columns of the rows that hold the most cells between them."""
    n_rows = Counter(len(row.cells) for row in rows if not row.cells[0].startswith("#"))
    return max(n_rows, key=lambda width: width * n_rows[width], default=0)


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", cell, re.ASCII))


def counts_up(values: np.ndarray) -> bool:
    """Whether the values are 0, 1, 2, ... or 1, 2, 3, ..."""
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def names_a_label(names: list[str]) -> bool:
    return not LABEL_NAMES.isdisjoint(names)


def count_words(names: list[str]) -> int:
    return sum(1 for name in names if name and not is_number(name))


def is_comment(row: Row, width: int) -> bool:
    """A wide row that starts with # is no comment. It is a header, or starts with a spreadsheet's #N/A."""
    return row.cells[0].startswith("#") and len(row.cells) - 1 < width / 2


def is_title(names: list[str], width: int) -> bool:
    return count_words(names) > 0 and len(names) <= width / 2


def is_data(names: list[str], header: list[str]) -> bool:
    """Whether a row is data, given the header so far. A few words in it are errors, not names."""
    values = np.array([float(name) for name in names if is_number(name)])
    if len(values) > 0 and len(names) == len(header):
        return True
    numbers_the_columns = len(values) > 3 and counts_up(values)  # as the default header of pandas does
    return len(values) >= count_words(names) and not numbers_the_columns


def numbers(row: Row, width: int) -> np.ndarray:
    """One row of data, in float32."""
    cells = row.cells
    if len(cells) != width:
        raise ValueError(f"line {row.line} has {len(cells)} columns; expected {width}, as in the other rows")
    convert = float if len(set(cells)) > width / 2 else cached_float
    with suppress(ValueError):
        values = np.fromiter(map(convert, cells), np.float64, width)
        # Python's float also takes "nan" and "inf", and reads "1_0" as 10.
        if np.abs(values).max() <= LARGEST and "_" not in "".join(cells):
            return values.astype(np.float32)

    cells = [cell.strip(" \t") for cell in cells]
    bad = next(i for i, cell in enumerate(cells) if not is_number(cell.lower()) or abs(float(cell)) > LARGEST)
    raise ValueError(f"line {row.line}, column {bad + 1} is {cells[bad][:40]!r}; expected a number")

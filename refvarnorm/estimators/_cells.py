"""From a column of text to numbers or dates: missing cells, decimal marks, units and rows of totals."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np
import pandas as pd

# Among numbers these mean "missing". Among words, "None" or "NA" may be a category like any other.
BLANKS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "missing", "?", "-", "--", "–", "—", "."}
# What R, pandas, Excel and databases write for missing text.
NOT_AVAILABLE = {"", "NA", "<NA>", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
LARGEST = 1e100  # the square of a larger number could overflow
VOTERS = 200  # the cells of a column that decide its decimal mark

# A percent sign, or a currency sign with its country's letters, as in R$.
UNIT = re.compile(r"\s*(%|[A-Z]{0,3}[$£¥\u20a0-\u20c0])\s*")
SPACES = " \xa0\u202f\u2009'’"  # these stand between thousands under either decimal mark
MARKS = {"point": ".", "comma": ","}
THOUSANDS = {"point": "," + SPACES, "comma": "." + SPACES}
TO_PYTHON = {decimal: str.maketrans(MARKS[decimal], ".", THOUSANDS[decimal]) for decimal in MARKS}

SUMMARY_LABEL = re.compile(
    r"(grand )?(totals?|sum|summe|gesamt|average|avg|mean|mittelwert|moyenne):?", re.IGNORECASE
)
MOST_SUMMARY_ROWS = 3


def number_pattern(decimal: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{THOUSANDS[decimal]}]\d{{3}})+)"
    mark = re.escape(MARKS[decimal])
    return re.compile(rf"[-+]?({whole}({mark}\d*)?|{mark}\d+)([eE][-+]?\d+)?", re.ASCII)


NUMBER = {decimal: number_pattern(decimal) for decimal in MARKS}


def listed(names: Iterable[object], most: int = 40) -> str:
    shown = [repr(name) for name in names]
    if len(shown) > most:
        return f"{', '.join(shown[:most])} and {len(shown) - most:,} more"
    return ", ".join(shown)


@dataclass
class Column:
    """A column's cells, as an array of strings, and the number of each one's row in the file."""

    name: str
    cells: np.ndarray
    rows: np.ndarray

    def __getitem__(self, chosen: slice | np.ndarray) -> "Column":
        return Column(self.name, self.cells[chosen], self.rows[chosen])

    @cached_property
    def blank(self) -> np.ndarray:
        """Which cells would be missing among numbers."""
        return np.array([cell.lower() in BLANKS for cell in self.cells], dtype=bool)

    def first(self, chosen: np.ndarray | None = None) -> str:
        """The start of a message about the first of the chosen cells."""
        at = 0 if chosen is None else chosen.argmax()
        return f"column {self.name!r} has {self.cells[at][:40]!r} in row {self.rows[at]}"


def plain_number(cell: str, decimal: str) -> str | None:
    """The cell's number as Python writes it, or None if it is no number under this decimal mark."""
    bare = UNIT.sub("", cell, count=1).replace("−", "-")
    if NUMBER[decimal].fullmatch(bare):
        return bare.translate(TO_PYTHON[decimal])
    return None


def to_numbers(column: Column, decimal: str | None) -> np.ndarray:
    """The column's numbers, with NaN for every other cell. A decimal mark of None is taken as a point."""
    decimal = decimal or "point"
    values = np.full(len(column.cells), np.nan)
    filled = column.cells[~column.blank]
    # Most columns hold only digits, signs and the decimal mark. These are converted many times faster.
    text = ";".join(filled)
    if re.fullmatch(f"[-+0-9eE;{MARKS[decimal]}]+", text):
        with suppress(ValueError):
            numbers = np.array(text.replace(",", ".").split(";"), dtype=float)
            values[~column.blank] = numbers.reshape(len(filled))
            return values
    known = {cell: float(plain_number(cell, decimal) or "nan") for cell in set(filled)}
    values[~column.blank] = [known[cell] for cell in filled]
    return values


def has_mark(cell: str) -> bool:
    return "." in cell or "," in cell


def evident_decimal(column: Column) -> str | None:
    """The decimal mark that the column's numbers show. 1,5 shows a comma, but 15 and 1,500 show nothing."""
    votes: Counter[str] = Counter()
    for cell in filter(has_mark, column.cells):
        fitting = [decimal for decimal in MARKS if plain_number(cell, decimal)]
        if len(fitting) == 1:
            votes[fitting[0]] += 1
        if votes.total() == VOTERS:
            break
    return max(votes, key=votes.__getitem__, default=None)


def choose_decimals(columns: Iterable[Column]) -> dict[str, str | None]:
    """Each column's own decimal mark, or else the one that the other columns agree on, or else None."""
    own = {}
    shown = set()
    for column in columns:
        decimal = evident_decimal(column)
        own[column.name] = decimal
        start = column[:VOTERS]
        if decimal and holds_numbers(start, to_numbers(start, decimal)):
            shown.add(decimal)
    agreed = shown.pop() if len(shown) == 1 else None
    return {name: decimal or agreed for name, decimal in own.items()}


def holds_numbers(column: Column, values: np.ndarray) -> bool:
    """Whether numbers outnumber words, among the cells or among the distinct cells."""
    is_number = ~np.isnan(values)
    is_word = ~is_number & ~column.blank
    if is_number.sum() > is_word.sum():
        return True
    return len(set(column.cells[is_number])) > len(set(column.cells[is_word]))


def unit_of(cell: str) -> str:
    return "".join(UNIT.findall(cell))


def checked_unit(column: Column, values: np.ndarray, decimal: str | None) -> str:
    """The unit that the column's numbers share, once every cell is known to be a number or missing."""
    is_number = ~np.isnan(values)
    words = ~is_number & ~column.blank
    if words.any():
        word = column.cells[words.argmax()]
        cure = "mend or empty that cell"
        for other in MARKS:
            if plain_number(word, other):
                cure += f", or give --decimal {other} if the whole file has that decimal mark"
        raise ValueError(f"{column.first(words)}, among numbers; {cure}")
    huge = np.abs(values) > LARGEST
    if huge.any():
        raise ValueError(f"{column.first(huge)}, which is too large; mend or empty that cell")

    numbers = column[is_number]
    characters = "".join(set("".join(numbers.cells)))
    if decimal is None and has_mark(characters):
        doubtful = np.array([has_mark(cell) for cell in numbers.cells])
        raise ValueError(
            f"{numbers.first(doubtful)}, which may be thousands or a fraction; say which mark is the "
            "decimal one, with --decimal point or --decimal comma"
        )
    if not UNIT.search(characters):
        return ""
    units = np.array([unit_of(cell) for cell in numbers.cells])
    if (units != units[0]).any():
        raise ValueError(
            f"{numbers.first(units != units[0])}, unlike {numbers.cells[0]!r}; give them all one unit"
        )
    return str(units[0])


def to_dates(column: Column) -> np.ndarray:
    """The column's dates, with NaT for missing cells. Times with a zone are turned into UTC."""
    written = [cell if ISO_DATE.fullmatch(cell) else None for cell in column.cells]
    dates = pd.to_datetime(written, format="ISO8601", utc=True, errors="coerce")
    unread = dates.isna() & ~column.blank
    if unread.any():
        raise ValueError(f"{column.first(unread)}, among dates; write it as 2024-12-31, or empty that cell")
    return dates.tz_localize(None).to_numpy()


def chance_of_summary(cell: str, decimal: str | None, above: np.ndarray) -> float | None:
    """Roughly the chance that a number equals the sum or mean of those above it, or None if it does not."""
    written = Decimal(plain_number(cell, decimal or "point") or "nan")
    value = float(written)
    last_digit = float(Decimal(1).scaleb(min(int(written.as_tuple().exponent), 100)))
    rounding = max(last_digit / 2, 1e-9 * abs(value))
    if min(abs(value - above.sum()), abs(value - above.mean())) > rounding:
        return None
    spread = max(above.std(), abs(value - above.mean()))
    return rounding / spread if spread > rounding else 1.0


def is_summary(
    row: int,
    end: int,
    columns: dict[str, Column],
    values: dict[str, np.ndarray],
    decimals: dict[str, str | None],
) -> bool:
    """Whether this row has a label such as "Total", or holds the sums or means of the rows before `end`."""
    chances = []
    for name, column in columns.items():
        cell = column.cells[row]
        if SUMMARY_LABEL.fullmatch(cell) and cell not in column.cells[:end]:
            return True
        if name in values and 0 < abs(values[name][row]) <= LARGEST:
            above = values[name][:end]
            above = above[np.abs(above) <= LARGEST]
            if len(above) > 1:
                chances.append(chance_of_summary(cell, decimals[name], above))
    matched = [chance for chance in chances if chance is not None]
    return len(matched) > len(chances) / 2 and math.prod(matched) < 0.01


def end_of_data(
    columns: dict[str, Column], values: dict[str, np.ndarray], decimals: dict[str, str | None]
) -> int:
    """The number of rows that come before any closing rows of totals or averages."""
    length = len(next(iter(columns.values())).cells)
    for end in range(max(length - MOST_SUMMARY_ROWS, 1), length):
        if all(is_summary(row, end, columns, values, decimals) for row in range(end, length)):
            return end
    return length

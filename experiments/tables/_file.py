"""A user's CSV file as a grid of text under its column names. docs/tables.md gives the rules."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path

import pandas as pd

from refvarnorm.files import as_text, read_bytes

SEPARATORS = ";\t|, "  # in order of preference, since a comma may be a decimal one
TOTAL = re.compile(r"(grand )?(totals?|sum|summe):?", re.IGNORECASE)
SAMPLE = 200  # rows that decide the layout

Say = Callable[[str], None]


def listed(names: Iterable[object], most: int = 40) -> str:
    shown = [repr(name) for name in names]
    return ", ".join(shown[:most]) + f" and {len(shown) - most:,} more" * (len(shown) > most)


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def named(wanted: str, names: list[str], flag: str) -> str:
    """The column of this name, or else the only one that differs from it just in case or spacing."""
    found = [wanted] if wanted in names else [name for name in names if folded(name) == folded(wanted)]
    if len(found) != 1:
        problem = f"{flag} {wanted!r} names no column" if wanted else f"{flag} is needed"
        if all(re.fullmatch(r"[-+\d.,]+", name) for name in names[1:]):
            problem += ", and the file seems to have no header row"
        raise ValueError(f"{problem}; the columns are {listed(names, 200)}")
    return found[0]


def decoded(path: Path) -> str:
    content = read_bytes(path)
    text = as_text(content)
    if "\0" in text or content.startswith((b"PK\3\4", b"PAR1", b"\x80")):
        raise ValueError("it holds binary data; save the table as CSV")
    return unicodedata.normalize("NFC", text).replace("\ufeff", "").rstrip("\x1a\r\n")


def layout(text: str) -> tuple[str, int]:
    """The separator that gives the most rows one width, and the largest width among the first rows."""
    found: list[tuple[int, str, int]] = []
    for separator in SEPARATORS:
        rows = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        widths = Counter(len(row) for row in islice(rows, SAMPLE) if any(row))
        alike = max((count for width, count in widths.items() if width > 1), default=0)
        if alike > widths.total() / 2 and not (separator == " " and found):
            found.append((alike, separator, max(widths)))
    if not found:
        raise ValueError(
            "it is not a table; expected rows of one length, split by commas, semicolons or tabs"
        )
    return max(found, key=lambda one: one[0])[1:]


def grid(text: str) -> pd.DataFrame:
    """Stripped cells, by the row numbers that a spreadsheet shows. Those past a row's end are NaN."""
    separator, width = layout(text)
    cells = pd.read_csv(
        io.StringIO(text, newline=None), sep=separator, header=None, names=range(width), dtype=object,
        keep_default_na=False, skip_blank_lines=False, skipinitialspace=True, engine="python",
    ).map(str.strip, na_action="ignore")  # fmt: skip
    cells.index += 1
    filled = cells.notna() & cells.ne("")
    return cells.loc[filled.any(axis=1), filled.any(axis=0)]


def header_row(cells: pd.DataFrame, target: str) -> int:
    """The first row that names the target and most columns or, failing that, all but one of the columns."""
    top = cells.head(SAMPLE).fillna("")
    filled = top.ne("").sum(axis=1)
    usual, naming = filled.median(), top.map(folded).eq(folded(target) or None).any(axis=1)
    full = (filled >= max(2, usual - 1)) & ~top.iloc[:, 0].str.startswith(("# ", "//"))
    return next(fits.idxmax() for fits in (naming & (filled > usual / 2), full, filled > 0) if fits.any())


def read(path: Path, target: str, say: Say) -> pd.DataFrame:
    try:
        cells = grid(decoded(path))
    except (csv.Error, pd.errors.ParserError) as error:
        raise ValueError(f"a row has too many cells, or a quote is not closed ({error})") from None
    first = header_row(cells, target)
    if first > cells.index[0]:
        say(f"Left out: what stands above the header, which is row {first}.")
    header, cells = cells.loc[first], cells.loc[first + 1 :]
    if (again := cells.fillna("").eq(header.fillna("")).all(axis=1)).any():
        say(f"Left out: the header's repeats, first in row {again.idxmax()}.")
        cells = cells[~again]
    if cells.empty:
        raise ValueError("it has no rows under its header")
    used = header.fillna("").ne("") | cells.fillna("").ne("").any()
    header, cells = header[used], cells.loc[:, used]
    lengths = cells.notna().sum(axis=1)
    if header.isna().sum() == 1 and (lengths == len(header)).all() and cells.iloc[:, 0].is_unique:
        header = header.shift(fill_value="")  # R gives its row names no heading
    if (odd := lengths != (width := header.notna().sum())).any():
        row = odd.idxmax()
        raise ValueError(
            f"row {row}, which starts {cells.loc[row].iloc[0][:40]!r}, has the wrong number of cells: "
            f"{lengths[row]}, where the header has {width}; mend or delete it"
        )
    names = [" ".join(name.split()) or f"Unnamed: {i}" for i, name in enumerate(header)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"more than one column is named {listed(twice)}; rename them")
    if any(TOTAL.fullmatch(cell) for cell in cells.iloc[-1][cells.eq(cells.iloc[-1]).sum() == 1]):
        raise ValueError(f"its last row, {cells.index[-1]}, seems to hold totals; delete it")
    return cells.set_axis(names, axis=1)

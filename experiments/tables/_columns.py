"""From a grid of text to numbers. Whatever is left out, filled or encoded is said, and doubt is an error."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from refvarnorm.files import existing_file

from . import _file
from ._data import Table
from ._file import Say, folded, listed, named

MIN_ROWS, MAX_CATEGORIES = 20, 50
# Among numbers these mean "missing". Among words, "None" or "NA" may be a category like any other.
BLANKS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "missing", "?", "-", "--", "–", "—", "."}
DATE = re.compile(
    r"\d{4}([-/.])\d\d?\1\d\d?\b|\d\d?([-/.])(\d\d?|[^\W\d]{3,})\2\d\d(\d\d)?\b(?![.,]\d)|\d\d?:\d\d"
)
IDENTIFIER = re.compile(r"Unnamed: 0(\.\d)?|(?i:(.*[ _.-])?id|index|idx|row|no\.?|#)|.*[a-z]I[Dd]")
UNIT = re.compile(r"\s*[$€£¥%]\s*")
GAPS = " \xa0\u202f\u2009'’"  # between thousands, under either decimal mark
MARKS = {"point": (".", ","), "comma": (",", ".")}
NUMBER = {
    name: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}([{group}{GAPS}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?",
        re.ASCII,
    )
    for name, (mark, group) in MARKS.items()
}
PLAIN = {name: str.maketrans(mark, ".", group + GAPS) for name, (mark, group) in MARKS.items()}


@dataclass(frozen=True)
class Options:
    """The flags of the same names."""

    target: str
    task: str = ""
    ignore: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    missing: str = ""
    decimal: str = ""


def parsed(cells: Iterable[str], decimal: str) -> dict[str, float]:
    """Those of the cells that are numbers under this decimal mark."""
    bare = {cell: UNIT.sub("", cell, 1).replace("−", "-") for cell in cells}
    return {
        cell: float(text.translate(PLAIN[decimal]))
        for cell, text in bare.items()
        if NUMBER[decimal].fullmatch(text)
    }


def where(column: pd.Series, cells: Iterable[str]) -> str:
    row = column.isin(list(cells)).idxmax()
    return f"column {column.name!r} has {column[row][:40]!r} in row {row}"


def readings(column: pd.Series, decimals: Iterable[str]) -> dict[str, dict[str, float]]:
    """The column's numbers under each decimal mark that fits them all. There are none if it is text."""
    cells = {cell for cell in column.unique() if cell.casefold() not in BLANKS}
    found = {decimal: parsed(cells, decimal) for decimal in decimals}
    best = max(found.values(), key=len)
    if strays := cells - best.keys():
        if len(best) > len(strays) or column.isin(list(best)).sum() > column.isin(list(strays)).sum():
            raise ValueError(
                f"{where(column, strays)}, among numbers; mend or empty that cell, or give the column to "
                "--text or --ignore"
            )
        return {}
    units = {cell: "".join(UNIT.findall(cell)).strip() for cell in column.unique() if cell in cells}
    if others := [cell for cell in units if units[cell] != next(iter(units.values()))]:
        raise ValueError(f"{where(column, others)}, unlike {next(iter(units))!r}; give them all one unit")
    if huge := [cell for cell, value in best.items() if abs(value) > 1e100]:
        raise ValueError(f"{where(column, huge)}, which is too large; mend or empty that cell")
    return {decimal: values for decimal, values in found.items() if len(values) == len(cells)}


def with_numbers(cells: pd.DataFrame, text: list[str], decimal: str) -> pd.DataFrame:
    """Numbers become floats, and missing cells NaN. The other columns settle a 1,234 that is in doubt."""
    found = {
        name: readings(cells[name], [decimal] if decimal else MARKS) for name in cells if name not in text
    }
    evident = {mark for marks in found.values() if len(marks) == 1 for mark in marks}
    columns = {}
    for name, column in cells.items():
        if not (marks := found.get(name)):
            columns[name] = column.where(column != "")
            continue
        values = marks[min(evident)] if len(marks) > 1 and len(evident) == 1 else next(iter(marks.values()))
        doubtful = [cell for cell in values if any(other[cell] != values[cell] for other in marks.values())]
        if doubtful and len(evident) != 1:
            raise ValueError(
                f"{where(column, doubtful)}, which may be thousands or a fraction; say which mark is the "
                "decimal one, with --decimal point or --decimal comma"
            )
        columns[name] = column.map(values).astype(float)
    return pd.DataFrame(columns)


def complete(frame: pd.DataFrame, target: str, missing: str, say: Say) -> pd.DataFrame:
    """Without the rows that --missing drops. Cells that it fills stay NaN for now."""
    gaps = frame.isna()
    if empty := list(frame.columns[gaps.all()]):
        raise ValueError(f"every cell of {listed(empty)} is missing; give --ignore, or another --target")
    if gaps.any(axis=None) and not missing:
        counts = [
            f"{n:,} in {name!r} (first in row {gaps[name].idxmax()})" for name, n in gaps.sum().items() if n
        ]
        raise ValueError(
            f"cells are missing: {', '.join(counts[:8])}{', ...' * (len(counts) > 8)}. Give --missing drop "
            "to leave those rows out, --missing fill to fill the inputs, or --ignore to leave columns out"
        )
    dropped = gaps[target] if missing == "fill" else gaps.any(axis=1)
    if dropped.any():
        lacking = "the target" if missing == "fill" else "a cell"
        say(f"Left out: {dropped.sum():,} of {len(frame):,} rows, which lack {lacking}.")
    if (rows := len(frame) - dropped.sum()) < MIN_ROWS:
        raise ValueError(
            f"it has {rows} usable rows; expected at least {MIN_ROWS}, to tune on some and test on others"
        )
    return frame[~dropped]


def categories(column: pd.Series, asked: bool, cure: str) -> list[str]:
    """Unless they were `asked` for, dates and text that seldom repeats are refused."""
    levels = sorted(column.dropna().unique())
    if not asked and all(DATE.match(level) for level in levels):
        raise ValueError(f"{where(column, levels)}, a date or a time; turn it into a number, or {cure}")
    if not asked and len(levels) > min(MAX_CATEGORIES, len(column) / 2):
        raise ValueError(
            f"column {column.name!r} is text with {len(levels):,} values, such as {levels[0][:40]!r}, "
            f"which is too many for categories; turn it into numbers, or {cure}"
        )
    return levels


def remarks(levels: list[str]) -> str:
    alike = [level for level in levels if sum(folded(level) == folded(other) for other in levels[:500]) > 1]
    blank = [level for level in levels if level.casefold() in BLANKS]
    return f"; {listed(alike, 4)} are kept apart" * bool(
        alike
    ) + f"; {listed(blank)} is not taken as missing" * bool(blank)


def span(column: pd.Series) -> str:
    return f"from {column.min():.10g} to {column.max():.10g}"


def inputs(column: pd.Series, asked: bool, say: Say) -> dict[str, pd.Series]:
    name, gaps = str(column.name), column.isna()
    if column.dtype == float:
        encoded, reading = (
            {name: column.fillna(column.median())},
            f"numbers {span(column)}",
        )
        if (column.diff().iloc[1:] == 1).all():
            reading += "; it counts the rows, so consider --ignore"
        filling = f"; {gaps.sum():,} filled with the median, {column.median():.10g}, and marked"
    else:
        levels = categories(column, asked, "give it to --ignore or --text")
        coded = levels[1:] if len(levels) == 2 else levels  # of two, one says it all
        encoded = {f"{name}={level}": column == level for level in coded}
        reading = f"text, one-hot encoded: {listed(levels, 8)}{remarks(levels)}"
        filling = f"; {gaps.sum():,} missing, as a category of their own"
    say(f"  {name}: {reading}{filling * bool(gaps.any())}")
    return encoded | ({f"{name} is missing": gaps} if gaps.any() else {})


def targets(column: pd.Series, task: str, say: Say) -> tuple[np.ndarray, tuple[str, ...]]:
    name, distinct, numeric = column.name, column.nunique(), column.dtype == float
    if distinct == 1:
        raise ValueError(f"the target {name!r} has one value in every row, so there is nothing to predict")
    if task == "regression" and not numeric:
        raise ValueError(f"--task regression needs numbers, but {where(column, column)}")
    if numeric and (task == "regression" or (not task and distinct > 2)):
        hint = f" It has {distinct} values; if they are classes, give --task classification."
        say(f"Regression on {name!r}, {span(column)}.{hint * (distinct <= 20)}")
        return column.to_numpy(), ()
    if distinct > len(column) / 2 and task:
        raise ValueError(
            f"the target {name!r} has {distinct:,} values in {len(column):,} rows: too many classes"
        )
    if not numeric:
        categories(column, bool(task), "give --task classification")
    levels, y, counts = np.unique(column.to_numpy(), return_inverse=True, return_counts=True)
    classes = [f"{level:.15g}" if numeric else level for level in levels]
    sizes = ", ".join(f"{label!r} ({count:,})" for label, count in zip(classes, counts, strict=True))
    say(f"Classification on {name!r}. The classes, in the order of the outputs: {sizes}{remarks(classes)}.")
    if rare := [label for label, count in zip(classes, counts, strict=True) if count < 10]:
        say(f"With under 10 rows, these are seldom or never tested: {listed(rare)}.")
    return y, tuple(classes)


def identifies(column: pd.Series) -> bool:
    """It is named like an identifier, never repeats, and holds no fractions."""
    if not (IDENTIFIER.fullmatch(str(column.name)) and column.is_unique):
        return False
    return not column.str.fullmatch(r"-?\d*[.,]\d*[1-9]\d*").any()


def table(cells: pd.DataFrame, options: Options, say: Say) -> Table:
    names = list(cells)
    target = named(options.target, names, "--target")
    ignored = [named(name, names, "--ignore") for name in options.ignore]
    text = [named(name, names, "--text") for name in options.text]
    if target in ignored:
        raise ValueError(f"--ignore names the target, {target!r}")
    for name in names:
        if name not in (target, *ignored, *text) and identifies(cells[name]):
            say(f"Left out: column {name!r}, which identifies the rows. To keep it, rename it.")
            ignored.append(name)
    frame = with_numbers(cells.drop(columns=ignored), text, options.decimal)
    frame = complete(frame, target, options.missing, say)
    y, classes = targets(frame.pop(target), options.task, say)
    say(f"{len(frame):,} rows, and these inputs:")
    encoded = [(name, *one) for name in frame for one in inputs(frame[name], name in text, say).items()]
    if not any(values.nunique() > 1 for _, _, values in encoded):
        raise ValueError(
            f"no column but the target {target!r} varies, so there is nothing to predict it from"
        )
    sources, columns, values = zip(*encoded, strict=True)
    if twice := sorted({name for name in columns if columns.count(name) > 1}):
        raise ValueError(f"encoding gives a second column named {listed(twice)}; rename the first")
    return Table(np.column_stack(values).astype(float), y, columns, sources, target, classes)


def load(path: str | Path, options: Options) -> tuple[Table, str]:
    """The table, and an account of what was read."""
    path = existing_file(path)
    lines = [f"Read {path}."]
    try:
        return table(_file.read(path, options.target, lines.append), options, lines.append), "\n".join(lines)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None

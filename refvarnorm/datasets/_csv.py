"""CSV files with an image and its label in each row. Where the layout is in doubt, this says so."""

import codecs
import math
import re
from collections import Counter

import numpy as np

LABEL_NAMES = {"label", "labels", "class", "target", "y", "digit", "category"}
INDEX_NAMES = {"", "id", "index", "unnamed: 0"}
ADVICE = "add a header row that names the label column 'label'"

Line = tuple[int, str]  # its number in the file, and its text


def parse(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    """The pixels, unscaled, and the labels."""
    lines = comma_separated(decode(content))
    header, rows = split_header(lines)
    table = numbers(rows, usual_width(rows))
    if header is not None and len(header) == table.shape[1] - 1 and counts_up(table[:, 0]):
        header = ["", *header]  # R names no column of row names
    if header is not None and len(header) != table.shape[1]:
        raise ValueError(f"the header has {len(header)} columns and the rows have {table.shape[1]}")
    if header is not None:
        kept = [i for i, name in enumerate(header) if name not in INDEX_NAMES]
        if len(kept) < len(header):
            header, table = [header[i] for i in kept], table[:, kept]
    numbered = is_square(table.shape[1] - 2) and len(table) > 2 and counts_up(table[:, 0])
    if numbered and not (header and header[0] in LABEL_NAMES):
        header, table = header and header[1:], table[:, 1:]
    if table.shape[1] < 2:
        raise ValueError("it has one column; expected a label and pixels in each row")
    column = named_label(header) if header else None
    if column is None:
        column = evident_label(table)
    pixels = np.delete(np.arange(table.shape[1]), column).tolist()
    if header:  # pixel10 belongs after pixel9, wherever a tool has put it
        pixels.sort(key=lambda i: [int(digits) for digits in re.findall(r"[0-9]{1,9}", header[i])])
    return table[:, pixels], table[:, column]


def decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    if b"\0" in content[:4096] or content.startswith(b"\x80"):
        raise ValueError("it is a binary file; expected CSV text, an .npz archive or a folder of IDX files")
    return content.decode("utf-8", "replace")


def comma_separated(text: str) -> list[Line]:
    """The lines that hold anything, rewritten with commas between cells and points in numbers."""
    for noise in ('"', "\ufeff", "\x1a"):
        text = text.replace(noise, "")
    lines = [(n, line) for n, line in enumerate(text.splitlines(), 1) if line.strip(",;| \t\xa0")]
    sample = next((line for _, line in reversed(lines) if not line.lstrip().startswith("#")), "")
    delimiter = next((mark for mark in ";\t|," if mark in sample.strip().rstrip(";|")), None)
    if delimiter is None:
        lines = [(n, ",".join(line.split())) for n, line in lines]
    elif delimiter != ",":
        lines = [(n, line.replace(",", ".").replace(delimiter, ",")) for n, line in lines]
    return [(n, line.rstrip(", \t\xa0")) for n, line in lines]


def cells(line: str) -> list[str]:
    return [cell.strip().lower() for cell in line.lstrip("# ").split(",")]


def usual_width(lines: list[Line]) -> int:
    widths = Counter(line.count(",") + 1 for _, line in lines[:1000] if line[0] != "#")
    return max(widths, key=lambda width: width * widths[width], default=0)


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", cell, re.ASCII))


def counts_up(values: np.ndarray) -> bool:
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def is_square(n: int) -> bool:
    return n > 1 and math.isqrt(n) ** 2 == n


def split_header(lines: list[Line]) -> tuple[list[str] | None, list[Line]]:
    """The column names, if any, and the rows of data. Titles and comments are left out."""
    width = usual_width(lines)
    # A full-width line that starts with # is a header, or a row that starts with a spreadsheet's #N/A.
    lines = [(n, line) for n, line in lines if line[0] != "#" or line.count(",") >= width / 2]
    header = None
    for start, (_, line) in enumerate(lines):
        row = cells(line)
        values = np.array([float(cell) for cell in row if is_number(cell)])
        words = sum(bool(cell) for cell in row) - len(values)
        numbered = len(values) > 3 and counts_up(values)  # as pandas names columns by default
        if words and len(row) <= width / 2:
            continue  # a title
        if words <= len(values) and not numbered:
            preamble = {text for _, text in lines[:start]}  # joined files repeat it
            return header, [(n, text) for n, text in lines[start:] if text not in preamble]
        if header is not None and len(header) == len(row) and len(values):
            return header, lines[start:]
        header = row
    raise ValueError("it holds no rows of numbers")


def numbers(rows: list[Line], width: int) -> np.ndarray:
    try:
        table = np.loadtxt([line for _, line in rows], np.float32, delimiter=",", comments=None, ndmin=2)
        if np.isfinite(table).all():
            return table
    except ValueError:
        pass
    for n, line in rows:
        row = [cell.strip() for cell in line.split(",")]
        if len(row) != width:
            raise ValueError(f"line {n} has {len(row)} columns; expected {width}, as in the other rows")
        for i, cell in enumerate(row, 1):
            if not is_number(cell.lower()) or abs(float(cell)) > 1e38:
                raise ValueError(f"line {n}, column {i} is {cell[:40]!r}; expected a number")
    raise ValueError("its rows are not all numbers")


def named_label(header: list[str]) -> int | None:
    """The column with a label's name, or else the only one not named like the pixels."""
    named = [i for i, name in enumerate(header) if name in LABEL_NAMES]
    forms = [re.sub(r"\d+", "0", name) for name in header]
    usual, count = Counter(forms).most_common(1)[0]
    odd = [i for i, form in enumerate(forms) if form != usual] if count > len(header) / 2 else named
    if len(named) > 1 or len(odd) > 1 or (named and odd and named != odd):
        names = ", ".join(repr(header[i]) for i in sorted({*named, *odd})[:5])
        raise ValueError(f"the label is ambiguous: {names} are not pixels; keep one, and name it 'label'")
    return next(iter(named or odd), None)


def evident_label(table: np.ndarray) -> int:
    """The first or the last column, if just one of them looks like classes and unlike its neighbour.

    Small values prove nothing, because a corner pixel is dark. But a corner is nearly constant.
    """

    def like_classes(column: np.ndarray) -> bool:
        values, counts = np.unique(column, return_counts=True)
        return not (values % 1).any() and values[-1] < 128 and counts.max() < 0.9 * len(column)

    if is_square(table.shape[1]):
        side = math.isqrt(table.shape[1])
        raise ValueError(
            f"it has no label column: its {table.shape[1]} columns are a {side}×{side} image. "
            f"If one of them is the label, {ADVICE}"
        )
    first, last = like_classes(table[:, 0]), like_classes(table[:, -1])
    if not first and not last:
        raise ValueError(f"it seems to have no label column, first or last; if it has one, {ADVICE}")
    column, neighbour, other = (0, 1, -1) if first else (-1, -2, 0)
    if first == last or (like_classes(table[:, neighbour]) and np.ptp(table[:, other]) > 0):
        raise ValueError(f"the label is ambiguous: it could be the first column or the last; {ADVICE}")
    return column

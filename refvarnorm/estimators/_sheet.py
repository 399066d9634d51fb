"""A CSV file as columns of text: its encoding, its separator, its header and its rows.

Rows are numbered as a spreadsheet shows them. They are read as they are asked for, so a file of any length
can be taken in chunks. docs/csv.md gives the rules.
"""

import codecs
import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from statistics import median
from typing import IO

import numpy as np

from ._cells import Column, listed

FORMAT_VERSION = 1  # of the description of a file that a model stores as csv_format_
SEPARATORS = ";\t|, "  # in order of preference, since a comma may be a decimal mark
SAMPLE = 200  # the first lines, which decide the separator and the header
UNNAMED = "Unnamed: "  # followed by its position, this is pandas's name for a column that has none
BINARY_STARTS = (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x80")  # .xlsx, .xls, Parquet and pickle

Row = tuple[int, list[str]]  # its number and its cells
Say = Callable[[str], None]


def folded(name: str) -> str:
    """The name without its differences of case and spacing."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def tidy(cell: str) -> str:
    """The cell without differences that cannot be seen: outer spaces, no-break spaces, split accents."""
    return unicodedata.normalize("NFC", cell.strip().replace("\xa0", " "))


def decodes(file: IO[bytes], encoding: str) -> bool:
    """Whether the whole file is text in this encoding."""
    decoder = codecs.getincrementaldecoder(encoding)()
    file.seek(0)
    try:
        while block := file.read(2**20):
            if "\0" in decoder.decode(block):
                return False
        decoder.decode(b"", final=True)
    except UnicodeError:
        return False
    return True


def choose_encoding(file: IO[bytes], given: str, say: Say, fallback: str = "") -> str:
    """The given encoding, or that of a byte-order mark, or else UTF-8. The fallback is the last resort."""
    start = file.read(4)
    if given:
        try:
            "".encode(given)
        except (LookupError, UnicodeError):
            raise ValueError(f"--encoding {given!r} is not known; expected a name such as cp1250") from None
        candidates = [given]
    elif start.startswith(BINARY_STARTS):
        candidates = []
    elif start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        candidates = ["utf-32"]
    elif start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        candidates = ["utf-16"]
    else:
        candidates = ["utf-8", fallback or "cp1252"]
    for encoding in candidates:
        if decodes(file, encoding):
            if encoding == "cp1252" and not (given or fallback):
                say("The file is not UTF-8, so it is read as cp1252. If letters look wrong, give --encoding.")
            return encoding
    if not candidates:
        raise ValueError("it holds binary data; save the table as CSV")
    raise ValueError(
        f"it is not text in {' or '.join(candidates)}; name its encoding with --encoding, "
        "or save the table as CSV in UTF-8"
    )


def lines_of(file: IO[bytes], encoding: str) -> Iterator[str]:
    """The file's lines, without byte-order marks and without the end-of-file character of DOS."""
    file.seek(0)
    for line in io.TextIOWrapper(file, encoding):
        yield line.replace("\ufeff", "").rstrip("\x1a")


def is_empty(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def split_sample(lines: list[str], separator: str) -> list[list[str]]:
    """The rows that this separator would make. A wrong one can make a cell too long to read."""
    rows = []
    with suppress(csv.Error):
        for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            if not is_empty(cells):
                rows.append(cells)
    return rows


def regularity(rows: list[list[str]], separator: str) -> tuple[bool, bool, int]:
    """A rank that is highest for the separator that gives the most rows one length.

    Any text has spaces, so a space wins only if it fits most of the rows, and no other separator does.
    """
    lengths = Counter(len(cells) for cells in rows if len(cells) > 1)
    alike = max(lengths.values(), default=0)
    fits = alike > len(rows) / 2
    if separator == " ":
        return False, fits, 0
    return fits, fits, alike


def count_names(cells: list[str], wanted: set[str]) -> int:
    return len(wanted.intersection(map(folded, cells)))


def choose_separator(lines: list[str], wanted: set[str], expected: str) -> str:
    """The separator that shows the known columns, if one is `expected`, or else the most regular one."""
    samples = {separator: split_sample(lines, separator) for separator in SEPARATORS}
    if expected:
        named = {}
        for separator in [expected, *SEPARATORS]:
            named[separator] = max((count_names(cells, wanted) for cells in samples[separator]), default=0)
        if any(named.values()):
            return max(named, key=named.__getitem__)
    ranks = {separator: regularity(rows, separator) for separator, rows in samples.items()}
    best = max(ranks, key=ranks.__getitem__)
    if not any(ranks[best]):
        raise ValueError(
            "it is not a table; expected rows of one length, split by commas, semicolons or tabs"
        )
    return best


def numbered_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Every row but the blank lines."""
    number = 0
    try:
        for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            number += 1
            if cells:
                yield number, cells
    except csv.Error as error:
        raise ValueError(
            f"row {number + 1} has a quote that is not closed at the end of its cell, or a cell of over "
            f"{csv.field_size_limit():,} characters ({error}); mend or delete it"
        ) from None


def find_header(sample: list[Row], wanted: set[str]) -> Row:
    """The first full row that has the most wanted names or, failing that, the first that is nearly full."""
    filled = {number: sum(bool(cell.strip()) for cell in cells) for number, cells in sample}
    rows = [(number, cells) for number, cells in sample if filled[number]]
    if not rows:
        raise ValueError("it is not a table: all its cells are empty")
    usual = median(filled[number] for number, _ in rows)
    full = [(number, cells) for number, cells in rows if filled[number] > usual / 2]
    best = max(full, key=lambda row: count_names(row[1], wanted))
    if count_names(best[1], wanted):
        return best
    for number, cells in rows:
        is_comment = cells[0].startswith(("# ", "//"))
        if filled[number] >= max(2, usual - 1) and not is_comment:
            return number, cells
    return rows[0]


def has_row_names(header: list[str], body: list[list[str]]) -> bool:
    """Whether each row starts with a name of its own that has no heading, as R's write.table leaves it."""
    if not all(len(cells) == len(header) + 1 for cells in body):
        return False
    first_cells = {cells[0] for cells in body}
    last_cells = [cells[-1] for cells in body]
    return len(first_cells) == len(body) and not is_empty(last_cells)


class Sheet:
    """The header of a CSV file, and the rows under it, which can be read once.

    The `wanted` names help to find the header. For a new file of a known table, `separator` is the one that
    the table had before, and `row_names` says whether it had R's row names.
    """

    def __init__(
        self,
        file: IO[bytes],
        encoding: str,
        wanted: Iterable[str],
        say: Say,
        separator: str = "",
        row_names: bool = True,
    ) -> None:
        self.say = say
        known = {folded(name) for name in wanted if name}
        lines = lines_of(file, encoding)
        first_lines = list(islice(lines, SAMPLE))
        self.separator = choose_separator(first_lines, known, separator)

        rows = numbered_rows(chain(first_lines, lines), self.separator)
        sample = list(islice(rows, SAMPLE))
        self.header_number, self.header = find_header(sample, known)
        if any(number < self.header_number and not is_empty(cells) for number, cells in sample):
            say(f"Left out: what stands above the header, which is row {self.header_number}.")
        sample = [(number, cells) for number, cells in sample if number > self.header_number]
        self.rest = chain(sample, rows)
        self.body = [cells for _, cells in sample if not is_empty(cells)]

        self.row_names = row_names and has_row_names(self.header, self.body)
        headings = ["", *self.header] if self.row_names else self.header
        headings = [" ".join(tidy(cell).split()) for cell in headings]
        self.names = [heading or f"{UNNAMED}{i}" for i, heading in enumerate(headings)]

        # Separators may trail after the last named column, but a lone long row may hide a stray separator.
        shortest = max(i for i, heading in enumerate(headings) if heading) + 1
        counts = Counter(len(cells) for cells in self.body)
        common = [length for length, count in counts.items() if count > 1 or len(counts) == 1]
        self.lengths = {length for length in [*common, len(headings)] if length >= shortest}

    def is_header(self, cells: list[str]) -> bool:
        if cells[0].strip() != self.header[0].strip():  # this settles most rows quickly
            return False
        return list(map(folded, cells)) == list(map(folded, self.header))

    def looks_like_data(self, name: str) -> bool:
        """Whether this heading is a number, or comes again in its column."""
        i = self.names.index(name)
        below = [cells[i] for cells in self.body if len(cells) > i and not self.is_header(cells)]
        return bool(re.fullmatch(r"[-+\d.,eE ]*\d", name)) or name in map(tidy, below)

    def lacks_header(self) -> bool:
        """Whether most headings look like data. Whole numbers in order, such as years, are headings."""
        numbers = [int(name) for name in self.names if re.fullmatch(r"\d{1,9}", name)]
        in_order = sorted(set(numbers)) in (numbers, numbers[::-1])
        if in_order and len(numbers) > max(2, len(self.names) / 2):
            return False
        first = self.names[:SAMPLE]
        return sum(self.looks_like_data(name) for name in first) >= len(first) / 2

    def matches(self, wanted: str) -> list[str]:
        """The columns of this name, or else those that differ from it only in case or spacing."""
        if wanted in self.names:
            return [wanted] * self.names.count(wanted)
        return [name for name in self.names if folded(name) == folded(wanted)]

    def describe_header(self) -> str:
        """The end of a message about a column that was not found."""
        if self.lacks_header():
            start = listed(self.names, 5)
            return f"it seems to have no header row, as row {self.header_number} has {start}; add one"
        return f"the columns are {listed(self.names, 200)}"

    def rows(self) -> Iterator[Row]:
        """The rows under the header, each with a cell for every column. Some may have only empty cells."""
        width = len(self.names)
        repeats = 0
        for number, cells in self.rest:
            if self.is_header(cells):
                if not repeats:
                    self.say(f"Left out: the header's repeats, first in row {number}.")
                repeats += 1
            elif len(cells) in self.lengths and is_empty(cells[width:]):
                yield number, cells[:width] + [""] * (width - len(cells))
            elif not is_empty(cells):
                raise ValueError(
                    f"row {number}, which starts {cells[0].strip()[:40]!r}, has the wrong number of cells: "
                    f"{len(cells)}, where the header has {width}; mend or delete it"
                )

    def columns(self, rows: Sequence[Row], names: Iterable[str]) -> dict[str, Column]:
        """These columns of these rows, with tidy cells."""
        numbers = np.array([number for number, _ in rows])
        grid = np.array([cells for _, cells in rows], dtype=object)
        positions = {name: i for i, name in enumerate(self.names)}
        columns = {}
        for name in names:
            cells = [tidy(cell) for cell in grid[:, positions[name]]]
            columns[name] = Column(name, np.array(cells, dtype=object), numbers)
        return columns

"""Tables and named numbers: what an analysis yields. Every cell is plain text."""

import textwrap
from dataclasses import dataclass, field

NAMES = {
    "relu": "ReLU",
    "gelu": "GELU",
    "silu": "SiLU",
    "steep_relu": "1.1289·ReLU",
    "gentle_gelu": "GELU/1.1289",
}


def named(activation: str) -> str:
    """The activation's name in print."""
    return NAMES.get(activation, activation)


@dataclass
class Table:
    name: str  # ends the name of its file
    title: str
    header: list[str]
    rows: list[list[str]]
    left: int = 1  # how many columns are labels, set flush left
    notes: list[str] = field(default_factory=list)
    together: int = 1  # on a narrow page, the other columns are split in groups of so many

    def text(self) -> str:
        """The table as it is shown in a terminal."""
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        rule = ["-" * width for width in widths]
        lines = [self.title]
        for row in [self.header, rule, *self.rows]:
            cells = []
            for i, (cell, width) in enumerate(zip(row, widths, strict=True)):
                cells.append(cell.ljust(width) if i < self.left else cell.rjust(width))
            lines.append("  ".join(cells).rstrip())
        lines += [textwrap.fill(note, 110) for note in self.notes]
        return "\n".join(lines)


@dataclass
class Report:
    """What an analysis yields: its tables, and each number that a text may want to quote."""

    title: str
    tables: list[Table] = field(default_factory=list)
    values: dict[str, str] = field(default_factory=dict)

    def quote(self, key: str, text: str) -> str:
        """Make `text` the value of the LaTeX macro with this key, and return it."""
        self.values[key] = text
        return text

"""A table in memory, the public ones, and the irrelevant columns that are added to a table."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

PUBLIC = ("concrete", "energy", "yacht", "wine", "power")
FOLDER = Path(__file__).parent.parent / "data"


@dataclass(frozen=True)
class Table:
    x: np.ndarray
    y: np.ndarray  # numbers, or indices into `classes`
    columns: tuple[str, ...]
    sources: tuple[str, ...]  # the file's column that each of those encodes
    target: str
    classes: tuple[str, ...] = ()

    @property
    def digest(self) -> str:
        content = repr((self.x.shape, len(self.classes))).encode() + self.x.tobytes() + self.y.tobytes()
        return hashlib.sha256(content).hexdigest()[:24]


def public(name: str) -> Table:
    """One of the bundled tables, whose last column is the target."""
    header, *lines = (FOLDER / f"{name}.csv").read_text().splitlines()
    *columns, target = header.split(",")
    values = np.loadtxt(lines, delimiter=",")
    return Table(values[:, :-1], values[:, -1], tuple(columns), tuple(columns), target)


def standardised(z: np.ndarray, rows: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
    """z with mean 0 and variance 1 on these rows, and its spread, which is taken as 1 if there is none."""
    varies = np.ptp(z[rows], axis=0) > 0
    spread = np.where(varies, z[rows].std(axis=0), 1)
    return (z - z[rows].mean(axis=0)) / spread, spread


def irrelevant_columns(x: np.ndarray, kind: str, count: int, seed: int) -> np.ndarray:
    """Columns that add nothing to what those of x say of the target."""
    rng = np.random.default_rng([seed, 2])
    copies = x[:, np.arange(count) % x.shape[1]]
    if kind == "shuffled":
        return rng.permuted(copies, axis=0)
    noise = rng.normal(size=copies.shape)
    if kind == "correlated":
        return standardised(copies)[0] + noise
    return noise


def widened(table: Table, kind: str, count: int, seed: int) -> Table:
    """The table with `count` irrelevant columns after its own."""
    if not count:
        return table
    return replace(table, x=np.hstack([table.x, irrelevant_columns(table.x, kind, count, seed)]))

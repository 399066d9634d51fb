"""A table in memory, its splits, and the irrelevant columns that are added to it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from .._splits import stratified_order

PUBLIC = ("concrete", "energy", "yacht", "wine", "power")
TRAIN, INNER = 0.9, 0.8  # the share of the rows that train, and the share of those that do while tuning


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
    header, *lines = (Path(__file__).parent.parent / "data" / f"{name}.csv").read_text().splitlines()
    values, (*columns, target) = np.loadtxt(lines, delimiter=","), header.split(",")
    return Table(values[:, :-1], values[:, -1], tuple(columns), tuple(columns), target)


def standard(z: np.ndarray, rows: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
    """z with mean 0 and variance 1 on these rows, and its spread, which is taken as 1 if there is none."""
    spread = np.where(np.ptp(z[rows], axis=0) > 0, z[rows].std(axis=0), 1)
    return (z - z[rows].mean(axis=0)) / spread, spread


# Each turns copies of the real columns into ones that add nothing to what those say of the target.
IRRELEVANT: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "gaussian": lambda copies, rng: rng.normal(size=copies.shape),
    "shuffled": lambda copies, rng: rng.permuted(copies, axis=0),
    "correlated": lambda copies, rng: standard(copies)[0] + rng.normal(size=copies.shape),
}


def widened(table: Table, kind: str, count: int, seed: int) -> Table:
    if not count:
        return table
    copies = table.x[:, np.arange(count) % table.x.shape[1]]
    return replace(table, x=np.hstack([table.x, IRRELEVANT[kind](copies, np.random.default_rng([seed, 2]))]))


def order(table: Table, split: int) -> np.ndarray:
    """The rows, with the training ones first. Splits 0 to 19 of a regression are the benchmark's own."""
    if table.classes:
        return stratified_order(table.y, split)
    rng = np.random.RandomState(1)
    for _ in range(split):
        rng.permutation(len(table.y))
    return rng.permutation(len(table.y))


class Rows(NamedTuple):
    x: np.ndarray
    y: np.ndarray


@dataclass(frozen=True)
class Split:
    """Standardised by `train`. Settings are tuned on its two parts, `inner` and `held_out`."""

    train: Rows
    inner: Rows
    held_out: Rows
    test: Rows
    classes: int
    spread: float  # of a numeric target
    seed: int

    @classmethod
    def of(cls, table: Table, split: int) -> "Split":
        train, test = np.split(order(table, split), [round(TRAIN * len(table.y))])
        x = (standard(table.x, train)[0] * (np.ptp(table.x[train], axis=0) > 0)).astype(np.float32)
        y, spread = (table.y, np.ones(())) if table.classes else standard(table.y, train)
        inner, held_out = np.split(train, [round(INNER * len(train))])
        return cls(
            Rows(x[train], y[train]), Rows(x[inner], y[inner]), Rows(x[held_out], y[held_out]),
            Rows(x[test], y[test]), len(table.classes), float(spread), split,
        )  # fmt: skip

    def error(self, f: np.ndarray, rows: Rows) -> float:
        """The RMSE in the target's units or, of logits, the log loss."""
        if self.classes:
            return -float(log_softmax(f.astype(float), axis=1)[np.arange(len(f)), rows.y].mean())
        return self.spread * float(np.sqrt(np.mean((f.ravel() - rows.y) ** 2)))

    def tested(self, f: np.ndarray) -> dict[str, float]:
        wrong = {"wrong": float(np.mean(f.argmax(axis=1) != self.test.y))} if self.classes else {}
        return {"error": self.error(f, self.test)} | wrong

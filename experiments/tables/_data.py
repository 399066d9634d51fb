"""The public tables, their standard splits, and the irrelevant columns that are added to a table."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ._splitting import Rows, Split
from .protocol import TRAIN, Described, TableSettings

FOLDER = Path(__file__).parent.parent / "data"
INNER = 0.8  # the share of the training rows that train while the settings are tuned


@dataclass(frozen=True)
class PublicTable:
    """A regression on numbers, with no gaps."""

    x: np.ndarray
    y: np.ndarray
    columns: tuple[str, ...]
    target: str

    @property
    def described(self) -> Described:
        classes = 0
        content = repr((self.x.shape, classes)).encode() + self.x.tobytes() + self.y.tobytes()
        digest = hashlib.sha256(content).hexdigest()[:24]
        return Described(digest, len(self.y), self.target, list(self.columns), [])

    def split(self, s: TableSettings) -> Split:
        """The columns and the target are standardised by the training rows alone."""
        raw = self.x
        if s.added:
            raw = np.hstack([raw, irrelevant_columns(raw, s.kind, s.added, s.split)])
        train, test = np.split(standard_order(len(raw), s.split), [round(TRAIN * len(raw))])
        inner, held_out = np.split(train, [round(INNER * len(train))])
        varies = np.ptp(raw[train], axis=0) > 0
        x = (standardised(raw, train)[0] * varies).astype(np.float32)
        y, spread = standardised(self.y, train)

        def part(rows: np.ndarray) -> Rows:
            return Rows(x[rows], y[rows], table=x[rows])

        return Split(
            train=part(train),
            inner=part(inner),
            held_out=part(held_out),
            test=part(test),
            sources=np.arange(x.shape[1]),
            classes=0,
            spread=float(spread),
            seed=s.split,
        )


def public(name: str) -> PublicTable:
    """One of the bundled tables, whose last column is the target."""
    header, *lines = (FOLDER / f"{name}.csv").read_text().splitlines()
    *columns, target = header.split(",")
    values = np.loadtxt(lines, delimiter=",")
    return PublicTable(values[:, :-1], values[:, -1], tuple(columns), target)


def standard_order(rows: int, split: int) -> np.ndarray:
    """The rows, with the training ones first. Splits 0 to 19 are the benchmark's own."""
    rng = np.random.RandomState(1)
    for _ in range(split):
        rng.permutation(rows)
    return rng.permutation(rows)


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

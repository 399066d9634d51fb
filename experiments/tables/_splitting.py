"""A table's rows, split into those that train, those that tune and those that test."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from .._splits import stratified_order
from ._data import Table, standardised

TRAIN = 0.9  # the share of the rows that train
INNER = 0.8  # the share of those that train while the settings are tuned


def order(table: Table, split: int) -> np.ndarray:
    """The rows, with the training ones first. Splits 0 to 19 of a regression are the benchmark's own."""
    if table.classes:
        return stratified_order(table.y, split)
    rng = np.random.RandomState(1)
    for _ in range(split):
        rng.permutation(len(table.y))
    return rng.permutation(len(table.y))


def rounded_shares(importances: np.ndarray) -> list[float]:
    """To three digits, which keeps a study small."""
    total = importances.sum() or 1
    return [float(f"{share:.3g}") for share in importances / total]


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
        inner, held_out = np.split(train, [round(INNER * len(train))])
        varies = np.ptp(table.x[train], axis=0) > 0
        x = (standardised(table.x, train)[0] * varies).astype(np.float32)
        y, spread = (table.y, np.ones(())) if table.classes else standardised(table.y, train)
        parts = [Rows(x[rows], y[rows]) for rows in (train, inner, held_out, test)]
        return cls(*parts, len(table.classes), float(spread), split)

    def shares(self, importances: np.ndarray) -> list[float]:
        return rounded_shares(importances)

    def error(self, outputs: np.ndarray, rows: Rows) -> float:
        """The RMSE in the target's units or, of logits, the log loss."""
        if self.classes:
            log_probabilities = log_softmax(outputs.astype(float), axis=1)
            return -float(log_probabilities[np.arange(len(outputs)), rows.y].mean())
        return self.spread * float(np.sqrt(np.mean((outputs.ravel() - rows.y) ** 2)))

    def tested(self, outputs: np.ndarray) -> dict[str, float]:
        """The error of these outputs on the test rows and, for classes, the share of wrong labels."""
        scores = {"error": self.error(outputs, self.test)}
        if self.classes:
            scores["wrong"] = float(np.mean(outputs.argmax(axis=1) != self.test.y))
        return scores

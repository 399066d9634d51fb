"""One split of a table into rows that train, tune and test, and how a method is scored on it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax


def rounded_shares(importances: np.ndarray) -> list[float]:
    """To three digits, which keeps a study small."""
    total = importances.sum() or 1
    return [float(f"{share:.3g}") for share in importances / total]


class Rows(NamedTuple):
    x: np.ndarray  # the inputs as standardised numbers
    y: np.ndarray  # the standardised target, or indices into the classes
    table: Any  # the inputs for a method that encodes text and gaps itself: a data frame, or else x
    groups: np.ndarray | None = None


@dataclass(frozen=True)
class Split:
    """Settings are tuned on the two parts of `train`, which are `inner` and `held_out`."""

    train: Rows
    inner: Rows
    held_out: Rows
    test: Rows
    sources: np.ndarray  # for each column of x, the table's column that it encodes
    classes: int  # how many; 0 for regression
    spread: float  # of a numeric target
    seed: int

    def shares(self, importances: np.ndarray) -> list[float]:
        """From an importance for each column of x, the share of each of the table's columns."""
        by_source = np.zeros(self.train.table.shape[1], importances.dtype)
        np.add.at(by_source, self.sources, importances)
        return rounded_shares(by_source)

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

"""Names and numbers as the image study's tables and figures print them."""

from collections.abc import Iterable

import numpy as np

from experiments.mnist.protocol import EVERY_ARM, PROPOSED, ImageProtocol

from .._statistics import Verdict, describe, number
from ._results import LOGGED, Scores, pooled

DATA_NAMES = {"mnist": "MNIST", "fashion-mnist": "Fashion-MNIST", "mnist-sample": "the bundled MNIST sample"}
# Where a method's name in print is not its `Arm.label`.
LABELS = {
    "stopped": "shortened schedule",
    "none_identity": "none, near identity",
    "l2_identity": "L2, near identity",
    "adamw_identity": "AdamW, near identity",
}
ARCHITECTURE = "An architecture is one activation at one depth."
ORIGINAL_GRID = f"The original grid is λ = {', '.join(f'{lam:g}' for lam in PROPOSED)}."


def data_name(protocol: ImageProtocol) -> str:
    name = DATA_NAMES.get(protocol.data, protocol.data)
    if protocol.label_noise:
        name += f", {100 * protocol.label_noise:g}% of labels redrawn"
    return name


def label(arm: str) -> str:
    """The method's name in tables and figures."""
    return LABELS.get(arm, EVERY_ARM[arm].label)


def mean_text(values: np.ndarray, metric: str) -> str:
    """The mean of the values that are not masked. It is geometric for a metric that is compared by ratio."""
    mean = float(np.ma.filled(values.mean(), np.nan))
    if metric in LOGGED:
        return number(float(np.exp(mean)), 2)
    if np.isnan(mean):
        return "–"
    return f"{mean:.3f}" if metric == "val_loss" else f"{mean:.2f}"


def difference_text(differences: Iterable[Scores], metric: str) -> str:
    """The mean difference, or ratio, over some architectures, with its interval across seeds."""
    per_cell = list(differences)
    if not per_cell:
        return Verdict.UNMATCHED.value
    return describe(pooled(per_cell, metric), logs=metric in LOGGED)

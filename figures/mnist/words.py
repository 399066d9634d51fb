"""Names and numbers as the image study's tables and figures print them."""

import numpy as np

from experiments.mnist import EVERY_ARM, Protocol

from .._statistics import Verdict, describe, number
from .analysis import LOGGED, Scores, pooled

DATA = {"mnist": "MNIST", "fashion-mnist": "Fashion-MNIST", "mnist-sample": "the bundled MNIST sample"}


def data_name(protocol: Protocol) -> str:
    noise = f", {100 * protocol.label_noise:g}% of labels redrawn" if protocol.label_noise else ""
    return DATA.get(protocol.data, protocol.data) + noise


def label(arm: str) -> str:
    return EVERY_ARM[arm].label


def level(values: np.ndarray, metric: str) -> str:
    """The mean of those not masked, geometric for a metric that is compared by ratio."""
    mean = float(np.ma.filled(values.mean(), np.nan))
    if metric in LOGGED:
        return number(float(np.exp(mean)), 2)
    return "–" if np.isnan(mean) else f"{mean:.3f}" if metric == "val_loss" else f"{mean:.2f}"


def contrast(cells: list[Scores], metric: str) -> str:
    return describe(pooled(cells, metric), logs=metric in LOGGED) if cells else Verdict.UNMATCHED.value

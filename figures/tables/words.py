"""Names and numbers as the table study prints them."""

import math

import numpy as np

from experiments.tables import Case, Method, Protocol

from .._statistics import MIN_SEEDS, Sample, number

TOO_FEW_SPLITS = f"A verdict needs at least {MIN_SEEDS} splits: add --splits 10, or use --preset paper."
INTERVALS = "In brackets: 95% intervals, with Nadeau and Bengio's correction for splits that share rows."


def key(method: Method) -> str:
    return method.name + "-rw" * method.reweighted


def label(p: Protocol, method: Method) -> str:
    splits = p.split_count(p.cases[0], method)
    return method.label + f" ({splits} splits)" * (splits < p.splits)


def measure(p: Protocol) -> str:
    return "log loss" if p.described[0].classes else "RMSE"


def short(name: str, most: int = 40) -> str:
    """The middle is what goes, since long names often differ only at their ends."""
    return name if len(name) <= most else f"{name[: most // 2 - 1]}...{name[2 - most // 2 :]}"


def title(case: Case) -> str:
    return short(case.table) + f" +{case.added}" * bool(case.added)


def amount(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= value < 1e12 else number(value)


def level(sample: Sample) -> str:
    """The mean of something that is never negative, with its interval if it has one."""
    (low, high), mean = sample.interval, sample.mean[0]
    if math.isinf(mean):
        return "diverged"
    return amount(mean) + (f" [{amount(max(0, low))}, {amount(high)}]" if math.isfinite(high) else "")


def percent(share: float) -> str:
    return "–" if math.isnan(share) else f"{share:.1%}"


def middle(values: np.ndarray) -> str:
    """The lower median, so that it is one of the values."""
    return (
        "" if np.isnan(values).all() or not values.any() else f"{np.sort(values)[(len(values) - 1) // 2]:g}"
    )

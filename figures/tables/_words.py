"""Names and numbers as the table study prints them."""

import math

import numpy as np

from experiments.arms import ARMS
from experiments.tables.protocol import Case, Method, TableProtocol

from .._statistics import MIN_SEEDS, Sample, number

TOO_FEW_SPLITS = f"A verdict needs at least {MIN_SEEDS} splits: add --splits 10, or use --preset paper."
INTERVALS = "In brackets: 95% intervals, with Nadeau and Bengio's correction for splits that share rows."
NOTHING = "–"


def key(method: Method) -> str:
    """The method's part of a macro's key."""
    return f"{method.name}-rw" if method.reweighted else method.name


def label(p: TableProtocol, method: Method) -> str:
    """The method's name, with its number of splits if it has fewer than the others."""
    splits = p.split_count(p.cases[0], method)
    return f"{method.label} ({splits} splits)" if splits < p.splits else method.label


def column_title(method: Method) -> str:
    """The method's name in a crowded table. The recipe's variants go by their penalties."""
    if method.name == "estimator":
        return "estimator"
    if method.name.startswith("estimator-"):
        return f"{ARMS[method.name.removeprefix('estimator-')].label} recipe"
    return method.label.removeprefix("a ")


def measure(p: TableProtocol) -> str:
    return "log loss" if p.described[0].classes else "RMSE"


def importance(p: TableProtocol) -> str:
    """What the estimator's importances are, which changed with its recipe."""
    return "share of the path V" if p.recipe == 1 else "share of the effect on the prediction"


def short(name: str, most: int = 40) -> str:
    """The middle is what goes, since long names often differ only at their ends."""
    if len(name) <= most:
        return name
    half = most // 2
    return f"{name[: half - 1]}...{name[2 - half :]}"


def title(case: Case) -> str:
    return f"{short(case.table)} +{case.added}" if case.added else short(case.table)


def amount(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= value < 1e12 else number(value)


def with_interval(mean: float, low: float, high: float) -> str:
    if math.isinf(mean):
        return "diverged"
    if not math.isfinite(high):
        return amount(mean)
    return f"{amount(mean)} [{amount(low)}, {amount(high)}]"


def mean_error(errors: Sample, floor: float = 0.0) -> str:
    """The mean with Student's interval. If it reaches `floor` times the mean, it is made on the log scale."""
    mean = errors.mean[0]
    low, high = errors.interval
    if mean > 0 and low <= floor * mean and math.isfinite(high):
        factor = math.exp((high - mean) / mean)
        low = mean / factor
        high = mean * factor
    return with_interval(mean, low, high)


def percent(share: float) -> str:
    return NOTHING if math.isnan(share) else f"{share:.1%}"


def median_strength(strengths: np.ndarray) -> str:
    """The lower median, so that it is one of the values. It is empty for a method with no strength."""
    if np.isnan(strengths).all() or not strengths.any():
        return ""
    return f"{np.sort(strengths)[(len(strengths) - 1) // 2]:g}"

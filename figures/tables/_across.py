"""Comparisons across tables, where each table counts once. docs/unseen.md states these rules."""

import numpy as np
from scipy import stats

from experiments.tables.protocol import ESTIMATOR, Case, Method

from .._statistics import ALPHA, Claim, Sample, Verdict, judge
from ._results import CONSTANT, ESTIMATOR_L2, Results

ESTIMATOR_L1 = Method("estimator-lasso")
ESTIMATOR_ADDITIVE = Method("estimator-additive")
CATBOOST = Method("catboost")
BAGGED_CATBOOST = Method("catboost-bagged")

SEPARABLE = 0.05  # the share of a constant's log loss below which classes count as nearly separable

# The primary claims. Each is that the estimator has a lower "loss", or a lower "harm", than its rival.
CLAIMS = [
    ("loss", CATBOOST),
    ("loss", BAGGED_CATBOOST),
    ("loss", ESTIMATOR_L2),
    ("loss", ESTIMATOR_L1),
    ("loss", ESTIMATOR_ADDITIVE),
    ("harm", ESTIMATOR_L2),
    ("harm", ESTIMATOR_L1),
    ("harm", BAGGED_CATBOOST),
]


def learners(results: Results) -> list[Method]:
    """Every method but the constant, which only shows how much there is to predict."""
    return [method for method in results.protocol.methods if method != CONSTANT]


def with_added_columns(results: Results) -> list[Method]:
    """The methods that also ran with irrelevant columns."""
    p = results.protocol
    return [method for method in p.methods if p.side_cases and p.split_count(p.side_cases[0], method)]


def folds(results: Results, *methods: Method) -> int:
    """How many folds all these methods ran."""
    return min(results.protocol.split_count(results.clean[0], method) for method in methods)


def means(results: Results, cases: list[Case], method: Method, count: int, name: str = "error") -> np.ndarray:
    """For each table, the mean over its first `count` folds."""
    return np.array([results.values(case, method, name)[:count].mean() for case in cases])


def log_ratios(results: Results, method: Method, rival: Method, name: str = "error") -> np.ndarray:
    """For each table, the log of the ratio of their means over the folds that both ran."""
    count = folds(results, method, rival)
    top = means(results, results.clean, method, count, name)
    bottom = means(results, results.clean, rival, count, name)
    return np.log(top / bottom)


def typical_seconds(results: Results, method: Method) -> float:
    """The processor time of one fit, as a geometric mean over the tables."""
    return float(stats.gmean(means(results, results.clean, method, folds(results, method), "seconds")))


def log_harms(results: Results, method: Method) -> np.ndarray:
    """For each table, the log of the loss with irrelevant columns over that without, on the same folds."""
    p = results.protocol
    count = min(p.side_splits, p.splits)
    return np.log(means(results, p.side_cases, method, count) / means(results, results.clean, method, count))


def irrelevant_kept(results: Results, method: Method) -> float:
    """How many of the added columns a fit has not dropped, as a median over the tables.

    Any importance above 0 counts here, whereas the five tables' report ignores small ones.
    """
    counts = []
    for case in results.protocol.side_cases:
        added = results.importances(case, method)[:, -case.added :]
        counts.append(np.count_nonzero(added, axis=1).mean())
    return float(np.median(counts))


def claimed_log_ratios(results: Results) -> dict[tuple[str, Method], np.ndarray]:
    """For each primary claim whose runs were made, the estimator against its rival on each table."""
    found = {}
    for measure, rival in CLAIMS:
        if not results.has(ESTIMATOR, rival):
            continue
        if measure == "loss":
            found[measure, rival] = log_ratios(results, ESTIMATOR, rival)
        elif results.protocol.side_cases:
            found[measure, rival] = log_harms(results, ESTIMATOR) - log_harms(results, rival)
    return found


def verdicts(results: Results) -> dict[tuple[str, Method], Verdict]:
    claims = {key: [Claim(Sample.exact(logs), below=0)] for key, logs in claimed_log_ratios(results).items()}
    return judge(claims, primary=claims)


def nearly_separable(results: Results) -> np.ndarray:
    """For each table, whether it has classes that the estimator predicts almost perfectly.

    There a negligible difference in log loss is a huge ratio, which can rule a geometric mean.
    If every table is such, none is singled out.
    """
    classifies = np.array([bool(about.classes) for about in results.protocol.described])
    if not results.has(ESTIMATOR, CONSTANT):
        return np.zeros_like(classifies)
    separable = classifies & (log_ratios(results, ESTIMATOR, CONSTANT) < np.log(SEPARABLE))
    return np.zeros_like(separable) if separable.all() else separable


def median_interval(values: np.ndarray) -> tuple[float, float]:
    """The sign test's interval, which covers at least 95%. It is unbounded with fewer than six values."""
    rank = int(stats.binom.ppf(ALPHA / 2, len(values), 0.5))
    ordered = np.concatenate([[-np.inf], np.sort(values), [np.inf]])
    return float(ordered[rank]), float(ordered[-1 - rank])


def mean_ranks(results: Results) -> dict[Method, float]:
    """Each learner's rank by its loss on the folds that all of them ran, as a mean over the tables."""
    methods = learners(results)
    count = folds(results, *methods)
    losses = [means(results, results.clean, method, count) for method in methods]
    return dict(zip(methods, stats.rankdata(losses, axis=0).mean(axis=1), strict=True))

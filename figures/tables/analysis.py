"""From the table runs to contrasts and verdicts. docs/tables.md states these rules."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from experiments.studies import Json, Study
from experiments.tables import ALL_ROWS, ESTIMATOR, KEEPS, TRAIN, Case, Method, Protocol, Settings

from .. import _statistics as st
from .._statistics import Claim, Sample, Verdict

NONE, ADDITIVE, ADAMW, L2, L1, PATH, BOOSTING = map(
    Method, ("none", "additive", "adamw", "l2", "lasso", "path", "boosting")
)
CONSTANT = Method("constant")
L2_AGAIN, L1_AGAIN, PATH_AGAIN = (Method(arm.name, True) for arm in (L2, L1, PATH))
# Each is the claim that the first method has the lower error. With Gaussian columns added, they are primary.
CLAIMS = [
    (L2, NONE), (ADDITIVE, L2), (PATH, L2), (PATH, L1),
    (PATH_AGAIN, PATH), (PATH_AGAIN, L2_AGAIN), (PATH_AGAIN, L1_AGAIN), (ESTIMATOR, BOOSTING),
]  # fmt: skip


def corrected(values: np.ndarray) -> Sample:
    """One value for each split. Splits share rows, so the mean's variance is Nadeau and Bengio's.

    That is (1/J + test rows/training rows)·s². The values are spread until Student's s²/J equals it.
    """
    stretch = math.sqrt(1 + len(values) * (1 - TRAIN) / TRAIN)
    return Sample.exact(values.mean() + stretch * (values - values.mean()))


def log_of_mean(values: np.ndarray) -> np.ndarray:
    """Each split's term in the delta method. A log loss near 0 on one split would rule a mean of logs."""
    return np.log(values.mean()) + values / values.mean() - 1


class Point(NamedTuple):
    strength: float
    error: float  # on the held-out rows, as a mean over splits; NaN if a fit failed on any
    failed: int


class Runs:
    """The results, looked up by case and method, in the order of their splits."""

    def __init__(self, study: Study) -> None:
        self.protocol = p = Protocol.load(study.config)
        self.results: dict[tuple[Case, Method], list[Json]] = defaultdict(list)
        self.kept: Json = {}  # the fit on all rows of a user's table
        for settings, result in sorted(study.runs(Settings), key=lambda run: run.settings.split):
            if settings.split == ALL_ROWS:
                self.kept = result
            else:
                self.results[settings.case, settings.method].append(result)
        self.clean, self.noisy = p.cases[: len(p.tables)], p.cases[len(p.tables) :]
        self.groups = {name: cases for name, cases in (("clean", self.clean), ("noisy", self.noisy)) if cases}
        self.reference = BOOSTING if BOOSTING in p.methods else p.methods[0]

    def has(self, *methods: Method) -> bool:
        return set(methods) <= set(self.protocol.methods)

    def values(self, case: Case, method: Method, name: str = "error") -> np.ndarray:
        """NaN for a run that diverged."""
        return np.array([result.get(name) for result in self.results[case, method]], float)

    def logs(self, cases: Sequence[Case], method: Method) -> np.ndarray:
        """The log of the test error, as a mean over these cases, split by split."""
        return np.log(np.maximum([self.values(case, method) for case in cases], 1e-300)).mean(axis=0)

    def ratio(
        self, cases: Sequence[Case], method: Method, other: Method, others: Sequence[Case] = ()
    ) -> Sample:
        """Logs of the ratio to `other`'s error, here or on `others`, over the splits that both have."""
        pairs = zip(self.logs(cases, method), self.logs(others or cases, other), strict=False)
        top, bottom = np.transpose([*pairs]).reshape(2, -1)
        if self.protocol.described[0].classes:
            top, bottom = log_of_mean(np.exp(top)), log_of_mean(np.exp(bottom))
        return corrected(top - bottom)

    def importances(self, case: Case, method: Method) -> np.ndarray:
        """A row for each split, with the real inputs first. Boosting and the MLP have none."""
        rows = [result["importances"] for result in self.results[case, method] if "importances" in result]
        return np.reshape(rows, (-1, len(self.protocol.about(case.table).columns) + case.added))

    def by_column(self, table: str, importances: Sequence[float]) -> dict[str, float]:
        """The real columns' shares, with those of a text column's categories added up."""
        shares: dict[str, float] = defaultdict(float)
        for name, share in zip(self.protocol.about(table).columns, importances, strict=False):
            shares[name] += share
        return shares

    def irrelevant_share(self, cases: Sequence[Case], method: Method) -> float:
        shares = [row[-case.added :].sum() for case in cases for row in self.importances(case, method)]
        return float(np.mean(shares)) if shares else math.nan

    def pruned(self, cases: Sequence[Case], method: Method) -> np.ndarray:
        """For each share of the weights kept, the geometric mean of the error over the unpruned one."""
        results = [result for case in cases for result in self.results[case, method] if result.get("error")]
        logs = np.log([np.divide(result["pruned"], result["error"]) for result in results])
        return np.exp(logs.mean(axis=0)) if results else np.full(len(KEEPS), np.nan)

    def curve(self, case: Case, method: Method) -> list[Point]:
        """The strengths that every split tried, in the last round."""
        tried = defaultdict(list)
        for result in (results := self.results[case, method]):
            for strength, error, status in result["curve"]:
                tried[strength].append(error if status == "ok" else math.nan)
        complete = {
            strength: errors for strength, errors in sorted(tried.items()) if len(errors) == len(results)
        }
        return [
            Point(one, float(np.mean(errors)), int(np.isnan(errors).sum()))
            for one, errors in complete.items()
        ]


def verdicts(runs: Runs) -> dict[tuple[str, Method, Method], Verdict]:
    claims = {
        (group, *pair): [Claim(runs.ratio(cases, *pair), below=0)]
        for group, cases in runs.groups.items()
        for pair in CLAIMS
        if runs.has(*pair)
    }
    return st.judge(claims, [key for key in claims if key[0] == "noisy"])


class Answer(NamedTuple):
    """Did the penalty help on a user's table? Which arms are compared is settled before any result."""

    penalty: Method
    against: dict[Method, Sample]

    @classmethod
    def of(cls, runs: Runs) -> "Answer | None":
        penalty = next(filter(runs.has, (PATH_AGAIN, PATH, ADDITIVE)), None)
        if penalty is None or not runs.has(NONE):
            return None
        return cls(
            penalty, {one: runs.ratio(runs.clean, penalty, one) for one in filter(runs.has, (NONE, L2))}
        )

    def verdict(self, other: Method) -> Verdict:
        return Claim(self.against[other], below=0).verdict()

"""The table study's results, and the comparisons made from them. docs/tables.md states these rules."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from experiments.studies import Json, Study
from experiments.tables.protocol import (
    ALL_ROWS,
    ESTIMATOR,
    KEEPS,
    TRAIN,
    Case,
    Method,
    TableProtocol,
    TableSettings,
)

from .._statistics import Claim, Sample, Verdict, judge

NONE = Method("none")
ADDITIVE = Method("additive")
L2 = Method("l2")
L1 = Method("lasso")
PATH = Method("path")
L2_REWEIGHTED = Method("l2", reweighted=True)
L1_REWEIGHTED = Method("lasso", reweighted=True)
PATH_REWEIGHTED = Method("path", reweighted=True)
ESTIMATOR_L2 = Method("estimator-l2")
BOOSTING = Method("boosting")
SELECTING_BOOSTING = Method("boosting-selecting")
LINEAR = Method("linear")
CONSTANT = Method("constant")

# Each is the claim that the first method has the lower error. With Gaussian columns added, they are primary.
CLAIMS = [
    (L2, NONE),
    (ADDITIVE, L2),
    (PATH, L2),
    (PATH, L1),
    (PATH_REWEIGHTED, PATH),
    (PATH_REWEIGHTED, L2_REWEIGHTED),
    (PATH_REWEIGHTED, L1_REWEIGHTED),
    (ESTIMATOR, BOOSTING),
]


def log_of_mean(values: np.ndarray) -> np.ndarray:
    """Each split's term in the delta method. A log loss near 0 on one split would rule a mean of logs."""
    return np.log(values.mean()) + values / values.mean() - 1


class Point(NamedTuple):
    """One strength on a curve of held-out error."""

    strength: float
    error: float  # a mean over splits; NaN if a fit failed on any
    failed: int


class Results:
    """The runs' results, looked up by case and method, in the order of their splits."""

    def __init__(self, study: Study) -> None:
        p = TableProtocol.load(study.config)
        self.protocol = p
        self.runs: dict[tuple[Case, Method], list[Json]] = defaultdict(list)
        self.final_fit: Json = {}  # on all rows of a user's table
        for settings, result in sorted(study.runs(TableSettings), key=lambda run: run.settings.split):
            if settings.split == ALL_ROWS:
                self.final_fit = result
            else:
                self.runs[settings.case, settings.method].append(result)
        self.clean = [case for case in p.cases if not case.added]
        self.noisy = [case for case in p.cases if case.added]
        self.conditions = {"clean": self.clean}
        if self.noisy:
            self.conditions["noisy"] = self.noisy
        self.training_share = 1 - 1 / p.folds if p.folds else TRAIN
        self.peers_only = bool(p.data) and not p.arms  # the default on a user's table
        # What the figures divide by. On a user's table with peers only, it is what the printed table does.
        self.reference = BOOSTING if self.has(BOOSTING) and not self.peers_only else p.methods[0]

    def has(self, *methods: Method) -> bool:
        return set(methods) <= set(self.protocol.methods)

    def claims(self) -> list[tuple[Method, Method]]:
        """Those whose two methods were both run."""
        return [pair for pair in CLAIMS if self.has(*pair)]

    def values(self, case: Case, method: Method, name: str = "error") -> np.ndarray:
        """One for each split. It is NaN for a run that diverged."""
        return np.array([result.get(name) for result in self.runs[case, method]], float)

    def sample(self, values: np.ndarray) -> Sample:
        """One value for each split. Splits share rows, so the mean's variance is Nadeau and Bengio's.

        That is (1/J + test rows/training rows)·s². The values are spread until Student's s²/J equals it.
        """
        stretch = math.sqrt(1 + len(values) * (1 - self.training_share) / self.training_share)
        return Sample.exact(values.mean() + stretch * (values - values.mean()))

    def log_errors(self, cases: Sequence[Case], method: Method) -> np.ndarray:
        """The log of the test error, as a mean over these cases, split by split."""
        errors = [self.values(case, method) for case in cases]
        return np.log(np.maximum(errors, 1e-300)).mean(axis=0)

    def ratio(
        self, cases: Sequence[Case], method: Method, other: Method, other_cases: Sequence[Case] = ()
    ) -> Sample:
        """Logs of the ratio to `other`'s error, here or on `other_cases`, over the splits that both have."""
        top = self.log_errors(cases, method)
        bottom = self.log_errors(other_cases or cases, other)
        shared = min(len(top), len(bottom))
        top = top[:shared]
        bottom = bottom[:shared]
        if self.protocol.described[0].classes:
            top = log_of_mean(np.exp(top))
            bottom = log_of_mean(np.exp(bottom))
        return self.sample(top - bottom)

    def importances(self, case: Case, method: Method) -> np.ndarray:
        """A row for each split, with the table's own columns first. Boosting and the MLP have none."""
        rows = [result["importances"] for result in self.runs[case, method] if "importances" in result]
        columns = len(self.protocol.about(case.table).columns) + case.added
        return np.reshape(rows, (-1, columns))

    def by_column(self, table: str, importances: Sequence[float]) -> dict[str, float]:
        """The shares of the table's own columns.

        Studies of release 0.2 have a share for each category of a text column, and those are added up.
        """
        shares: dict[str, float] = defaultdict(float)
        for name, share in zip(self.protocol.about(table).columns, importances, strict=False):
            shares[name] += share
        return shares

    def irrelevant_share(self, cases: Sequence[Case], method: Method) -> float:
        """The importance that the added columns have together, as a mean over cases and splits."""
        shares = []
        for case in cases:
            shares += [row[-case.added :].sum() for row in self.importances(case, method)]
        return float(np.mean(shares)) if shares else math.nan

    def pruned(self, cases: Sequence[Case], method: Method) -> np.ndarray:
        """For each share of the weights kept, the geometric mean of the error over the unpruned one."""
        ratios = []
        for case in cases:
            for result in self.runs[case, method]:
                if result.get("error"):
                    ratios.append(np.divide(result["pruned"], result["error"]))
        if not ratios:
            return np.full(len(KEEPS), np.nan)
        return np.exp(np.log(ratios).mean(axis=0))

    def curve(self, case: Case, method: Method) -> list[Point]:
        """The held-out error at the strengths that every split tried, in the last round."""
        results = self.runs[case, method]
        tried = defaultdict(list)
        for result in results:
            for strength, error, status in result["curve"]:
                tried[strength].append(error if status == "ok" else math.nan)
        points = []
        for strength, errors in sorted(tried.items()):
            if len(errors) == len(results):
                points.append(Point(strength, float(np.mean(errors)), int(np.isnan(errors).sum())))
        return points

    def verdicts(self) -> dict[tuple[str, Method, Method], Verdict]:
        """For each condition and claim. Those with noise columns are corrected as one family."""
        claims = {}
        for condition, cases in self.conditions.items():
            for method, other in self.claims():
                claims[condition, method, other] = [Claim(self.ratio(cases, method, other), below=0)]
        primary = [key for key in claims if key[0] == "noisy"]
        return judge(claims, primary)

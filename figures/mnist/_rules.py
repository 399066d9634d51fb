"""From comparisons to verdicts. docs/images.md states these rules."""

from collections.abc import Callable
from enum import Enum
from itertools import product
from typing import NamedTuple

from experiments.mnist.protocol import Cell

from .. import _statistics as st
from .._statistics import Claim, Sample, Verdict
from ._results import BASELINES, COMPARISONS, Results, pooled

MARGIN = 0.5  # errors that are closer than so many percentage points count as equal


def lower(difference: Sample) -> Claim:
    return Claim(difference, below=0)


def higher(difference: Sample) -> Claim:
    return Claim(difference, above=0)


def equal(difference: Sample) -> Claim:
    return Claim(difference, above=-MARGIN, below=MARGIN)


class Criterion(NamedTuple):
    """A statement about the additive penalty against a baseline. It holds if all of its parts do."""

    label: str
    primary: str | None  # the comparison under which it is Holm-corrected; under others it is exploratory
    parts: dict[str, Callable[[Sample], Claim]]  # what it claims of the difference in each metric

    @property
    def shown_metric(self) -> str:
        """The metric whose difference stands beside the verdict in a table."""
        return next(iter(self.parts))


CRITERIA = {
    "error": Criterion("lower validation error", "best", {"val_error": lower}),
    "variance": Criterion("lower gradient variance", "matched", {"grad_variance": lower}),
    "relative": Criterion("... relative to the mean gradient", None, {"grad_variance_relative": lower}),
    "logits": Criterion("... at the logits", None, {"grad_variance_logits": lower}),
    "smaller": Criterion(
        "equal error, lower additive V", "matched", {"V_additive": lower, "val_error": equal}
    ),
    "smallerpath": Criterion("equal error, lower path V", "matched", {"V_path": lower, "val_error": equal}),
    "underfit": Criterion("underfitting", "best", {"train_error": higher, "val_error": higher}),
}


def underfits(results: Results, cells: list[Cell], arm: str, strength: float) -> Verdict:
    """Whether the training and the validation error are both higher than with no regulariser."""
    verdicts = []
    for metric, claim in CRITERIA["underfit"].parts.items():
        verdicts.append(claim(results.against_none(cells, arm, strength, metric)).verdict())
    return st.all_of(verdicts)


def claims(results: Results, criterion: str, baseline: str, comparison: str) -> list[Claim]:
    """The parts of one criterion. There are none if no architecture could be compared."""
    differences = list(results.differences("additive", baseline, comparison).values())
    if not differences:
        return []
    return [claim(pooled(differences, metric)) for metric, claim in CRITERIA[criterion].parts.items()]


def every_verdict(results: Results) -> dict[tuple[str, str, str], Verdict]:
    """The verdict on every criterion, against each baseline and under each comparison."""
    judged = {}
    primary = []
    for criterion, baseline, comparison in product(CRITERIA, results.baselines, COMPARISONS):
        judged[criterion, baseline, comparison] = claims(results, criterion, baseline, comparison)
        if comparison == CRITERIA[criterion].primary:
            primary.append((criterion, baseline, comparison))
    return st.judge(judged, primary)


# The original rule for success, which came with the method: each criterion against L2, and its comparison.
ORIGINAL_RULE = {"error": "matched", "variance": "matched", "smaller": "matched", "underfit": "best"}


class Outcome(Enum):
    """What the original rule concludes. The values are the printed words."""

    POSITIVE = "positive"
    NEGATIVE = "negative"
    MIXED = "mixed"
    NONE = "no verdict"


def rule_verdicts(results: Results) -> dict[str, Verdict]:
    """The verdict on each criterion of the original rule, Holm-corrected as one family."""
    family = {name: claims(results, name, "l2", comparison) for name, comparison in ORIGINAL_RULE.items()}
    return st.judge(family, family)


def outcome(verdicts: dict[str, Verdict]) -> Outcome:
    """Any one benefit makes the result positive. Underfitting makes it negative, and so does no benefit."""
    benefits = [verdicts[name] for name in ORIGINAL_RULE if name != "underfit"]
    underfitting = verdicts["underfit"] == Verdict.SUPPORTED
    if Verdict.SUPPORTED in benefits:
        return Outcome.MIXED if underfitting else Outcome.POSITIVE
    if underfitting:
        return Outcome.NEGATIVE
    if Verdict.NONE in benefits or Verdict.UNMATCHED in benefits:
        return Outcome.NONE  # a benefit that could not be judged may yet exist
    return Outcome.NEGATIVE


def best_baseline(results: Results) -> str | None:
    """Whichever of L2, AdamW and the shortened schedule has the lowest mean validation error."""

    def error(arm: str) -> float:
        scores = [results.at_best(cell, arm) for cell in results.cells]
        _, at_most = pooled(scores, "val_error").mean  # a diverged run counts at its worst
        return at_most

    candidates = [arm for arm in (*BASELINES, "stopped") if arm in results.protocol.compared]
    return min(candidates, key=error, default=None)


def final_metric(results: Results) -> str:
    """The test error if every method has one, since choosing a strength flatters the validation error."""
    for cell, arm in product(results.cells, results.protocol.compared):
        if not any("test_accuracy" in result for result in results.tested(cell, arm)):
            return "val_error"
    return "test_error"


def final_difference(results: Results, arm: str, against: str) -> Sample:
    """The error of `arm` less that of `against`, each at its best strength, over all architectures."""
    differences = results.differences(arm, against, "best")
    return pooled(list(differences.values()), final_metric(results))


class Contest(NamedTuple):
    """The claim that `arm` has a lower error than `against`, each at its best strength."""

    arm: str
    against: str
    difference: Sample
    verdict: Verdict


def contests(results: Results) -> dict[str, Contest]:
    """Does regularising matter, and does either penalty beat L2 or the best baseline?

    These are Holm-corrected as one family. If L2 is the best baseline, its contests count once.
    """
    baseline = best_baseline(results)
    if baseline is None:
        return {}
    questions = {
        "matters": (baseline, "none"),
        "additive-l2": ("additive", "l2"),
        "additive-baseline": ("additive", baseline),
        "path-l2": ("path", "l2"),
        "path-baseline": ("path", baseline),
    }
    were_run = set(results.protocol.compared)
    questions = {name: pair for name, pair in questions.items() if were_run.issuperset(pair)}

    family = {}
    for arm, against in questions.values():
        difference = final_difference(results, arm, against)
        # Regularising matters only if it lowers the error by more than the margin.
        limit = -MARGIN if against == "none" else 0
        family[arm, against] = [Claim(difference, below=limit)]
    verdicts = st.judge(family, family)

    found = {}
    for name, (arm, against) in questions.items():
        (claim,) = family[arm, against]
        found[name] = Contest(arm, against, claim.sample, verdicts[arm, against])
    return found

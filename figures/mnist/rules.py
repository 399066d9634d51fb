"""From comparisons to verdicts. docs/images.md states these rules."""

from collections.abc import Callable
from enum import Enum
from functools import partial
from itertools import product
from typing import NamedTuple

from experiments.mnist import Cell

from .. import _statistics as st
from .._statistics import Claim, Sample, Verdict
from .analysis import BASELINES, COMPARISONS, Cells, pooled


class Criterion(NamedTuple):
    """A claim about additive V − baseline, with a part for each of some metrics."""

    label: str
    primary: str | None  # the comparison under which it is in the Holm family
    claims: dict[str, Callable[[Sample], Claim]]


LOWER, HIGHER = partial(Claim, below=0), partial(Claim, above=0)
MARGIN = 0.5  # points: errors closer than this are equal
EQUAL: dict[str, Callable[[Sample], Claim]] = {"val_error": partial(Claim, above=-MARGIN, below=MARGIN)}
CRITERIA = {
    "error": Criterion("lower validation error", "best", {"val_error": LOWER}),
    "variance": Criterion("lower gradient variance", "matched", {"grad_variance": LOWER}),
    "relative": Criterion("... relative to the mean gradient", None, {"grad_variance_relative": LOWER}),
    "logits": Criterion("... at the logits", None, {"grad_variance_logits": LOWER}),
    "smaller": Criterion("equal accuracy, smaller additive V", "matched", {"V_additive": LOWER, **EQUAL}),
    "smallerpath": Criterion("equal accuracy, smaller path V", "matched", {"V_path": LOWER, **EQUAL}),
    "underfit": Criterion("underfitting", "best", {"train_error": HIGHER, "val_error": HIGHER}),
}


def underfits(cells: Cells, among: list[Cell], arm: str, strength: float) -> Verdict:
    """Against no regulariser."""
    found, free = ([cells.scores(c, a, s) for c in among] for a, s in ((arm, strength), ("none", 0.0)))
    parts = CRITERIA["underfit"].claims
    return st.all_of([parts[m](pooled(found, m) - pooled(free, m)).verdict() for m in parts])


def claims(cells: Cells, name: str, baseline: str, how: str) -> list[Claim]:
    """The parts of one criterion. There are none if no cell could be compared."""
    found = list(cells.differences("additive", baseline, how).values())
    return [claim(pooled(found, m)) for m, claim in CRITERIA[name].claims.items() if found]


def verdicts(cells: Cells) -> dict[tuple[str, str, str], Verdict]:
    """Every criterion, against each baseline and under each comparison."""
    every = {key: claims(cells, *key) for key in product(CRITERIA, cells.baselines, COMPARISONS)}
    return st.judge(every, [(name, arm, how) for name, arm, how in every if CRITERIA[name].primary == how])


# The proposal's own rule, against L2: each criterion with its comparison.
RULE = {"error": "matched", "variance": "matched", "smaller": "matched", "underfit": "best"}


class Outcome(Enum):
    """The values are the printed words."""

    POSITIVE = "positive"
    NEGATIVE = "negative"
    MIXED = "mixed"
    NONE = "no verdict"


def rule(cells: Cells) -> dict[str, Verdict]:
    return st.judge({name: claims(cells, name, "l2", how) for name, how in RULE.items()}, RULE)


def outcome(found: dict[str, Verdict]) -> Outcome:
    """Any one gain is positive. No gain is negative, and so is underfitting."""
    gains, underfit = [found[name] for name in RULE if name != "underfit"], found["underfit"]
    if Verdict.SUPPORTED in gains:
        return Outcome.MIXED if underfit == Verdict.SUPPORTED else Outcome.POSITIVE
    judged = underfit == Verdict.SUPPORTED or not {Verdict.NONE, Verdict.UNMATCHED} & set(gains)
    return Outcome.NEGATIVE if judged else Outcome.NONE


def best_baseline(cells: Cells) -> str | None:
    """The one with the lowest validation error, over all cells."""

    def error(arm: str) -> float:
        return pooled([cells.at_best(cell, arm) for cell in cells.cells], "val_error").mean[1]

    return min(
        (arm for arm in (*BASELINES, "stopped") if arm in cells.protocol.compared), key=error, default=None
    )


def final_metric(cells: Cells) -> str:
    """Test error if every arm has one, since the choice of a strength flatters validation error."""
    runs = [cells.chosen(cell, arm) for cell, arm in product(cells.cells, cells.protocol.compared)]
    return (
        "test_error" if all(any("test_accuracy" in one for one in seeds) for seeds in runs) else "val_error"
    )


class Gain(NamedTuple):
    """That `arm` has a lower error than `against`, each at its best strength."""

    arm: str
    against: str
    gap: Sample
    verdict: Verdict


def gains(cells: Cells) -> dict[str, Gain]:
    """Does regularising matter, and does either penalty beat L2, or the best baseline? One Holm family."""
    if (best := best_baseline(cells)) is None:
        return {}
    pairs = {"matters": (best, "none")}
    for arm in ("additive", "path"):
        pairs |= {f"{arm}-l2": (arm, "l2"), f"{arm}-baseline": (arm, best)}
    pairs = {name: pair for name, pair in pairs.items() if set(pair) <= set(cells.protocol.compared)}
    metric, family = final_metric(cells), {}
    for pair in pairs.values():
        gap = pooled(list(cells.differences(*pair, "best").values()), metric)
        family[pair] = [Claim(gap, below=-MARGIN if pair[1] == "none" else 0)]
    found = st.judge(family, family)
    return {name: Gain(*pair, family[pair][0].sample, found[pair]) for name, pair in pairs.items()}

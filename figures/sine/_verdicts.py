"""The sine study's claims, and the verdicts on them. docs/experiments.md states these rules.

Each claim is about the depth ratio ρ: k_max of the deepest networks, divided by that of the shallowest.
"""

import math
from enum import Enum
from itertools import product
from typing import NamedTuple

from experiments.sine.protocol import COSTS

from .._comparison import Claim, Verdict, judge
from .analysis import Results

SATURATION = 1.25  # Depth saturates if it multiplies k_max by less than this.
HEADROOM = 1.25  # A budget is what limits k_max only if lifting it multiplies k_max by this much.


class Question(Enum):
    """What is asked of every activation."""

    SATURATES = "is ρ below SATURATION?"
    BEYOND_RELU = "does ρ exceed both 1 and ReLU's ρ?"


class Doubt(Enum):
    """Reasons why a flat k_max might be a failure to optimise."""

    WORSE = "the deepest networks did worse than shallower ones"
    NO_HEADROOM = "they did little better with no budget"
    UNFINISHED = "doubled steps leave room for a larger ratio"


class Finding(NamedTuple):
    verdict: Verdict
    doubts: tuple[Doubt, ...] = ()


Findings = dict[tuple[str, str, Question], Finding]  # by cost, activation and question

# The verdict on each question which means that depth did not help.
NO_HELP = {Question.SATURATES: Verdict.SUPPORTED, Question.BEYOND_RELU: Verdict.CONTRADICTED}


def findings(results: Results) -> Findings:
    """The primary claims for each cost and activation, over all budgets, Holm-corrected as one family."""
    protocol = results.protocol
    claims = {}
    for cost, activation in product(COSTS, protocol.activations):
        ratio = results.mean_depth_ratio(cost, activation, protocol.depths[-1])
        claims[cost, activation, Question.SATURATES] = [Claim(ratio, below=math.log(SATURATION))]
        if activation != "relu" and "relu" in protocol.activations:
            over_relus = results.mean_ratio_over_relus(cost, activation)
            claims[cost, activation, Question.BEYOND_RELU] = [
                Claim(ratio, above=0),
                Claim(over_relus, above=0),
            ]

    found = {}
    for (cost, activation, question), verdict in judge(claims, primary=claims).items():
        if verdict == NO_HELP[question]:
            found[cost, activation, question] = unless_doubted(verdict, results, cost, activation)
        else:
            found[cost, activation, question] = Finding(verdict)
    return found


def relu_gains_nothing(results: Results, cost: str) -> Finding:
    """The claim that ReLU's ρ is below 1. It is not primary, so it is not corrected."""
    ratio = results.mean_depth_ratio(cost, "relu", results.protocol.depths[-1])
    verdict = Claim(ratio, below=0).verdict()
    if verdict == Verdict.SUPPORTED:
        return unless_doubted(verdict, results, cost, "relu")
    return Finding(verdict)


def unless_doubted(verdict: Verdict, results: Results, cost: str, activation: str) -> Finding:
    """A verdict that depth did not help stands only if the controls leave no doubt."""
    deepest = results.protocol.depths[-1]
    budgets = results.protocol.budgets(cost)
    doubts = []

    if any(results.badly_optimised(cost, budget, activation, deepest) for budget in budgets):
        doubts.append(Doubt.WORSE)

    at_largest_budget = results.log_k_max("budget", cost, budgets[-1], activation, deepest)
    least_headroom, _ = (results.without_budget(deepest) - at_largest_budget).mean
    if least_headroom < math.log(HEADROOM):
        doubts.append(Doubt.NO_HEADROOM)

    # Only ReLU under the path cost is run with doubled steps at the largest depth.
    if activation == "relu" and cost == "path":
        _, largest_ratio = results.depth_ratio("doubled", cost, budgets[-1], activation, deepest).interval
        if largest_ratio >= math.log(SATURATION):
            doubts.append(Doubt.UNFINISHED)

    if doubts:
        return Finding(Verdict.INCONCLUSIVE, tuple(doubts))
    return Finding(verdict)

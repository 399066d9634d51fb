"""From the sine runs to k_max, the controls and the verdicts. docs/experiments.md states these rules."""

import math
from collections import defaultdict
from enum import Enum
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from experiments.sine import COSTS, LEARNED, SLOPES, Ladder, Problem, Protocol, Settings, bracket, next_k
from experiments.studies import Json, Study

from .. import _statistics as st
from .._statistics import Claim, Sample, Verdict

SATURATION = 1.25  # depth saturates if it multiplies k_max by less than this
SHORTFALL = 0.98  # a deep network that keeps less of a shallow one's k_max was badly optimised
HEADROOM = 1.25  # a budget is what limits k_max only if lifting it multiplies k_max by this much
SINGLE = ("sweep", "witness", "rival")  # the parts whose runs are on no ladder


def log_k_max(r2: Ladder) -> tuple[float, float]:
    """Bounds on log k_max, which are equal unless the ladder ran out or a run diverged."""
    learned, failed = bracket(r2)
    low = -math.inf if learned is None else math.log(learned)
    if failed is None or (below := r2[failed]) is None:
        return low, math.inf
    if learned is None or (above := r2[learned]) is None:
        return low, math.log(failed)
    crossing = low + (math.log(failed) - low) * (above - LEARNED) / (above - below)
    return crossing, crossing


def needed(k: float) -> float:
    """The path V below which (m − 2V/ω²)²/m > 1 − 0.9, so that no ReLU network learns k."""
    m = 1 - 1 / (4 * k)
    return (2 * math.pi * k) ** 2 / 2 * (m - math.sqrt((1 - LEARNED) * m))


def ceiling(budget: float) -> float:
    return brentq(lambda k: needed(k) - budget, 0.25, 1 + math.sqrt(budget))


def off_target(k: float, result: Json) -> float:
    """The largest amplitude at any frequency but k, up to the training grid's Nyquist frequency."""
    return float(np.delete(result["spectrum"], round(2 * k)).max())


class Ladders:
    """log k_max for each seed, looked up by (part, cost, budget, activation, depth)."""

    def __init__(self, study: Study) -> None:
        self.protocol = Protocol.load(study.config)
        self.runs = study.runs(lambda **stored: (Settings if "seed" in stored else Problem)(**stored))
        self.r2: dict[tuple[str, str, float, str, int], dict[int, Ladder]] = defaultdict(dict)
        for s, result in self.runs:
            if s.part not in SINGLE:
                seeds = self.r2[s.part, s.cost, s.strength, s.activation, s.depth]
                seeds.setdefault(s.seed if isinstance(s, Settings) else 0, {})[s.k] = result["r2"]
        if any(next_k(r2, self.protocol) for seeds in self.r2.values() for r2 in seeds.values()):
            raise LookupError("a search for k_max stops short")

    def __call__(self, part: str, cost: str, budget: float, activation: str, depth: int) -> Sample:
        seeds = self.r2[part, cost, budget, activation, depth]
        return Sample(*np.transpose([log_k_max(seeds[seed]) for seed in sorted(seeds)]))

    def free(self, depth: int) -> Sample:
        return self("free", "additive", 0.0, "relu", depth)

    def gain(self, part: str, cost: str, budget: float, activation: str, depth: int) -> Sample:
        """log k_max(depth)/k_max(shallowest)."""
        shallowest = self(part, cost, budget, activation, self.protocol.depths[0])
        return self(part, cost, budget, activation, depth) - shallowest

    def excess(self, part: str, cost: str, budget: float, activation: str) -> Sample:
        """The deepest networks' gain, beyond ReLU's."""
        deepest = self.protocol.depths[-1]
        relu = self.gain("budget", cost, budget, "relu", deepest)
        return self.gain(part, cost, budget, activation, deepest) - relu

    def mean_gain(self, cost: str, activation: str, depth: int) -> Sample:
        budgets = self.protocol.budgets(cost)
        return st.average([self.gain("budget", cost, budget, activation, depth) for budget in budgets])

    def mean_excess(self, cost: str, activation: str) -> Sample:
        return st.average([self.excess("budget", cost, b, activation) for b in self.protocol.budgets(cost)])

    def under_path(self) -> dict[tuple[str, str], list[float]]:
        """The path budgets of each part and activation, with the controls on slope last."""
        found = {("budget", name): list(self.protocol.path_budgets) for name in self.protocol.activations}
        for part, budget in self.protocol.slope_controls:
            found.setdefault((part, SLOPES[part]), []).append(budget)
        return found

    def results(self, part: str) -> list[Json]:
        return [result for s, result in self.runs if s.part == part]

    def learned(self, cost: str) -> list[tuple[Problem, Json]]:
        """The budget runs that learned their target."""
        runs = [run for run in self.runs if (run.settings.part, run.settings.cost) == ("budget", cost)]
        return [(s, result) for s, result in runs if (result["r2"] or 0) >= LEARNED]

    def badly_optimised(self, cost: str, budget: float, activation: str, depth: int) -> bool:
        """A deep ReLU network can copy a shallower one. The others get the same benefit of the doubt."""
        means = {d: self("budget", cost, budget, activation, d).mean for d in self.protocol.depths}
        return any(means[depth][1] < means[d][0] + math.log(SHORTFALL) for d in means if d < depth)


class Doubt(Enum):
    """Reasons why a flat k_max might be a failure to optimise."""

    WORSE = "the deepest networks did worse than shallower ones"
    NO_HEADROOM = "they did little better with no budget"
    UNFINISHED = "doubled steps leave room for a larger ratio"


class Finding(NamedTuple):
    verdict: Verdict
    doubts: tuple[Doubt, ...] = ()


class Question(Enum):
    """What is asked of every activation's ρ = k_max(deepest)/k_max(shallowest)."""

    SATURATES = "saturates"  # ρ < SATURATION
    BEYOND = "beyond"  # ρ exceeds both 1 and ReLU's


def saturates(gain: Sample) -> Claim:
    return Claim(gain, below=math.log(SATURATION))


def unless_flat(verdict: Verdict, question: Question, k: Ladders, cost: str, activation: str) -> Finding:
    """A verdict that depth did not help stands only if the controls leave no doubt."""
    depth, budgets = k.protocol.depths[-1], k.protocol.budgets(cost)
    if verdict != (Verdict.SUPPORTED if question == Question.SATURATES else Verdict.CONTRADICTED):
        return Finding(verdict)
    doubts = []
    if any(k.badly_optimised(cost, budget, activation, depth) for budget in budgets):
        doubts.append(Doubt.WORSE)
    if (k.free(depth) - k("budget", cost, budgets[-1], activation, depth)).mean[0] < math.log(HEADROOM):
        doubts.append(Doubt.NO_HEADROOM)
    if (activation, cost) == ("relu", "path"):
        doubled = k.gain("doubled", cost, budgets[-1], activation, depth)
        doubts += [Doubt.UNFINISHED] * (doubled.interval[1] >= math.log(SATURATION))
    return Finding(Verdict.INCONCLUSIVE if doubts else verdict, tuple(doubts))


def findings(k: Ladders) -> dict[tuple[str, str, Question], Finding]:
    """The primary claims for each cost and activation, over all budgets, Holm-corrected as one family."""
    activations, claims = k.protocol.activations, {}
    for cost, name in product(COSTS, activations):
        gain = k.mean_gain(cost, name, k.protocol.depths[-1])
        claims[cost, name, Question.SATURATES] = [saturates(gain)]
        if name != "relu" and "relu" in activations:
            claims[cost, name, Question.BEYOND] = [
                Claim(gain, above=0),
                Claim(k.mean_excess(cost, name), above=0),
            ]
    verdicts = st.judge(claims, claims)
    return {key: unless_flat(verdicts[key], key[2], k, *key[:2]) for key in claims}


def literal(k: Ladders, cost: str) -> Finding:
    """That ReLU gains nothing at all. It is not primary."""
    claim = Claim(k.mean_gain(cost, "relu", k.protocol.depths[-1]), below=0)
    return unless_flat(claim.verdict(), Question.SATURATES, k, cost, "relu")

"""From the sine study's runs to k_max, the largest frequency learned, and to ratios of it.

Everything is a Sample of logarithms, with one value for each seed, so a difference is the log of a ratio.
docs/experiments.md states these rules.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq

from experiments.sine.protocol import SLOPES, NetworkSettings, SineProtocol, SineSettings
from experiments.sine.search import LEARNED, R2ByK, bracket, next_k
from experiments.studies import Json, Run, Study

from .._statistics import Sample, average

SHORTFALL = 0.98  # A deep network that keeps less of a shallower one's k_max was badly optimised.
AT_FIXED_K = ("sweep", "witness", "rival")  # the parts whose runs belong to no search for k_max


class Search(NamedTuple):
    """The settings of one search for k_max, apart from the seed."""

    part: str
    cost: str
    budget: float
    activation: str
    depth: int


def log_k_max_bounds(r2: R2ByK) -> tuple[float, float]:
    """A lower and an upper bound on log k_max, from one seed's search.

    Between the last k that was learned and the first that was not, R² is taken as linear in log k.
    The bounds are then equal. If one of those two runs is missing, only one bound is finite.
    """
    learned, failed = bracket(r2)
    r2_learned = None if learned is None else r2[learned]
    r2_failed = None if failed is None else r2[failed]  # A run that diverged shows no limit.
    low = -math.inf if learned is None else math.log(learned)
    high = math.inf if failed is None or r2_failed is None else math.log(failed)
    if r2_learned is None or r2_failed is None:
        return low, high
    crossing = low + (high - low) * (r2_learned - LEARNED) / (r2_learned - r2_failed)
    return crossing, crossing


def least_path_cost(k: float) -> float:
    """The path V below which no ReLU network of any depth learns k.

    With ω = 2πk and m = 1 − 1/(4k), the paper shows that 1 − R² ≥ (m − 2V/ω²)₊²/m for every k > 1/4.
    """
    m = 1 - 1 / (4 * k)
    return (2 * math.pi * k) ** 2 / 2 * (m - math.sqrt((1 - LEARNED) * m))


def ceiling(budget: float) -> float:
    """No ReLU network with this path V learns any frequency above the ceiling."""
    return brentq(lambda k: least_path_cost(k) - budget, 0.25, 1 + math.sqrt(budget))


def off_target(k: float, result: Json) -> float:
    """The largest amplitude at any frequency but k, up to the training grid's Nyquist frequency."""
    return float(np.delete(result["spectrum"], round(2 * k)).max())


def load_settings(**stored: Any) -> SineSettings:
    """Only a run that trained a network has a seed."""
    return NetworkSettings(**stored) if "seed" in stored else SineSettings(**stored)


class Results:
    """A sine study's runs, and the k_max that they show."""

    def __init__(self, study: Study) -> None:
        self.protocol = SineProtocol.load(study.config)
        self.runs = study.runs(load_settings)
        self.searches: dict[Search, dict[int, R2ByK]] = {}  # the R² values of each search, by seed
        for settings, result in self.runs:
            if settings.part in AT_FIXED_K:
                continue
            search = Search(
                settings.part, settings.cost, settings.strength, settings.activation, settings.depth
            )
            seed = settings.seed if isinstance(settings, NetworkSettings) else 0
            by_seed = self.searches.setdefault(search, {})
            by_seed.setdefault(seed, {})[settings.k] = result["r2"]
        for by_seed in self.searches.values():
            if any(next_k(r2, self.protocol) is not None for r2 in by_seed.values()):
                raise LookupError("a search for k_max stops short")

    def log_k_max(self, part: str, cost: str, budget: float, activation: str, depth: int) -> Sample:
        by_seed = self.searches[Search(part, cost, budget, activation, depth)]
        bounds = [log_k_max_bounds(by_seed[seed]) for seed in sorted(by_seed)]
        low, high = np.transpose(bounds)
        return Sample(low, high, logs=True)

    def by_depth(self, part: str, cost: str, budget: float, activation: str) -> dict[float, Sample]:
        """log k_max at each of the protocol's depths at which these settings were run."""
        found: dict[float, Sample] = {}
        for depth in self.protocol.depths:
            search = Search(part, cost, budget, activation, depth)
            if search in self.searches:
                found[depth] = self.log_k_max(*search)
        return found

    def without_budget(self, depth: int) -> Sample:
        """log k_max of ReLU when nothing limits V."""
        return self.log_k_max("free", "additive", 0.0, "relu", depth)

    def depth_ratio(self, part: str, cost: str, budget: float, activation: str, depth: int) -> Sample:
        """The log of k_max at this depth, divided by k_max at the protocol's smallest depth."""
        deep = self.log_k_max(part, cost, budget, activation, depth)
        shallow = self.log_k_max(part, cost, budget, activation, self.protocol.depths[0])
        return deep - shallow

    def ratio_over_relus(self, part: str, cost: str, budget: float, activation: str) -> Sample:
        """The log of the deepest networks' depth ratio, divided by ReLU's."""
        deepest = self.protocol.depths[-1]
        own = self.depth_ratio(part, cost, budget, activation, deepest)
        relus = self.depth_ratio("budget", cost, budget, "relu", deepest)
        return own - relus

    def mean_depth_ratio(self, cost: str, activation: str, depth: int) -> Sample:
        """`depth_ratio`, averaged over the cost's budgets."""
        budgets = self.protocol.budgets(cost)
        return average([self.depth_ratio("budget", cost, budget, activation, depth) for budget in budgets])

    def mean_ratio_over_relus(self, cost: str, activation: str) -> Sample:
        """`ratio_over_relus`, averaged over the cost's budgets."""
        budgets = self.protocol.budgets(cost)
        return average([self.ratio_over_relus("budget", cost, budget, activation) for budget in budgets])

    def path_budgets_run(self) -> dict[tuple[str, str], list[float]]:
        """The path budgets of each part and activation, with the controls on slope last."""
        found = {("budget", name): list(self.protocol.path_budgets) for name in self.protocol.activations}
        for part, budget in self.protocol.slope_controls:
            found.setdefault((part, SLOPES[part]), []).append(budget)
        return found

    def runs_of(self, part: str) -> list[Run[SineSettings]]:
        return [run for run in self.runs if run.settings.part == part]

    def learned(self, cost: str) -> list[Run[SineSettings]]:
        """The runs at a budget under this cost that learned their target."""
        found = []
        for run in self.runs_of("budget"):
            r2 = run.result["r2"]
            if run.settings.cost == cost and r2 is not None and r2 >= LEARNED:
                found.append(run)
        return found

    def badly_optimised(self, cost: str, budget: float, activation: str, depth: int) -> bool:
        """Whether k_max at this depth is surely below that at a smaller depth.

        A deep ReLU network can copy a shallower one, so only bad optimisation can explain that.
        The other activations get the same benefit of the doubt.
        """
        by_depth = self.by_depth("budget", cost, budget, activation)
        _, at_most = by_depth[depth].mean
        for other_depth, other in by_depth.items():
            other_at_least, _ = other.mean
            if other_depth < depth and at_most < other_at_least + math.log(SHORTFALL):
                return True
        return False

"""From the sine study's runs to k_max, the largest frequency learned, and to ratios of it.

Everything is a Sample of logarithms, with one value for each seed, so a difference is the log of a ratio.
The depth ratio ρ is k_max of the deepest networks, divided by that of the shallowest.
docs/experiments.md states these rules.
"""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from scipy.optimize import brentq

from experiments.sine.protocol import SLOPES, NetworkSettings, SineProtocol, SineSettings
from experiments.sine.search import LEARNED, R2ByK, bracket, next_k
from experiments.studies import Json, Run, Study

from .._statistics import Sample, average

SHORTFALL = 0.98  # A deep network that keeps less of a shallower one's k_max was badly optimised.
NO_BUDGET = ("free", "additive", 0, "relu")  # the search in which nothing limits V
AT_FIXED_K = ("sweep", "witness", "rival")  # the parts whose runs belong to no search for k_max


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
    """A sine study's runs, and the k_max that they show.

    `k_max[part, cost, budget, activation, depth]` is log k_max, for each search that was run.
    """

    def __init__(self, study: Study) -> None:
        self.protocol = SineProtocol.load(study.config)
        self.runs: dict[str, list[Run[SineSettings]]] = defaultdict(list)  # by part
        searches: dict[tuple, dict[int, R2ByK]] = defaultdict(dict)  # the R² values, by seed
        for run in study.runs(load_settings):
            one = run.settings
            self.runs[one.part].append(run)
            if one.part not in AT_FIXED_K:
                by_seed = searches[one.part, one.cost, one.strength, one.activation, one.depth]
                by_seed.setdefault(getattr(one, "seed", 0), {})[one.k] = run.result["r2"]

        self.k_max = {}
        for search, by_seed in sorted(searches.items()):
            if any(next_k(r2, self.protocol) for r2 in by_seed.values()):
                raise LookupError("a search for k_max stops short")
            low, high = np.transpose([log_k_max_bounds(by_seed[seed]) for seed in sorted(by_seed)])
            self.k_max[search] = Sample(low, high, logs=True)

    def by_depth(self, *search: str | float) -> dict[float, Sample]:
        """log k_max of a part, cost, budget and activation, at each depth that was run."""
        return {key[-1]: logs for key, logs in self.k_max.items() if key[:-1] == search}

    def depth_ratio(self, cost: str, activation: str, budget: float = 0, part: str = "budget") -> Sample:
        """log ρ at one budget, or else averaged over all of the cost's."""
        depths = self.protocol.depths
        ratios = []
        for V in [budget] if budget else self.protocol.budgets(cost):
            by_depth = self.by_depth(part, cost, V, activation)
            ratios.append(by_depth[depths[-1]] - by_depth[depths[0]])
        return average(ratios)

    def over_relus(self, cost: str, activation: str, budget: float = 0, part: str = "budget") -> Sample:
        """The log of ρ divided by ReLU's."""
        return self.depth_ratio(cost, activation, budget, part) - self.depth_ratio(cost, "relu", budget)

    def path_budgets_run(self) -> dict[tuple[str, str], list[float]]:
        """The path budgets of each part and activation, with the controls on slope last."""
        found = {("budget", name): list(self.protocol.path_budgets) for name in self.protocol.activations}
        for part, budget in self.protocol.slope_controls:
            found.setdefault((part, SLOPES[part]), []).append(budget)
        return found

    def learned(self, cost: str) -> list[Run[SineSettings]]:
        """The runs at a budget under this cost that learned their target."""
        runs = self.runs["budget"]
        return [run for run in runs if run.settings.cost == cost and (run.result["r2"] or 0) >= LEARNED]

    def badly_optimised(self, cost: str, budget: float, activation: str, depth: int) -> bool:
        """Whether k_max at this depth is surely below that at a smaller depth.

        A deep ReLU network can copy a shallower one, so only bad optimisation can explain that.
        The other activations get the same benefit of the doubt.
        """
        by_depth = self.by_depth("budget", cost, budget, activation)
        _, at_most = by_depth[depth].mean
        at_least = [logs.mean[0] for other, logs in by_depth.items() if other < depth]
        return any(at_most < one + math.log(SHORTFALL) for one in at_least)

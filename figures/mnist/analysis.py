"""From the image runs to paired comparisons. docs/images.md states these rules."""

import math
from collections import defaultdict
from copy import copy
from dataclasses import replace
from itertools import product

import numpy as np

from experiments.brackets import in_effect_none, val_error, val_loss
from experiments.mnist import PROPOSED, Cell, Protocol, Settings, unregularised
from experiments.studies import Json, Run, Study, best_strength

from .. import _statistics as st
from .._statistics import Sample

BASELINES = ("l2", "adamw")
COMPARISONS = ("best", "matched")
LOGGED = ("grad_variance", "grad_variance_relative", "grad_variance_logits", "V_additive", "V_path")
METRICS = ("val_loss", "val_error", "train_error", *LOGGED)

Scores = dict[str, np.ndarray]  # for each metric, a value for each seed


def measure(run: Json, metric: str) -> float:
    """Errors in points, and logs of what is compared by ratio. NaN if the run has no such value."""
    if (value := run.get(metric.replace("error", "accuracy"))) is None:
        return math.nan
    if metric in LOGGED:
        return math.log(value) if value > 0 else math.nan
    return 100 * (1 - value) if metric.endswith("error") else value


class Cells:
    """The runs, looked up by part, cell and arm, in the order of their strengths and then their seeds."""

    def __init__(self, study: Study) -> None:
        self.protocol = Protocol.load(study.config)
        self.cells = self.protocol.cells
        # Those that the additive penalty is judged against, if it was run.
        self.baselines = [arm for arm in BASELINES if {arm, "additive"} <= set(self.protocol.arms)]
        self.runs: dict[tuple[str, Cell, str], list[Run[Settings]]] = defaultdict(list)
        for run in sorted(study.runs(Settings), key=lambda run: (run.settings.strength, run.settings.seed)):
            self.runs[run.settings.part, run.settings.cell, run.settings.arm].append(run)

    def on_proposed_grid(self) -> "Cells | None":
        """With the additive penalty held to the proposal's values of λ, if they were all run."""
        if "additive" not in self.protocol.arms or not set(PROPOSED) <= set(
            self.protocol.strengths("additive")
        ):
            return None
        held = copy(self)
        held.protocol = replace(self.protocol, grids={**self.protocol.grids, "lams": PROPOSED})
        held.runs = copy(self.runs)
        for cell in self.cells:
            runs = self.runs["sweep", cell, "additive"]
            held.runs["sweep", cell, "additive"] = [run for run in runs if run.settings.strength in PROPOSED]
        return held

    @property
    def groups(self) -> dict[str, list[Cell]]:
        """The cells of each depth, and of each activation."""
        p = self.protocol
        depths = {str(depth): [cell for cell in self.cells if cell.depth == depth] for depth in p.depths}
        return depths | {
            one: [cell for cell in self.cells if cell.activation == one] for one in p.activations
        }

    def strengths(self, cell: Cell, arm: str) -> list[float]:
        tried = {run.settings.strength for run in self.runs["sweep", cell, arm]}
        return sorted(tried | set(self.protocol.strengths(arm)))

    def results(self, cell: Cell, arm: str, strength: float) -> list[Json]:
        found = [run.result for run in self.runs["sweep", cell, arm] if run.settings.strength == strength]
        if len(found) != len(self.protocol.seeds):
            raise LookupError(f"a run of {arm} at {strength:g}")
        return found

    def chosen(self, cell: Cell, arm: str) -> list[Json]:
        """The second training of the best setting, if it had one."""
        strength = self.best(cell, arm)
        return [run.result for run in self.runs["test", cell, arm] if run.settings.strength == strength]

    def scores(self, cell: Cell, arm: str, strength: float) -> Scores:
        results = self.results(cell, arm, strength)
        return {metric: np.array([measure(result, metric) for result in results]) for metric in METRICS}

    def failed(self, cell: Cell, arm: str, strength: float) -> np.ndarray:
        """For each seed, whether its run diverged or collapsed."""
        return np.array([result["status"] != "ok" for result in self.results(cell, arm, strength)])

    def trained(self, among: list[Cell], arm: str, strength: float, metric: str) -> np.ma.MaskedArray:
        """A row for each cell and a column for each seed, with the failed runs masked."""
        values = [self.scores(cell, arm, strength)[metric] for cell in among]
        return np.ma.masked_invalid(np.where([self.failed(c, arm, strength) for c in among], np.nan, values))

    def best(self, cell: Cell, arm: str) -> float:
        return best_strength(self.runs["sweep", cell, arm], val_error)

    def lowest_loss(self, cell: Cell, arm: str) -> float:
        return best_strength(self.runs["sweep", cell, arm], val_loss)

    def at_edge(self, cell: Cell, arm: str) -> bool:
        grid = self.strengths(cell, arm)
        return grid != [0] and self.best(cell, arm) in (grid[0], grid[-1])

    def at_open_edge(self, cell: Cell, arm: str) -> bool:
        """At an edge, other than a weak one that is in effect no regulariser."""
        runs, free = (self.runs["sweep", cell, one] for one in (arm, unregularised(arm)))
        best = self.best(cell, arm)
        closed = best == self.strengths(cell, arm)[0] and in_effect_none(runs, best, free)
        return self.at_edge(cell, arm) and not closed

    def at_best(self, cell: Cell, arm: str) -> Scores:
        """With "test_error", which is NaN where there was no test run."""
        tests = self.chosen(cell, arm) or [{}] * len(self.protocol.seeds)
        errors = np.array([measure(run, "test_error") for run in tests])
        return self.scores(cell, arm, self.best(cell, arm)) | {"test_error": errors}

    def matched(self, cell: Cell, arms: tuple[str, str]) -> list[Scores] | None:
        """Both arms at the lowest validation loss that both reach, or None if any seed has no such loss."""
        found: list[Scores] = [defaultdict(lambda: np.empty(0)) for _ in arms]
        for seed in self.protocol.seeds:
            sweeps = [[r for s, r in self.runs["sweep", cell, arm] if s.seed == seed] for arm in arms]
            branches = [rising_branch(results) for results in sweeps]
            losses = [[result["val_loss"] for result in branch] for branch in branches]
            if not all(losses) or (target := max(map(min, losses))) > min(map(max, losses)):
                return None
            for (scores, branch, loss), m in product(zip(found, branches, losses, strict=True), METRICS):
                scores[m] = np.append(scores[m], np.interp(target, loss, [measure(r, m) for r in branch]))
        return found

    def differences(self, arm: str, baseline: str, how: str) -> dict[Cell, Scores]:
        """arm − baseline in each cell, at each one's "best" setting or at "matched" validation loss."""
        result, arms = {}, (arm, baseline)
        for cell in self.cells:
            pair = [self.at_best(cell, one) for one in arms] if how == "best" else self.matched(cell, arms)
            if pair:
                result[cell] = {metric: pair[0][metric] - pair[1][metric] for metric in pair[0]}
        return result


def rising_branch(runs: list[Json]) -> list[Json]:
    """From the run of lowest validation loss to stronger settings, while they train and the loss rises."""
    losses = [run["val_loss"] if run["status"] == "ok" else math.inf for run in runs]
    start = stop = int(np.argmin(losses))
    while stop + 1 < len(runs) and losses[stop] < losses[stop + 1] < math.inf:
        stop += 1
    return runs[start : stop + 1] if losses[start] < math.inf else []


def pooled(cells: list[Scores], metric: str) -> Sample:
    """The mean over cells, seed by seed, so that seeds stay the independent units."""
    return st.average([Sample.exact(scores[metric]) for scores in cells])

"""From the image runs to paired differences. docs/experiments.md states these rules.

As in `experiments.mnist`, an arm is one of the methods compared, and a cell is one architecture.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from copy import copy
from dataclasses import replace

import numpy as np

from experiments.mnist.brackets import in_effect_none, val_error
from experiments.mnist.protocol import EVERY_ARM, PROPOSED, Cell, ImageProtocol, ImageSettings, unregularised
from experiments.studies import Json, Run, Study, best_strength

from .._statistics import Sample, average

DATA_NAMES = {"mnist": "MNIST", "fashion-mnist": "Fashion-MNIST", "mnist-sample": "the bundled MNIST sample"}
BASELINES = ("l2", "adamw")
# Two methods are compared each at its best strength, and again at a matched validation loss.
COMPARISONS = ("best", "matched")
# These are held as logarithms, so that a difference is a ratio.
LOGGED = ("grad_variance", "grad_variance_relative", "grad_variance_logits", "V_additive", "V_path")
METRICS = ("val_loss", "val_error", "train_error", *LOGGED)

Scores = dict[str, np.ndarray]  # for each metric, a value for each seed


def data_name(protocol: ImageProtocol) -> str:
    name = DATA_NAMES.get(protocol.data, protocol.data)
    if protocol.label_noise:
        name += f", {100 * protocol.label_noise:g}% of labels redrawn"
    return name


def label(arm: str) -> str:
    return EVERY_ARM[arm].label


def measure(result: Json, metric: str) -> float:
    """One run's value: an error in percent, the log of a `LOGGED` metric, or NaN if the run has none."""
    value = result.get(metric.replace("error", "accuracy"))
    if value is None:
        return math.nan
    if metric in LOGGED:
        return math.log(value) if value > 0 else math.nan
    if metric.endswith("error"):
        return 100 * (1 - value)
    return value


def unmasked_mean(values: np.ndarray) -> float:
    """NaN if every value is masked."""
    return float(np.ma.filled(values.mean(), np.nan))


def pooled(per_cell: Iterable[Scores], metric: str) -> Sample:
    """The mean over architectures, seed by seed, so that seeds stay the independent units."""
    return average([Sample.exact(scores[metric], logs=metric in LOGGED) for scores in per_cell])


class Results:
    """A study's runs, looked up by architecture and method, in the order of their strengths and seeds."""

    def __init__(self, study: Study) -> None:
        self.protocol = ImageProtocol.load(study.config)
        self.cells = self.protocol.cells
        self.sweep_runs: dict[tuple[Cell, str], list[Run[ImageSettings]]] = defaultdict(list)
        self.test_runs: dict[tuple[Cell, str], list[Run[ImageSettings]]] = defaultdict(list)
        for run in sorted(
            study.runs(ImageSettings), key=lambda run: (run.settings.strength, run.settings.seed)
        ):
            part = self.sweep_runs if run.settings.part == "sweep" else self.test_runs
            part[run.settings.cell, run.settings.arm].append(run)

    @property
    def baselines(self) -> list[str]:
        """The methods that the additive penalty is judged against. There are none if it was not run."""
        if "additive" not in self.protocol.arms:
            return []
        return [arm for arm in BASELINES if arm in self.protocol.arms]

    def at_depth(self, depth: int) -> list[Cell]:
        return [cell for cell in self.cells if cell.depth == depth]

    def on_original_grid(self) -> "Results | None":
        """These results with the additive penalty held to the original grid, or None if that was not run."""
        if "additive" not in self.protocol.arms:
            return None
        if not set(PROPOSED) <= set(self.protocol.strengths("additive")):
            return None
        held = copy(self)
        held.protocol = replace(self.protocol, grids={**self.protocol.grids, "lams": PROPOSED})
        held.sweep_runs = copy(self.sweep_runs)
        for cell in self.cells:
            runs = self.sweep_runs[cell, "additive"]
            held.sweep_runs[cell, "additive"] = [run for run in runs if run.settings.strength in PROPOSED]
        return held

    # One method at one strength.

    def strengths(self, cell: Cell, arm: str) -> list[float]:
        """The protocol's grid, and what the search added to it."""
        tried = {run.settings.strength for run in self.sweep_runs[cell, arm]}
        return sorted(tried | set(self.protocol.strengths(arm)))

    def seeds(self, cell: Cell, arm: str, strength: float) -> list[Json]:
        """The sweep's result for each seed."""
        found = [run.result for run in self.sweep_runs[cell, arm] if run.settings.strength == strength]
        if len(found) != len(self.protocol.seeds):
            raise LookupError(f"a run of {arm} at {strength:g}")
        return found

    def scores(self, cell: Cell, arm: str, strength: float) -> Scores:
        seeds = self.seeds(cell, arm, strength)
        return {metric: np.array([measure(result, metric) for result in seeds]) for metric in METRICS}

    def failed(self, cell: Cell, arm: str, strength: float) -> np.ndarray:
        """For each seed, whether its run diverged or collapsed."""
        return np.array([result["status"] != "ok" for result in self.seeds(cell, arm, strength)])

    def without_failures(
        self, cells: list[Cell], arm: str, strength: float, metric: str
    ) -> np.ma.MaskedArray:
        """A row for each architecture and a column for each seed, with the failed runs masked."""
        values = [self.scores(cell, arm, strength)[metric] for cell in cells]
        failed = [self.failed(cell, arm, strength) for cell in cells]
        return np.ma.masked_invalid(np.where(failed, np.nan, values))

    def against_none(self, cells: list[Cell], arm: str, strength: float) -> list[Scores]:
        """The scores, less those with no regulariser. A collapsed run counts at the values that it has."""
        return [less(self.scores(cell, arm, strength), self.scores(cell, "none", 0.0)) for cell in cells]

    # One method at its best strength.

    def best(self, cell: Cell, arm: str) -> float:
        """The strength with the lowest mean validation error."""
        return best_strength(self.sweep_runs[cell, arm], val_error)

    def tested(self, cell: Cell, arm: str) -> list[Json]:
        """The test runs' results at the best strength. There are none if that was not trained again."""
        best = self.best(cell, arm)
        return [run.result for run in self.test_runs[cell, arm] if run.settings.strength == best]

    def at_best(self, cell: Cell, arm: str) -> Scores:
        """The scores at the best strength, with a "test_error" that is NaN if there was no test run."""
        scores = self.scores(cell, arm, self.best(cell, arm))
        test_errors = [measure(result, "test_error") for result in self.tested(cell, arm)]
        scores["test_error"] = np.array(test_errors or [math.nan] * len(self.protocol.seeds))
        return scores

    def at_open_edge(self, cell: Cell, arm: str) -> bool:
        """Whether the best strength ends its grid. A weak end that is in effect no regulariser is closed."""
        best = self.best(cell, arm)
        grid = self.strengths(cell, arm)
        if best == grid[0]:
            free = self.sweep_runs[cell, unregularised(arm)]
            return best > 0 and not in_effect_none(self.sweep_runs[cell, arm], best, free)
        return best == grid[-1]

    # Two methods.

    def at_matched_loss(self, cell: Cell, arms: tuple[str, str]) -> list[Scores] | None:
        """Each method's scores at the lowest validation loss that both reach, found seed by seed.

        The result is None if some seed has no such loss, since nothing is extrapolated.
        """
        matched = [{metric: np.empty(len(self.protocol.seeds)) for metric in METRICS} for _ in arms]
        for place, seed in enumerate(self.protocol.seeds):
            branches = []
            for arm in arms:
                along_grid = [run.result for run in self.sweep_runs[cell, arm] if run.settings.seed == seed]
                branches.append(rising_branch(along_grid))
            if not all(branches):
                return None
            loss = max(branch[0]["val_loss"] for branch in branches)
            if any(branch[-1]["val_loss"] < loss for branch in branches):
                return None
            for scores, branch in zip(matched, branches, strict=True):
                losses = [result["val_loss"] for result in branch]
                for metric in METRICS:
                    scores[metric][place] = np.interp(loss, losses, [measure(one, metric) for one in branch])
        return matched

    def differences(self, arm: str, baseline: str, comparison: str) -> dict[Cell, Scores]:
        """The scores of `arm` less those of `baseline`, in each architecture that has this comparison."""
        differences = {}
        for cell in self.cells:
            pair: list[Scores] | None
            if comparison == "best":
                pair = [self.at_best(cell, arm), self.at_best(cell, baseline)]
            else:
                pair = self.at_matched_loss(cell, (arm, baseline))
            if pair is not None:
                differences[cell] = less(*pair)
        return differences


def less(first: Scores, second: Scores) -> Scores:
    return {metric: first[metric] - second[metric] for metric in first}


def rising_branch(along_grid: list[Json]) -> list[Json]:
    """The result of lowest validation loss, and those at stronger settings while the loss keeps rising.

    A failed run ends the branch. If every run failed, it is empty.
    """
    losses = [result["val_loss"] if result["status"] == "ok" else math.inf for result in along_grid]
    first = int(np.argmin(losses))
    if losses[first] == math.inf:
        return []
    last = first
    while last + 1 < len(losses) and losses[last] < losses[last + 1] < math.inf:
        last += 1
    return along_grid[first : last + 1]

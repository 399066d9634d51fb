"""One arm on one split: choose its strength on held-out rows, perhaps reweight, refit and test."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import refvarnorm as rv
from refvarnorm.diagnostics import costs

from ..arms import Arm
from ..studies import Json
from ._data import Rows, Split

DROPPED = 0.01  # reweighting drops a column that has less than this share of the largest importance
FLAT = 0.01  # a network has collapsed if its outputs spread less than this, the target's spread being 1
KEEPS = (0.3, 0.1, 0.03, 0.01, 0.003)  # the shares of the weights that pruning leaves


def half_decades(first: float) -> tuple[float, ...]:
    """Eleven values of the series 1, 3, 10, 30, ..., so that every method has as many to choose from."""
    start = round(2 * math.log10(first))
    return tuple(float(f"{(1, 3)[i % 2]}e{i // 2}") for i in range(start, start + 11))


def search(grid: Sequence[float], error: Callable[[float], float]) -> float:
    """Try every other value, and then the best one's neighbours until both are worse.

    The last but one is always tried, as a narrow optimum often lies just short of collapse.
    """
    errors: dict[int, float] = {}
    wanted = {*range(0, len(grid) - 1, 2), max(0, len(grid) - 2)}
    while wanted:
        errors |= {i: error(grid[i]) for i in wanted}
        best = min(sorted(errors), key=errors.__getitem__)
        wanted = {best - 1, best + 1}.intersection(range(len(grid))).difference(errors)
    return grid[best]


def shares(importances: np.ndarray) -> list[float]:
    """To three digits, which keeps a study small."""
    return [float(f"{share:.3g}") for share in importances / (importances.sum() or 1)]


class Trial(NamedTuple):
    strength: float
    scales: np.ndarray  # of the inputs
    error: float  # on the held-out rows
    status: str
    importances: np.ndarray


@dataclass(frozen=True)
class Trainer:
    """Every arm has the same start, batches and optimiser, and every cost the same ramp."""

    split: Split
    arm: Arm
    width: int
    steps: int
    batch_size: int
    lr: float

    def fit(self, rows: Rows, strength: float, scales: np.ndarray) -> rv.Network:
        """A fresh network, trained on the inputs times `scales`, which are then folded into it."""
        kept, classes, seed = np.flatnonzero(scales), self.split.classes, self.split.seed
        net = rv.train(
            rv.Network.random(len(kept), classes or 1, self.width, 2, "relu", seed).astype("float32"),
            rows.x[:, kept] * scales[kept], rows.y,
            self.arm.objective("cross_entropy" if classes else "mse", strength),
            self.arm.optimizer(rv.AdamW(self.lr, (0.9, 0.99), schedule="cosine"), strength),
            self.steps, self.batch_size, seed, lam_ramp=self.steps // 3, record_every=self.steps,
        ).network  # fmt: skip
        u = np.zeros((self.width, len(scales)), np.float32)
        u[:, kept] = net.arrays["u1"] * scales[kept]
        return rv.Network(net.arrays | {"u1": u})

    def trial(self, strength: float, scales: np.ndarray) -> Trial:
        try:
            net = self.fit(self.split.inner, strength, scales)
        except FloatingPointError:
            return Trial(strength, scales, math.inf, "diverged", np.zeros_like(scales))
        error = self.split.error(rv.forward(net, self.split.held_out.x, "numba"), self.split.held_out)
        return Trial(strength, scales, error, self.status(net), rv.slope_bound(net).sum(axis=0))

    def status(self, net: rv.Network) -> str:
        return (
            "collapsed"
            if rv.forward(net, self.split.train.x[:256], "numba").std(axis=0).max() < FLAT
            else "ok"
        )

    def tune(self, grid: Sequence[float], scales: np.ndarray) -> tuple[Trial, list[Trial]]:
        """The best trial, and all of them."""
        trials: dict[float, Trial] = {}
        best = search(grid, lambda one: trials.setdefault(one, self.trial(one, scales)).error)
        return trials[best], [trials[strength] for strength in sorted(trials)]

    def run(self, grid: Sequence[float], rounds: int, first: float) -> Json:
        """With several rounds, `first` is the strength that the arm chose without reweighting."""
        ones = np.ones(self.split.train.x.shape[1], np.float32)
        tuned = [self.tune(grid if rounds == 1 else [first], ones)]
        while len(tuned) < rounds and (w := tuned[-1][0].importances).any():
            scales = np.sqrt(w / w.max()) * (w >= DROPPED * w.max())
            tuned.append(self.tune(grid, scales.astype(np.float32)))
        chosen = min(range(len(tuned)), key=lambda i: tuned[i][0].error)
        best, curve = tuned[chosen][0], [[t.strength, t.error, t.status] for t in tuned[-1][1]]
        result = {"chosen": best.strength, "round": chosen + 1, "curve": curve}
        try:
            net = self.fit(self.split.train, best.strength, best.scales)
        except FloatingPointError:
            return {"status": "diverged"} | result
        test = self.split.test
        result |= self.split.tested(rv.forward(net, test.x, "numba")) | costs(net)
        result["importances"] = shares(rv.slope_bound(net).sum(axis=0))
        result["pruned"] = [self.split.error(rv.forward(rv.prune(net, keep), test.x), test) for keep in KEEPS]
        return {"status": self.status(net)} | result

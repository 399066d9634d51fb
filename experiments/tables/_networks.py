"""One regulariser on one split: choose its strength on held-out rows, perhaps reweight, refit and test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import refvarnorm as rv
from refvarnorm.diagnostics import costs

from ..arms import Arm
from ..studies import Json
from ._search import search
from ._splitting import Rows, Split
from .protocol import DROPPED

DEPTH = 2
FLAT = 0.01  # a network has collapsed if its outputs spread less than this, the target's spread being 1


def importances(net: rv.Network) -> np.ndarray:
    """For each input, the part of the path V that starts there."""
    return rv.slope_bound(net).sum(axis=0)


class Candidate(NamedTuple):
    """One setting, and how a network trained with it did on the held-out rows."""

    strength: float
    scales: np.ndarray  # by which the inputs are multiplied
    error: float
    status: str
    importances: np.ndarray


class Round(NamedTuple):
    """One search for the strength, at fixed scales of the inputs."""

    best: Candidate
    tried: list[Candidate]  # from the weakest to the strongest


@dataclass(frozen=True)
class Trainer:
    """Every regulariser has the same start, batches and optimiser, and every cost the same ramp."""

    split: Split
    arm: Arm
    width: int
    steps: int
    batch_size: int
    lr: float

    def fit(self, rows: Rows, strength: float, scales: np.ndarray) -> rv.Network:
        """A fresh network, trained on the inputs times `scales`, which are then folded into it."""
        kept = np.flatnonzero(scales)
        n_out = self.split.classes or 1
        loss = "cross_entropy" if self.split.classes else "mse"
        start = rv.Network.random(len(kept), n_out, self.width, DEPTH, "relu", self.split.seed)
        adam = rv.AdamW(self.lr, (0.9, 0.99), schedule="cosine")
        net = rv.train(
            start.astype("float32"),
            rows.x[:, kept] * scales[kept],
            rows.y,
            self.arm.objective(loss, strength),
            self.arm.optimizer(adam, strength),
            self.steps,
            self.batch_size,
            self.split.seed,
            lam_ramp=self.steps // 3,
            record_every=self.steps,
        ).network
        first_layer = np.zeros((self.width, len(scales)), np.float32)
        first_layer[:, kept] = net.arrays["u1"] * scales[kept]
        return rv.Network(net.arrays | {"u1": first_layer})

    def status(self, net: rv.Network) -> str:
        outputs = rv.forward(net, self.split.train.x[:256], "numba")
        return "collapsed" if outputs.std(axis=0).max() < FLAT else "ok"

    def candidate(self, strength: float, scales: np.ndarray) -> Candidate:
        try:
            net = self.fit(self.split.inner, strength, scales)
        except FloatingPointError:
            return Candidate(strength, scales, math.inf, "diverged", np.zeros_like(scales))
        held_out = self.split.held_out
        error = self.split.error(rv.forward(net, held_out.x, "numba"), held_out)
        return Candidate(strength, scales, error, self.status(net), importances(net))

    def tune(self, grid: Sequence[float], scales: np.ndarray) -> Round:
        tried: dict[float, Candidate] = {}

        def error(strength: float) -> float:
            tried[strength] = self.candidate(strength, scales)
            return tried[strength].error

        best = search(grid, error)
        return Round(tried[best], [tried[strength] for strength in sorted(tried)])

    def tune_in_rounds(self, grid: Sequence[float], rounds: int, first: float) -> list[Round]:
        """Each later round scales the inputs by their importances in the round before."""
        unscaled = np.ones(self.split.train.x.shape[1], np.float32)
        done = [self.tune(grid if rounds == 1 else [first], unscaled)]
        while len(done) < rounds:
            w = done[-1].best.importances
            if not w.any():
                break
            scales = np.where(w >= DROPPED * w.max(), np.sqrt(w / w.max()), 0)
            done.append(self.tune(grid, scales.astype(np.float32)))
        return done

    def run(self, grid: Sequence[float], rounds: int, first: float) -> Json:
        """The run's result. With several rounds, `first` is the strength chosen without reweighting."""
        done = self.tune_in_rounds(grid, rounds, first)
        best_round = min(range(len(done)), key=lambda place: done[place].best.error)
        best = done[best_round].best
        tuning = {
            "chosen": best.strength,
            "round": best_round + 1,
            "curve": [[one.strength, one.error, one.status] for one in done[-1].tried],
        }
        try:
            net = self.fit(self.split.train, best.strength, best.scales)
        except FloatingPointError:
            return {"status": "diverged", **tuning}
        return {
            "status": self.status(net),
            **tuning,
            **self.split.tested(rv.forward(net, self.split.test.x, "numba")),
            **costs(net),
            "importances": self.split.shares(importances(net)),
        }

"""Training one network on encoded rows, and cross-validating one choice of hyperparameters."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy.special import log_softmax

from ..evaluation import forward
from ..network import Network
from ..settings import AdamW, Objective
from ..training import train

ADAM = AdamW(1e-2, (0.9, 0.99), schedule="cosine")
NO_ROWS = np.arange(0)


class Candidate(NamedTuple):
    """A choice of hyperparameters, with a network for each fold and its outputs on that fold's rows."""

    lam: float
    scales: np.ndarray  # of the inputs, with a row for each fold. A scale of 0 drops the input.
    networks: list[Network]
    outputs: np.ndarray
    loss: float


@dataclass(frozen=True)
class Fitter:
    """The encoded training rows, and all that stays the same from one network to the next."""

    x: np.ndarray
    y: np.ndarray  # standardised targets of shape (n, n_out), or labels of shape (n,)
    weights: np.ndarray
    folds: list[np.ndarray]  # the rows that each fold holds out
    n_out: int
    cost: str
    widths: list[int]
    activation: str
    seed: int
    n_jobs: int | None
    say: Callable[[str], None]

    @property
    def classifies(self) -> bool:
        return self.y.ndim == 1

    @property
    def held_out(self) -> np.ndarray:
        return np.concatenate(self.folds)

    def network(
        self, lam: float, scales: np.ndarray, left_out: np.ndarray, effort: float, seed: int
    ) -> Network:
        """Train on the inputs times `scales`, and then fold the scales into the first layer.

        `effort` multiplies the number of steps.
        """
        rows = np.delete(np.arange(len(self.x)), left_out)
        kept = np.flatnonzero(scales)
        scales = scales.astype(np.float32)
        x = self.x[np.ix_(rows, kept)]
        x *= scales[kept]

        loss = "cross_entropy" if self.classifies else "mse"
        if self.cost == "l2":
            objective = Objective(loss)
            optimizer = replace(ADAM, weight_decay=lam, decoupled=False)
        else:
            objective = Objective(loss, self.cost, lam)
            optimizer = ADAM
        steps = math.ceil(effort * 600 * math.sqrt(len(self.x) / 500))
        run = train(
            self.start(len(kept), seed),
            x,
            self.y[rows],
            objective,
            optimizer,
            steps,
            batch_size=64,
            seed=seed,
            lam_ramp=steps // 3,
            record_every=steps,
            sample_weight=self.weights[rows],
        )
        u = np.zeros((self.widths[0], len(scales)), np.float32)
        u[:, kept] = run.network.arrays["u1"] * scales[kept]
        return Network(run.network.arrays | {"u1": u}, self.activation)

    def start(self, n_in: int, seed: int) -> Network:
        depth = len(self.widths)
        near_identity = 1 / depth if depth > 2 else None  # or a deep network's path V starts huge
        net = Network.random(
            n_in, self.n_out, self.widths, None, self.activation, seed, scale=1.5, near_identity=near_identity
        )
        return net.astype("float32")

    def networks(self, jobs: Iterable[tuple[Any, ...]]) -> list[Network]:
        """A network for each tuple of `network`'s arguments. Training frees the interpreter, so threads do."""
        return Parallel(self.n_jobs, require="sharedmem")(delayed(self.network)(*job) for job in jobs)

    def cross_validate(self, lam: float, scales: np.ndarray, what: str) -> Candidate:
        """`scales` is one row for all folds, or has a row for each."""
        scales = np.broadcast_to(scales, (len(self.folds), self.x.shape[1]))
        networks = self.networks(
            (lam, scales[k], fold, 1, self.seed + k) for k, fold in enumerate(self.folds)
        )
        outputs = np.vstack(
            [forward(net, self.x[fold], "numba") for net, fold in zip(networks, self.folds, strict=True)]
        )
        loss = self.loss(outputs)
        self.say(f"{what}, lam={lam:.2g}: held-out loss {loss:.4g}")
        return Candidate(lam, scales, networks, outputs, loss)

    def loss(self, outputs: np.ndarray) -> float:
        """The mean squared error or the log loss of outputs for the held-out rows."""
        rows = self.held_out
        outputs = outputs.astype(np.float64)
        if self.classifies:
            losses = -log_softmax(outputs, axis=1)[np.arange(len(rows)), self.y[rows]]
        else:
            losses = np.mean((outputs - self.y[rows]) ** 2, axis=1)
        return float(np.average(losses, weights=self.weights[rows]))

"""The recipe: choose λ, reweight the columns, and average the networks that do best together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..bounds import slope_bound
from ..network import Network
from ._fitting import NO_ROWS, Candidate, Fitter
from .encoding import Encoding

GRID = (1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6)
MEMBERS = 8


class Fit(NamedTuple):
    networks: list[Network]
    candidates: list[Candidate]
    outputs: np.ndarray  # of the ensemble's hyperparameters, on the held-out rows


def fit(fitter: Fitter, encoding: Encoding, lams: Sequence[float] | None) -> Fit:
    grid = sorted(lams or GRID, reverse=True)
    candidates = walk(fitter, grid, np.ones(len(encoding.inputs)), 3e-3, "all columns")
    for _ in range(2):
        leader = best(candidates)
        scales = np.array([reweighted(net, encoding.sources) for net in leader.networks])
        candidates += walk(fitter, grid, scales, leader.lam, "reweighted columns")
    chosen = mixture(fitter, candidates)
    fitter.say(f"fitting {MEMBERS} networks on all rows")
    jobs = [
        (one.lam, np.median(one.scales, axis=0), NO_ROWS, 1.5, fitter.seed + 10 + i)
        for i, one in enumerate(chosen)
    ]
    return Fit(fitter.networks(jobs), candidates, np.mean([one.outputs for one in chosen], axis=0))


def best(candidates: Sequence[Candidate]) -> Candidate:
    return min(candidates, key=lambda one: one.loss)


def walk(fitter: Fitter, grid: list[float], scales: np.ndarray, near: float, what: str) -> list[Candidate]:
    start = int(np.argmin(np.abs(np.log(np.add(grid, 1e-30) / (near + 1e-30)))))
    tried = [fitter.cross_validate(grid[start], scales, what)]
    for side in (grid[start + 1 :], grid[:start][::-1]):
        for lam in side:
            tried.append(fitter.cross_validate(lam, scales, what))
            if best(tried) is not tried[-1]:
                break
        if best(tried) is not tried[0]:
            break
    return tried


def reweighted(net: Network, sources: np.ndarray) -> np.ndarray:
    w = np.bincount(sources, slope_bound(net).sum(axis=0))[sources] + 1e-30
    w /= w.max()
    return np.sqrt(w) * (w >= 0.01)


def mixture(fitter: Fitter, candidates: list[Candidate]) -> list[Candidate]:
    """A candidate for each member. Each in turn is the one that most lowers the held-out loss of their mean."""
    chosen: list[Candidate] = []

    def loss_with(candidate: Candidate) -> float:
        return fitter.loss(np.mean([one.outputs for one in (*chosen, candidate)], axis=0))

    for _ in range(MEMBERS):
        chosen.append(min(candidates, key=loss_with))
    return chosen

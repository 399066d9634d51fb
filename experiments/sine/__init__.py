"""The largest frequency that a network learns at a fixed V, by depth and activation."""

import argparse
import math
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

import refvarnorm as rv
from refvarnorm.diagnostics import costs
from refvarnorm.network import shapes

from .. import _options, studies
from .._sweep import Sweep, save_networks, sweeping
from ..arms import ARMS
from ..protocols import DepthProtocol, flag, positive, whole
from ..studies import Json, digest
from . import _targets
from ._rescaling import rescaled

POINTS_PER_PERIOD, MIN_POINTS = 16, 64
DENSER = 4  # held-out points for each training point. It is even, so the two grids share no point.
START_SCALE = 20.0  # divided by the depth, as are the learning rate and the noise on the identity
BETAS = (0.94, 0.95)  # gradients shrink as V falls, and a long memory of them would stall the steps
MAX_K = 64
LEARNED = 0.9  # the held-out R² at which a frequency counts as learned
COSTS = ("additive", "path")
# Controls that part an activation's steepest slope from its homogeneity, by the `part` of their runs.
SLOPES = {"steep": "steep_relu", "gentle": "gentle_gelu"}
Ladder = dict[float, float | None]  # R² by k, and None where the run diverged


@dataclass(frozen=True, kw_only=True)
class Problem(studies.Settings):
    """All that the convex optimum depends on. With the arm "budget", the strength is V under `cost`."""

    part: str
    cost: str
    activation: str
    depth: int
    k: float = 0.0  # until a ladder's rung is chosen
    target: str = ""  # a hash of the values of another target than the sine

    @property
    def work(self) -> int:
        return self.steps * self.depth


@dataclass(frozen=True, kw_only=True)
class Settings(Problem):
    width: int
    batch_size: int | None
    lr: float
    seed: int


def frequency(text: str) -> float:
    k = positive(text)
    if (2 * k) % 1 or k > MAX_K:
        raise argparse.ArgumentTypeError(f"got {text!r}; expected a multiple of 0.5, at most {MAX_K}")
    return k


@dataclass(frozen=True, kw_only=True)
class Protocol(DepthProtocol):
    additive_budgets: tuple[float, ...] = flag(positive, "V")
    path_budgets: tuple[float, ...] = flag(positive, "V")
    ks: tuple[float, ...] = flag(frequency, "K", "frequencies to climb in search of k_max")
    refine: int = flag(whole(0, 10), "N", "bisections after the first failure")
    sweep_ks: tuple[float, ...] = flag(frequency, "K", "frequencies of the λ sweep")
    target: str = flag(str, "FILE.py:FUNCTION", "fit FUNCTION(x, k) in place of sin(2πkx)", default="")
    witness_k: float = flag(frequency, "K", "the frequency of the rescaling witness", default=0.0)
    converse: bool = False  # earlier studies have only the steep control, at the largest budget

    def budgets(self, cost: str) -> tuple[float, ...]:
        return {"additive": self.additive_budgets, "path": self.path_budgets}[cost]

    @property
    def slope_controls(self) -> list[tuple[str, float]]:
        """The part and the path budget of each."""
        low, top = self.path_budgets[0], self.path_budgets[-1]
        return list(product(SLOPES, sorted({low, top}))) if self.converse else [("steep", top)]

    def cell(self, part: str, cost: str, budget: float, depth: int, seed: int) -> Settings:
        return Settings(
            part=part, arm="budget", cost=cost, strength=budget, activation="relu", depth=depth,
            width=self.width, steps=self.steps, batch_size=self.batch_size, lr=self.lr, seed=seed,
        )  # fmt: skip


PAPER = Protocol(
    preset="paper", activations=("relu", "gelu", "silu"), depths=(2, 4, 8), width=128,
    seeds=(0, 1, 2, 3, 4, 5), steps=3000, batch_size=None, lr=0.08,
    additive_budgets=(1.0, 3.0), path_budgets=(80.0, 160.0, 320.0), ks=(1.0, 2.0, 4.0, 8.0, 12.0), refine=2,
    sweep_ks=(1.0, 2.0, 4.0), grids={"decays": (0.1, 1.0), "l2s": (1e-5, 1e-3)}, witness_k=8.0, converse=True,
)  # fmt: skip
QUICK = replace(
    PAPER, preset="quick", seeds=(100,), steps=1500, additive_budgets=(3.0,), path_budgets=(80.0,),
    ks=(1.5, 2.5, 4.0), refine=1, sweep_ks=(2.0,), grids={"decays": (1.0,), "l2s": (1e-3,)}, witness_k=4.0,
)  # fmt: skip


def midpoints(n: int) -> np.ndarray:
    return (2 * np.arange(n) + 1) / n - 1


def points(k: float) -> int:
    return max(MIN_POINTS, round(2 * k * POINTS_PER_PERIOD))


def wave(k: float, x: np.ndarray) -> np.ndarray:
    return np.sin(2 * np.pi * k * x)


class Values(NamedTuple):
    """The target at one k, on the training grid and on the held-out one."""

    train: np.ndarray
    held_out: np.ndarray


def sample(target: _targets.Target, k: float) -> Values:
    return Values(target(k, midpoints(points(k))), target(k, midpoints(DENSER * points(k))))


def score(k: float, f: np.ndarray, y: np.ndarray) -> Json:
    """Measure f against y on the held-out grid. Entry j of the spectrum is the amplitude at j/2."""
    spectrum = np.abs(np.fft.rfft(f)) * 2 / len(f)
    spectrum[0] /= 2
    places = 3 - round(math.log10(y.std()))
    return {
        "status": "ok" if f.std() > 0.01 * y.std() else "collapsed",
        "r2": 1 - np.mean((f - y) ** 2) / y.var(),
        "amplitude": spectrum[round(2 * k)],
        "spectrum": spectrum[: len(f) // DENSER // 2 + 1].round(places + 2),
        "curve": f[::DENSER].round(places),
    }


def convex_optimum(x: np.ndarray, y: np.ndarray, budget: float) -> np.ndarray:
    """The best fit to y at x of any one-hidden-layer ReLU network, of any width, with path V ≤ budget.

    That is least squares over budget·(the convex hull of ±atoms). Kinks at x, 0 and ±1 suffice,
    since any other atom agrees at x with a mixture of its neighbours. The nearest point of a hull
    to y is a non-negative least-squares problem, whose solution is then scaled to sum to 1.
    """
    t = np.concatenate([x, [-1, 0, 1]])
    ramps = (x[:, None] - t) / (1 + np.abs(t))
    atoms = np.column_stack([np.maximum(ramps, 0), np.maximum(-ramps, 0), np.ones(len(x))])
    corners = budget * np.hstack([atoms, -atoms])
    system = np.vstack([corners - y[:, None], np.ones(corners.shape[1])])
    weights = nnls(system, np.eye(len(system))[-1], maxiter=100 * corners.shape[1])[0]
    return corners @ weights / weights.sum()


def fit(s: Settings, x: np.ndarray, y: np.ndarray) -> rv.Network:
    """Every arm has the same start, which is already near the identity."""
    scale, noise = START_SCALE / s.depth, 1 / s.depth
    start = rv.Network.random(
        1, 1, s.width, s.depth, s.activation, s.seed, scale=scale, knots=True, near_identity=noise
    ).astype("float32")
    adam = rv.AdamW(s.lr / s.depth, BETAS, schedule="cosine")
    if s.arm == "budget":
        objective, ramp = rv.Objective(cost=s.cost, budget=s.strength), 0
    else:
        arm = ARMS[s.arm]
        objective, ramp = arm.objective("mse", s.strength), arm.ramp(s.steps)
        adam = arm.optimizer(adam, s.strength)
    return rv.train(
        start, x, y, objective, adam, s.steps, s.batch_size, s.seed, lam_ramp=ramp, record_every=s.steps
    ).network.astype("float64")


def network(settings: Settings, targets: dict[float, Values]) -> rv.Network:
    y = targets[settings.k].train
    if settings.part != "witness":
        return fit(settings, midpoints(len(y)), y)
    free = replace(settings, arm="none", strength=0.0, width=max(1, settings.width - 1))
    return rescaled(fit(free, midpoints(len(y)), y), settings.strength)


def run(settings: Problem, targets: dict[float, Values]) -> Json:
    y = targets[settings.k].held_out
    x, drawn = midpoints(len(y)), {"target_curve": y[::DENSER]} if settings.target else {}
    if not isinstance(settings, Settings):
        return score(settings.k, convex_optimum(x, y, settings.strength), y)
    try:
        trained = network(settings, targets)
        return score(settings.k, rv.forward(trained, x)[:, 0], y) | costs(trained) | drawn
    except FloatingPointError as error:
        return {"status": "diverged", "error": str(error), "r2": None, "amplitude": None} | drawn


def ladders(p: Protocol) -> list[Problem]:
    """The cells whose k_max is wanted: those at fixed budgets, and then the controls."""
    cells: list[Problem] = []
    for seed, cost in product(p.seeds, COSTS):
        for activation, depth, budget in product(p.activations, p.depths, p.budgets(cost)):
            cells.append(replace(p.cell("budget", cost, budget, depth, seed), activation=activation))
        for depth in sorted({p.depths[0], p.depths[-1]} if cost == "path" else {p.depths[0]}):
            doubled = p.cell("doubled", cost, p.budgets(cost)[-1], depth, seed)
            cells.append(replace(doubled, steps=2 * p.steps))
    for seed in p.seeds:
        cells += [p.cell("shallow", "path", budget, 1, seed) for budget in p.path_budgets]
        for depth in p.depths:
            for part, budget in p.slope_controls:
                cells.append(replace(p.cell(part, "path", budget, depth, seed), activation=SLOPES[part]))
            cells.append(replace(p.cell("free", "additive", 0.0, depth, seed), arm="none"))
    exact = Problem(part="convex", arm="budget", cost="path", strength=0, activation="relu", depth=1, steps=1)
    return cells + [replace(exact, strength=budget) for budget in p.path_budgets]


def penalty_sweep(p: Protocol) -> list[Problem]:
    return [
        replace(p.cell("sweep", "additive", strength, depth, seed), arm=arm, activation=activation, k=k)
        for seed, activation, depth, k, arm in product(p.seeds, p.activations, p.depths, p.sweep_ks, p.arms)
        for strength in p.strengths(arm)
    ]


def witnesses(p: Protocol) -> list[Settings]:
    """At the smallest additive budget: a network trained freely and then rescaled, and one trained there."""
    return [
        replace(p.cell(part, "additive", p.additive_budgets[0], 2, seed), k=p.witness_k)
        for seed, part in product(p.seeds, ("witness", "rival"))
        if p.witness_k
    ]


def bracket(r2: Ladder) -> tuple[float | None, float | None]:
    """The first k that is not learned, and before it the last that is. Either may not exist."""
    failed = min((k for k, score in r2.items() if score is None or score < LEARNED), default=None)
    return max((k for k in r2 if failed is None or k < failed), default=None), failed


def next_k(r2: Ladder, p: Protocol) -> float | None:
    """Climb `ks` to the first k that is not learned, then halve the gap below it, `refine` times."""
    learned, failed = bracket(r2)
    if failed is None:
        return next((k for k in p.ks if k not in r2), None)
    k = max(1, round(2 * math.sqrt((learned or failed / 4) * failed))) / 2
    return k if k not in r2 and len(r2.keys() - set(p.ks)) < p.refine else None


def reachable(p: Protocol) -> list[float]:
    """Every k that a run might need, wherever its ladder first fails."""
    ks = {*p.sweep_ks, *(one.k for one in witnesses(p))}
    for limit in np.arange(0, p.ks[-1] + 0.5, 0.5):
        r2: Ladder = {}
        while k := next_k(r2, p):
            r2[k] = float(k <= limit)
        ks |= r2.keys()
    return sorted(ks)


def climb(sweep: Sweep, p: Protocol, keys: dict[float, str]) -> dict[Problem, Ladder]:
    """Train every ladder a rung at a time. The first round takes the λ sweep and the witnesses along."""
    found: dict[Problem, Ladder] = {cell: {} for cell in ladders(p)}
    extra = [*penalty_sweep(p), *witnesses(p)]
    while rungs := {cell: replace(cell, k=k) for cell, r2 in found.items() if (k := next_k(r2, p))}:
        later = sum(cell.work * max(0, len(p.ks) + p.refine - len(found[cell]) - 2) for cell in rungs)
        runs = [replace(one, target=keys.get(one.k, "")) for one in [*rungs.values(), *extra]]
        for cell, (rung, result) in zip(rungs, sweep.run(runs, later), strict=False):
            found[cell][rung.k] = result["r2"]
        extra = []
    return found


def chosen(found: dict[Problem, Ladder]) -> dict[Settings, str]:
    """A name for each budget run, at the largest k that it learned or else the smallest that it tried."""
    names = {}
    for s, r2 in found.items():
        k = bracket(r2)[0] or min(r2)
        if isinstance(s, Settings) and s.part == "budget" and r2[k] is not None:
            names[replace(s, k=k)] = (
                f"{s.activation}-depth{s.depth}-{s.cost}-{s.strength:g}-k{k:g}-seed{s.seed}"
            )
    return names


def main(argv: list[str] | None = None) -> None:
    from figures.output import publish

    about = f"{__doc__} Each network's learning rate is --lr divided by its depth."
    p, command = _options.parse("sine", about, [QUICK, PAPER], argv)
    shapes(1, 1, p.width, p.depths[-1])
    other = "target" in command.given
    target = _targets.load(p.target) if other else wave
    targets = {k: sample(target, k) for k in reachable(p)}
    keys = {k: digest(np.concatenate(values).tolist()) for k, values in targets.items() if other}
    name = f"sine-{p.target.rpartition(':')[2]}" if other else "sine"
    folder = command.out or Path("results", f"{name}-{p.preset}")
    with sweeping("sine", replace(p, target=Path(p.target).name), command, folder, run, targets) as sweep:
        found = climb(sweep, p, keys)
    if command.save_networks:
        save_networks(chosen(found), command, folder, network, targets)
    publish(sweep.study, folder)

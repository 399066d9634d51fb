"""Time whole float32 training steps against the peers, on one pinned core: python -m benchmarks.speed."""

import argparse
import itertools
import os
import time
from importlib.metadata import version

import numpy as np
from scipy.stats import gmean
from threadpoolctl import threadpool_info, threadpool_limits

from . import contenders
from .contenders import Problem, Trainer

PEERS = {
    "JAX": contenders.jax_scan,
    "eager": lambda p: contenders.pytorch(p, compiled=False),
    "compile": lambda p: contenders.pytorch(p, compiled=True),
}
SAME_STEP = 1e-2  # the largest relative difference between two contenders' first three updates


def pin() -> None:
    """JAX and PyTorch size their thread pools by the cores that they may use, so this comes first."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    threadpool_limits(1)


def disagreement(p: Problem, peer: Trainer) -> float:
    ours, theirs = contenders.ours(p)(3), peer(3)
    gap = sum(np.sum((ours[key] - theirs[key]) ** 2) for key in theirs)
    return float(np.sqrt(gap / sum(np.sum((ours[key] - p.net.arrays[key]) ** 2) for key in ours)))


def race(trainers: dict[str, Trainer], steps: int, rounds: int) -> dict[str, np.ndarray]:
    """Seconds a step, in each of several interleaved rounds that follow one warm-up round."""
    seconds: dict[str, list[float]] = {name: [] for name in trainers}
    for _, (name, trainer) in itertools.product(range(rounds + 1), trainers.items()):
        start = time.perf_counter()
        trainer(steps)
        seconds[name].append((time.perf_counter() - start) / steps)
    return {name: np.array(times[1:]) for name, times in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    pin()
    print(", ".join(f"{name} {version(name)}" for name in ("numba", "scipy", "jax", "torch")))
    print("BLAS kernels:", *{pool.get("architecture", "") for pool in threadpool_info()}, end="\n\n")
    columns = [f"{name} ÷ ours" for name in args.peers] + ["ours ÷ BLAS", "path ÷ ours", "budget ÷ ours"]
    print(
        f"| shape | activation | depth | ours, µs | {' | '.join(columns)} |\n|{'---|' * (4 + len(columns))}"
    )
    table, worst_gap = [], 0.0
    for shape, activation, depth in itertools.product(
        ("sine", "images"), ("relu", "gelu", "silu"), (2, 4, 8)
    ):
        p = contenders.problem(shape, activation, depth)
        peers = {name: PEERS[name](p) for name in args.peers}
        for name, peer in peers.items():
            gap = disagreement(p, peer)
            if not gap < SAME_STEP:
                raise SystemExit(
                    f"{name} takes a different step on {shape}, {activation}, {depth}: {gap:.1e}"
                )
            worst_gap = max(worst_gap, gap)
        own = {
            "ours": contenders.ours(p),
            "BLAS": contenders.products(p),
            "path": contenders.ours(p, cost="path", lam=contenders.LAM),
            "budget": contenders.ours(p, cost="path", budget=320),
        }
        t = race(own | peers, 600 // depth, args.rounds)
        pairs = [(name, "ours") for name in peers] + [("ours", "BLAS"), ("path", "ours"), ("budget", "ours")]
        table.append([np.median(t[above] / t[below]) for above, below in pairs])
        label = f"{shape} | {activation} | {depth} | {1e6 * np.median(t['ours']):.0f}"
        print(f"| {label} | {' | '.join(f'{ratio:.2f}' for ratio in table[-1])} |", flush=True)
    worst = [
        min(ratios) if i < len(args.peers) else max(ratios) for i, ratios in enumerate(np.transpose(table))
    ]
    for label, ratios in (("geometric mean", gmean(table)), ("worst cell", worst)):
        print(f"| **{label}** | | | | {' | '.join(f'**{ratio:.2f}**' for ratio in ratios)} |")
    print(f"\nThe peers' first three updates differ from ours by at most {worst_gap:.1e} of their length.")


if __name__ == "__main__":
    main()

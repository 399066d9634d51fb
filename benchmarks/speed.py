"""Time whole float32 training steps against the peers, on one pinned core: python -m benchmarks.speed."""

import argparse
import os
import time
from collections.abc import Iterator
from importlib.metadata import version

import numpy as np
from scipy.stats import gmean
from threadpoolctl import threadpool_info, threadpool_limits

import refvarnorm as rv

from . import bounds, contenders
from .contenders import LAM, MAX_STEPS, Problem, Trainer

PEERS = {"JAX": contenders.jax_scan, "PyTorch": contenders.torch_compiled}
DATA = ("sine", "mnist", "fashion-mnist", "table")
SAME_STEP = 1e-2  # the largest relative difference between two contenders' first three updates
ROUND = 2e10  # multiply-adds in one round of timing


def pin() -> None:
    """Keep to one core. JAX and PyTorch size their thread pools by the cores allowed, so this comes first."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    threadpool_limits(1)


def problems(name: str, args: argparse.Namespace) -> Iterator[Problem]:
    """The problems on one data set: one for each depth and activation."""
    width = 128
    depths = args.depths
    batch = args.batch or 128
    if name == "sine":
        batch = args.batch or 256
        x = np.linspace(-1, 1, batch, dtype=np.float32)[:, None]
        y = np.sin(8 * np.pi * x)
        n_out = 1
        objective = rv.Objective(lam=LAM)
    elif name == "table":
        width = 64
        depths = [2]
        x = np.random.default_rng(0).normal(size=(10 * batch, 60)).astype(np.float32)
        y = np.sin(x[:, :1]) + x[:, 1:2] * x[:, 2:3]
        n_out = 1
        objective = rv.Objective(cost="path", lam=LAM)
    else:
        images = rv.datasets.load(name)
        x = images.x_train[:10_000]
        y = images.y_train[:10_000]
        n_out = 10
        objective = rv.Objective("cross_entropy", lam=LAM)
    width = args.width or width
    for depth in depths:
        for activation in args.activations:
            net = rv.Network.random(x.shape[1], n_out, width, depth, activation, knots=name == "sine")
            yield Problem(net.astype("float32"), x, y, objective, batch)


def require_same_steps(p: Problem, name: str, peer: Trainer) -> None:
    """Stop unless the peer's first three steps end where ours do."""
    ours = contenders.ours(p)(3)
    theirs = peer(3)
    squared_gap = sum(np.sum((ours[key] - theirs[key]) ** 2) for key in theirs)
    squared_length = sum(np.sum((ours[key] - p.net.arrays[key]) ** 2) for key in ours)
    gap = np.sqrt(squared_gap / squared_length)
    if not gap < SAME_STEP:
        raise SystemExit(f"{name}'s first updates differ from ours by {gap:.1e} of their length")


def race(trainers: dict[str, Trainer], steps: int, rounds: int) -> dict[str, np.ndarray]:
    """Seconds a step, in each of several interleaved rounds that follow one warm-up round."""
    seconds: dict[str, list[float]] = {name: [] for name in trainers}
    for _ in range(1 + rounds):
        for name, trainer in trainers.items():
            start = time.perf_counter()
            trainer(steps)
            seconds[name].append((time.perf_counter() - start) / steps)
    return {name: np.array(times[1:]) for name, times in seconds.items()}


def _time_problem(data: str, p: Problem, args: argparse.Namespace) -> dict[str, np.ndarray]:
    trainers = {}
    for name in args.peers:
        trainers[name] = PEERS[name](p)
        require_same_steps(p, name, trainers[name])
    trainers["BLAS alone"] = bounds.blas_products(p)
    trainers["peak"] = bounds.peak(p)
    trainers["ours"] = contenders.ours(p)
    if data == "table" and p.net.activation == "relu":
        trainers["scikit-learn"] = contenders.sklearn_mlp(p)
    work = bounds.multiply_adds(p) + 5e6  # with an allowance for the rest of a step
    steps = round(ROUND / work, -1)  # a multiple of ten, which is whole epochs of the table
    return race(trainers, int(np.clip(steps, 20, MAX_STEPS)), args.rounds)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--data", nargs="+", choices=DATA, default=DATA)
    parser.add_argument("--activations", nargs="+", default=["relu", "gelu", "silu"])
    parser.add_argument("--depths", nargs="+", type=int, default=[2, 8])
    parser.add_argument("--width", type=int, help="default: 128, and 64 for the table")
    parser.add_argument("--batch", type=int, help="default: 128, and 256 for the sine")
    parser.add_argument("--rounds", type=int, default=5)
    return parser.parse_args()


def _print_row(*entries: object) -> None:
    """A row of a Markdown table."""
    print("|", " | ".join(map(str, entries)), "|", flush=True)


def main() -> None:
    args = _arguments()
    pin()
    print(", ".join(f"{name} {version(name)}" for name in ("numba", "scipy", "jax", "torch", "scikit-learn")))
    print("BLAS kernels:", *{pool.get("architecture", "") for pool in threadpool_info()})
    others = [*args.peers, "BLAS alone", "peak"]
    headings = ["data", "activation", "depth", "ours, µs", *(f"{name} ÷ ours" for name in others)]
    _print_row(*headings)
    print("|" + "---|" * len(headings))

    table = []
    peak_rates = []
    notes = []
    for data in args.data:
        for p in problems(data, args):
            seconds = _time_problem(data, p, args)
            ratios = {name: np.median(times / seconds["ours"]) for name, times in seconds.items()}
            table.append([ratios[name] for name in others])
            peak_rates.append(bounds.multiply_adds(p) / np.median(seconds["peak"]))
            if "scikit-learn" in ratios:
                notes.append(
                    f"scikit-learn's MLPRegressor ÷ ours, on the table: {ratios['scikit-learn']:.2f}"
                )
            microseconds = f"{1e6 * np.median(seconds['ours']):.0f}"
            _print_row(
                data, p.net.activation, p.net.depth, microseconds, *(f"{ratio:.2f}" for ratio in table[-1])
            )

    summaries = {"geometric mean": gmean(table), "lowest": np.min(table, axis=0)}
    for label, summary in summaries.items():
        _print_row(f"**{label}**", "", "", "", *(f"**{ratio:.2f}**" for ratio in summary))
    _, lanes = bounds.widest()
    billions = np.median(peak_rates) / 1e9
    print(f"\nPeak: {billions:.0f} billion multiply-adds a second, on {32 * lanes}-bit vectors")
    print(*notes)


if __name__ == "__main__":
    main()

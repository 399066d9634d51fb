"""Time whole float32 training steps against the peers: python -m benchmarks.speed."""

import argparse
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import version

import joblib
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
MIN_STEPS = 30
# The width, depth and activations of the wide shapes, which run on the sine and on Fashion-MNIST.
WIDE = [(width, 4, activation) for width in (512, 1024) for activation in ("relu", "gelu")]


def pin() -> None:
    """Keep to one core. JAX and PyTorch size their thread pools by the cores allowed, so this comes first."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    threadpool_limits(1)


def problems(name: str, args: argparse.Namespace) -> Iterator[Problem]:
    """The problems on one data set: one for each depth and activation, and then the wide ones."""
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
    shapes = [(args.width or width, depth, activation) for depth in depths for activation in args.activations]
    if name in ("sine", "fashion-mnist") and not args.width:
        shapes += [shape for shape in WIDE if shape[-1] in args.activations]
    for width, depth, activation in shapes:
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
            time.sleep(0.02)  # so that the last contender's threads have stopped spinning
            start = time.perf_counter()
            trainer(steps)
            seconds[name].append((time.perf_counter() - start) / steps)
    return {name: np.array(times[1:]) for name, times in seconds.items()}


def steps_for(p: Problem) -> int:
    work = bounds.multiply_adds(p) + 5e6  # with an allowance for the rest of a step
    steps = round(ROUND / work, -1)  # a multiple of ten, which is whole epochs of the table
    return int(np.clip(steps, MIN_STEPS, MAX_STEPS))


def _time_problem(data: str, p: Problem, args: argparse.Namespace) -> dict[str, np.ndarray]:
    cores = joblib.cpu_count()
    trainers = {name: PEERS[name](p) for name in args.peers}
    if cores > 1 and "JAX" in trainers:
        trainers["sharded JAX"] = contenders.jax_scan(p, sharded=True)
    for name, peer in trainers.items():
        require_same_steps(p, name, peer)

    if cores > 1:
        trainers["one thread"] = contenders.ours(p, threads=1)
        trainers["all threads"] = contenders.ours(p, threads=cores)
    else:
        trainers["BLAS alone"] = bounds.blas_products(p)
        trainers["peak"] = bounds.peak(p)
        if data == "table" and p.net.activation == "relu":
            trainers["scikit-learn"] = contenders.sklearn_mlp(p)
    trainers["ours"] = contenders.ours(p)
    seconds = race(trainers, steps_for(p), args.rounds)
    if "sharded JAX" in seconds:
        seconds["JAX"] = min(seconds["JAX"], seconds["sharded JAX"], key=np.median)
    return seconds


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all-cores", action="store_true", help="default: pin everything to one")
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--data", nargs="+", choices=DATA, default=DATA)
    parser.add_argument("--activations", nargs="+", default=["relu", "gelu", "silu"])
    parser.add_argument("--depths", nargs="+", type=int, default=[2, 8])
    parser.add_argument("--width", type=int, help="default: 128, 64 for the table, and some of 512 and 1,024")
    parser.add_argument("--batch", type=int, help="default: 128, and 256 for the sine")
    parser.add_argument("--rounds", type=int, default=5)
    return parser.parse_args()


def _print_row(*entries: object) -> None:
    """A row of a Markdown table."""
    print("|", " | ".join(map(str, entries)), "|", flush=True)


def main() -> None:
    args = _arguments()
    if not args.all_cores:
        pin()
    cores = joblib.cpu_count()
    print(", ".join(f"{name} {version(name)}" for name in ("numba", "scipy", "jax", "torch", "scikit-learn")))
    print(f"Cores: {cores}. BLAS kernels:", *{pool.get("architecture", "") for pool in threadpool_info()})
    others = [*args.peers, *(["one thread"] if cores > 1 else ["BLAS alone", "peak"])]
    pairs = [(name, "ours") for name in others]
    if cores > 1:
        pairs.append(("one thread", "all threads"))
    headings = ["data", "width", "depth", "activation", "ours, µs", *(" ÷ ".join(pair) for pair in pairs)]
    _print_row(*headings)
    print("|" + "---|" * len(headings))

    table = []
    by_width = defaultdict(list)
    notes = []
    for data in args.data:
        for p in problems(data, args):
            seconds = _time_problem(data, p, args)
            ratios = [np.median(seconds[top] / seconds[bottom]) for top, bottom in pairs]
            table.append(ratios)
            by_width[p.net.width].append(ratios[-1])
            if "scikit-learn" in seconds:
                ratio = np.median(seconds["scikit-learn"] / seconds["ours"])
                billions = bounds.multiply_adds(p) / np.median(seconds["peak"]) / 1e9
                notes.append(f"On the table, scikit-learn's MLPRegressor ÷ ours is {ratio:.2f}.")
                notes.append(f"The peak is {billions:.0f} billion multiply-adds a second.")
            shape = data, p.net.width, p.net.depth, p.net.activation
            _print_row(*shape, f"{1e6 * np.median(seconds['ours']):.0f}", *(f"{one:.2f}" for one in ratios))

    summaries = {"geometric mean": gmean(table), "lowest": np.min(table, axis=0)}
    for label, summary in summaries.items():
        _print_row(f"**{label}**", "", "", "", "", *(f"**{ratio:.2f}**" for ratio in summary))
    if cores > 1:
        notes += [_scaling(width, gmean(gains), cores) for width, gains in sorted(by_width.items())]
    print("", *notes, sep="\n")


def _scaling(width: int, gain: float, cores: int) -> str:
    """Amdahl's law, with all that threads do not speed up counted as serial."""
    serial = np.clip((cores / gain - 1) / (cores - 1), 0, 1)
    on_eight = 1 / (serial + (1 - serial) / 8)
    return (
        f"At width {width}, {cores} threads are {gain:.2f} times as fast as one. "
        f"That is a serial share of {serial:.0%}, and an estimated {on_eight:.1f} times on eight cores."
    )


if __name__ == "__main__":
    main()

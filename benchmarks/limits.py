"""Start-up, late steps, scaling, memory, recording and two workers: python -m benchmarks.limits."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from itertools import product
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

import refvarnorm as rv
from experiments import _image_runs, _sine_runs, _workers, mnist, sine

from .contenders import problem

FIRST_STEP = """
import refvarnorm as rv
rv.train(rv.Network.random(1, 1).astype("float32"), [[0.]], [1.], rv.Objective(lam=1e-4), rv.AdamW(), 1)
"""
# As large as MNIST, and read as it would be. The parent makes the file, so that only real use is measured.
FULL_SIZE = """
import resource, sys, refvarnorm as rv
data = rv.datasets.load(sys.argv[1])
net = rv.Network.random(784, 10, depth=8, activation="gelu")
objective = rv.Objective("cross_entropy", lam=1e-4)
run = rv.train(net, data.x_train, data.y_train, objective, rv.AdamW(), 20, 128, 0, (data.x_test, data.y_test))
rv.gradient_variance(run.network, data.x_train, data.y_train, "cross_entropy")
status = open("/proc/self/status").read() if sys.platform == "linux" else ""
print(int(status.split("VmHWM:")[1].split()[0]) * 1024 if status else resource.getrusage(0).ru_maxrss)
"""


def start_up(scratch: str) -> str:
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-c", FIRST_STEP], env=os.environ | {"NUMBA_CACHE_DIR": scratch}, check=True
        )
        seconds.append(time.perf_counter() - start)
    return f"first use {seconds[0]:.1f} s; a later process {np.median(seconds[1:]):.2f} s"


def late_steps(activation: str) -> float:
    """The time of steps near 10,000 over that of steps near 100, at λ = 1e-2."""
    p, times = problem("sine", activation, 4), [time.perf_counter()]

    def stamp(_: rv.Network) -> dict[str, float]:
        times.append(time.perf_counter())
        return {}

    rv.train(p.net, p.x, p.y, rv.Objective(lam=1e-2), rv.AdamW(), 10_000, record_every=25, monitor=stamp)
    return float(np.median(np.diff(times)[-8:]) / np.median(np.diff(times)[1:9]))


def cost(samples: int = 1000, steps: int = 100, depth: int = 3) -> np.ndarray:
    """Seconds, and peak bytes."""
    net = rv.Network.random(128, 1, depth=depth, activation="gelu").astype("float32")
    x = np.random.default_rng(0).random((samples, 128), np.float32)
    tracemalloc.start()
    start = time.perf_counter()
    rv.train(net, x, x[:, 0], rv.Objective(lam=1e-4), rv.AdamW(), steps)
    result = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array(result)


def full_size(scratch: str) -> float:
    path, rng = Path(scratch, "images.npz"), np.random.default_rng(0)
    x, y = rng.integers(0, 256, (70_000, 28, 28), np.uint8), rng.integers(0, 10, 70_000)
    np.savez(path, x_train=x[:60_000], y_train=y[:60_000], x_test=x[60_000:], y_test=y[60_000:])
    return int(subprocess.check_output([sys.executable, "-c", FULL_SIZE, path])) / 1e6


def recording(preset: str, activation: str, depth: int) -> float:
    """The share of an image run's training that is spent outside the optimiser's steps."""
    from refvarnorm._backends.compiled import CompiledStepper

    sample, config = rv.datasets.load("mnist-sample"), mnist.PRESETS[preset]
    data = rv.datasets.Dataset(np.tile(sample.x_train, (6, 1)), np.tile(sample.y_train, 6))
    config = config | {"pixels": 784, "data_digest": "", "sweep_size": config["train_size"]}
    seconds = {"advance": 0.0, "train": 0.0}

    def timed(owner: object, name: str) -> Any:
        function = getattr(owner, name)

        def wrapper(*args: Any, **options: Any) -> Any:
            start = time.perf_counter()
            result = function(*args, **options)
            seconds[name] += time.perf_counter() - start
            return result

        return mock.patch.object(owner, name, wrapper)

    with timed(CompiledStepper, "advance"), timed(rv, "train"):
        _image_runs.run(mnist.settings(config, "sweep", (activation, depth), "additive", 1e-4)[0], data)
    return 1 - seconds["advance"] / seconds["train"]


def sweep_seconds(jobs: int) -> float:
    """With the workers' start-up."""
    runs = sine.penalty_sweep(sine.QUICK | {"steps": 2000})
    start = time.perf_counter()
    with _workers.local(_sine_runs.run, None, jobs) as mapper:
        list(mapper(sorted(runs, key=lambda run: -run["depth"])))
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        print("Start-up:", start_up(scratch))
        print(f"Peak memory on 60,000 images, float64, depth 8: {full_size(scratch):.0f} MB")
    threadpool_limits(1)
    cost()
    print("Step 10,000 ÷ step 100:", *(f"{name} {late_steps(name):.2f}" for name in ("relu", "gelu", "silu")))
    for name, value in (("samples", 10_000), ("steps", 1000), ("depth", 30)):
        seconds, memory = cost(**{name: value}) / cost()
        print(f"10× the {name}: {seconds:.1f}× the time, {memory:.1f}× the memory")
    recording("quick", "relu", 2)  # loads the kernel that scores
    for preset in mnist.PRESETS:
        shares = [recording(preset, *cell) for cell in product(("relu", "gelu", "silu"), (2, 4, 8))]
        print(f"Recording in a {preset} image run: {min(shares):.1%} to {max(shares):.1%}")
    print(f"Two workers ÷ one: {sweep_seconds(1) / sweep_seconds(2):.2f}× as fast")


if __name__ == "__main__":
    main()

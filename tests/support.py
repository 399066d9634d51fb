import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import refvarnorm as rv

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
PLUGIN = ROOT / "examples" / "plugin.py"
ACTIVATIONS = [name for name in rv.reference.ACTIVATIONS if name not in ("steep_relu", "gentle_gelu")]
BACKENDS = ["numpy", "numba", "autograd"]
ENV = os.environ | {"PYTHONPATH": str(ROOT)}


def network(n_in=3, n_out=2, width=4, depth=None, activation="gelu", seed=0):
    """Unlike a fresh network, it has no zero bias and no two equal scales."""
    net, rng = rv.Network.random(n_in, n_out, width, depth, activation, seed), np.random.default_rng(seed + 1)
    for key, array in net.arrays.items():
        if key[0] in "br":
            array += rng.normal(0.1, 0.4, array.shape)
    return net


def data(net, loss="mse", n=6, seed=0):
    rng = np.random.default_rng(seed + 2)
    y = rng.normal(size=(n, net.n_out)) if loss == "mse" else rng.integers(0, net.n_out, n)
    return rng.normal(size=(n, net.n_in)), y


def flat(arrays):
    return np.concatenate([arrays[key].ravel() for key in sorted(arrays)]).astype(np.float64)


def gap(got, want):
    """The largest difference, as a share of the largest entry."""
    return np.abs(flat(got) - flat(want)).max() / np.abs(flat(want)).max()


def python(*args, **options):
    options = {"env": ENV, "capture_output": True, "text": True, "timeout": 600} | options
    return subprocess.run([sys.executable, *map(str, args)], **options)


def start(*args, **options):
    options = {"env": ENV, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen([sys.executable, *map(str, args)], start_new_session=True, **options)


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def macros(study):
    """The study's named values, as they are printed."""
    from figures import _report, output

    return {key: _report.text(value) for key, value in output.analyse(study).values.items()}

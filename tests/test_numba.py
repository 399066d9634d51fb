"""What can go wrong around compiled code."""

import shutil
import signal

import numpy as np
import pytest
from support import ENV, ROOT, python, start

import refvarnorm as rv
from refvarnorm._backends import compiled, scalars

PREDICT = """
import refvarnorm as rv
net = rv.Network({"u1": [[1]], "b1": [0], "r1": [0], "a": [[1]], "b_out": [0]})
print(rv.forward(net, [[3]], "numba")[0, 0])
"""


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(
        ROOT / "refvarnorm", tmp_path / "refvarnorm", ignore=shutil.ignore_patterns("__pycache__")
    )
    env = {name: value for name, value in ENV.items() if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    return {"cwd": tmp_path, "env": env | {"PYTHONPATH": str(tmp_path)}}


def test_cold_starts_at_once_and_then_an_edit_to_a_callee(copy):
    processes = [start("-c", PREDICT, **copy) for _ in range(4)]
    assert [process.communicate(timeout=600) for process in processes] == [("3.0\n", "")] * 4
    folder = copy["cwd"] / "refvarnorm" / "_backends"
    assert list(folder.glob("__pycache__/*.nbc"))
    source = (folder / "passes.py").read_text()
    (folder / "passes.py").write_text(source.replace("else gain * g", "else 2 * gain * g"))
    assert python("-c", PREDICT, **copy).stdout == "6.0\n"


def test_nowhere_to_cache(copy):
    """A file where each folder should be stops even root, whom permissions do not."""
    blocked = copy["cwd"] / "refvarnorm" / "_backends" / "__pycache__"
    blocked.touch()
    copy["env"]["HOME"] = str(blocked)
    result = python("-c", PREDICT, **copy)
    assert (result.stdout, result.stderr) == ("3.0\n", "")


def test_the_numpy_backend_imports_no_compiler_and_no_framework():
    code = """
import sys, refvarnorm as rv
rv.train(rv.Network.random(1, 1), [[0.]], [1.], rv.Objective(), rv.AdamW(), 2, backend="numpy")
rv.conformance.check(lambda case: {"V": 0})
print(sorted({"numba", "torch", "jax", "matplotlib", "experiments", "figures"} & set(sys.modules)))
"""
    assert python("-c", code).stdout == "[]\n"


def test_ctrl_c_stops_a_run_that_would_take_days():
    code = """
import signal, numpy as np, refvarnorm as rv
signal.signal(signal.SIGINT, signal.default_int_handler)
problem = rv.Network.random(1, 1), np.ones(256), np.ones(256), rv.Objective(), rv.AdamW()
rv.train(*problem, steps=1)
print("training", flush=True)
rv.train(*problem, steps=10**9)
"""
    process = start("-c", code)
    try:
        assert process.stdout.readline() == "training\n"
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
    finally:
        process.kill()


@pytest.mark.skipif(not scalars.X86, reason="subnormals are flushed only on x86, where they are slow")
def test_moments_of_dead_units_never_go_subnormal():
    net = rv.Network.random(1, 1, 8, 1).astype("float32")
    x = np.zeros((1, 1), np.float32)  # no unit is active, so every moment only decays
    stepper = compiled.CompiledStepper(net, x, x, rv.Objective(), rv.AdamW())
    stepper.state.m[:] = 1
    stepper.advance(0, np.zeros((2000, 1), np.int64), np.zeros(2000), np.zeros(2000))
    assert not stepper.state.m.any()
    assert np.float32(1e-38) / np.float32(100) > 0  # the caller's arithmetic is as it was

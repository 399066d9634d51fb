"""What can go wrong around compiled code."""

import shutil
import signal

import numpy as np
import pytest
from support import ENV, ROOT, data, network, python, start

import refvarnorm as rv
from refvarnorm._backends import Job, compiled, vectors

PREDICT = """
import refvarnorm as rv
net = rv.Network({"u1": [[1]], "b1": [0], "r1": [-99], "a": [[1]], "b_out": [0]}, "silu")
print(round(rv.forward(net, [[1000]], "numba")[0, 0]))
"""
SIGMOID_1, SIGMOID_2 = "731\n", "881\n"  # 1000·sigmoid(1000 s), for the smallest s and for twice that
TRAIN = """
import hashlib, numpy as np, refvarnorm as rv
x = np.linspace(-1, 1, 128)
for activation, cost in (("relu", "additive"), ("gelu", "path"), ("silu", "path")):
    net = rv.Network.random(1, 1, 72, 2, activation, knots=True).astype("float32")
    run = rv.train(net, x, np.sin(6 * x), rv.Objective(cost=cost, lam=1e-4), rv.AdamW(0.01), 200)
    print(hashlib.sha256(b"".join(z.tobytes() for z in run.network.arrays.values())).hexdigest())
"""


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(
        ROOT / "refvarnorm", tmp_path / "refvarnorm", ignore=shutil.ignore_patterns("__pycache__")
    )
    env = {name: value for name, value in ENV.items() if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    return {"cwd": tmp_path, "env": env | {"PYTHONPATH": str(tmp_path)}}


def edit(copy, name, old, new):
    path = copy["cwd"] / "refvarnorm" / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.slow
def test_the_process_that_compiles_gets_the_bits_of_later_ones(copy):
    first, second = (python("-c", TRAIN, **copy).stdout for _ in range(2))
    assert first == second and len(first.split()) == 3


@pytest.mark.slow
def test_cold_starts_at_once_and_then_a_damaged_cache_and_an_edit(copy):
    processes = [start("-c", PREDICT, **copy) for _ in range(3)]
    assert [process.communicate(timeout=600) for process in processes] == [(SIGMOID_1, "")] * 3
    for kind in ("nbc", "nbi"):
        (cached,) = copy["cwd"].rglob(f"*.{kind}")
        cached.write_bytes(b"")
        assert python("-c", PREDICT, **copy).stdout == SIGMOID_1 and cached.stat().st_size
    edit(copy, "reference.py", "MIN_SCALE = 1e-3", "MIN_SCALE = 2e-3")
    assert python("-c", PREDICT, **copy).stdout == SIGMOID_2
    edit(copy, "_backends/activations.py", "logistic(s * g)", "logistic(s * g / 2)")
    assert python("-c", PREDICT, **copy).stdout == SIGMOID_1


@pytest.mark.slow
def test_nowhere_to_cache(copy):
    """A file where each folder should be stops even root, whom permissions do not."""
    blocked = copy["cwd"] / "refvarnorm" / "_backends" / "__pycache__"
    blocked.touch()
    copy["env"]["HOME"] = str(blocked)
    result = python("-c", PREDICT, **copy)
    assert (result.stdout, result.stderr) == (SIGMOID_1, "")


@pytest.mark.slow
def test_a_full_quota(copy):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    assert python("-c", limit + PREDICT, **copy).stdout == SIGMOID_1


def test_the_compiler_switched_off():
    last = python("-c", PREDICT, env=ENV | {"NUMBA_DISABLE_JIT": "1"}).stderr.splitlines()[-1]
    assert "unset NUMBA_DISABLE_JIT" in last


@pytest.mark.slow
def test_the_other_vector_width(copy):
    """LLVM splits or joins vectors to suit the processor, so any machine can check both."""
    edit(copy, "_backends/vectors.py", "VECTOR_BYTES = ", f"VECTOR_BYTES = {96 - vectors.VECTOR_BYTES}  # ")
    for name in ("support.py", "test_gradients.py"):
        shutil.copy(ROOT / "tests" / name, copy["cwd"])
    result = python("-m", "pytest", "-k", "awkward", **copy)
    assert result.returncode == 0, result.stdout[-2000:]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_skipping_zeros_changes_no_bit(dtype):
    """Dense rows beside them send the sparse rows down the dense route."""
    net = network(150, 3, 136, activation="gelu").astype(dtype)
    x = data(net, n=200)[0]
    x[:40] *= x[:40] > 1
    np.testing.assert_array_equal(rv.forward(net, x[:40], "numba"), rv.forward(net, x, "numba")[:40])


def test_the_numpy_backend_imports_no_compiler_and_no_framework():
    code = """
import sys, refvarnorm as rv
rv.train(rv.Network.random(1, 1), [[0.]], [1.], rv.Objective(), rv.AdamW(), 2, backend="numpy")
rv.conformance.check(lambda case: {"V": 0})
heavy = {"numba", "torch", "jax", "sklearn", "pandas", "matplotlib", "experiments", "figures"}
print(sorted(heavy & set(sys.modules)))
"""
    assert python("-c", code).stdout == "[]\n"


@pytest.mark.slow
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


@pytest.mark.skipif(not vectors.X86, reason="subnormals are flushed only on x86, where they are slow")
def test_moments_of_dead_units_never_go_subnormal():
    net = rv.Network.random(1, 1, 8, 1).astype("float32")
    x = np.zeros((1, 1), np.float32)  # no unit is active, so every moment only decays
    stepper = compiled.CompiledStepper(net, Job(x, x, rv.Objective(), rv.AdamW()))
    stepper.m["u1"][:] = 1
    stepper.advance(0, np.zeros((2000, 1), np.int64), np.zeros(2000), np.zeros(2000))
    assert not stepper.m["u1"].any()
    assert np.float32(1e-38) / np.float32(100) > 0  # the caller's arithmetic is as it was

"""What can go wrong in and around the compiled kernels."""

import signal

import numba
import numpy as np
import pytest
from support import data, network, python, start

import refvarnorm as rv
from refvarnorm import reference
from refvarnorm._backends import Job
from refvarnorm._backends.numba import compiled, jit
from refvarnorm._backends.numba.matrices import as_matrix, lanes, load, store
from refvarnorm._backends.numba.vectors import FLUSH_SUBNORMALS, sqrt, swap_float_mode


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("width", [40, 64, 136, 200])
@pytest.mark.parametrize("threshold", [0.3, 1])
def test_skipping_zeros_changes_no_bit(dtype, width, threshold):
    """Dense rows beside them send the sparse rows down the dense route."""
    net = network(150, 3, width, activation="gelu").astype(dtype)
    x = data(net, n=200)[0]
    x[:40] *= x[:40] > threshold
    np.testing.assert_array_equal(rv.forward(net, x[:40], "numba"), rv.forward(net, x, "numba")[:40])


@numba.njit
def take_square_roots(array):
    callers_mode = swap_float_mode(np.uint32(FLUSH_SUBNORMALS))
    z = as_matrix(array)
    for j in range(0, z.columns, lanes(z)):
        store(z, 0, j, sqrt(load(z, 0, j)))
    swap_float_mode(callers_mode)


def test_square_roots_are_correctly_rounded():
    """Multiplying by 4 changes no significand, so the numbers from 1 to 4 stand for all ordinary ones."""
    one_to_four = np.arange(0x3F800000, 0x40800000, dtype=np.uint32).view(np.float32)
    every_size = np.arange(0x00800000, 0x7F800000, 1024, dtype=np.uint32) + np.uint32(377)
    special = np.resize(np.float32([2, 0, 3, np.inf, 5, np.nan, 7] + [2] * 26), 33 * 16)
    for z in (one_to_four, every_size.view(np.float32), special):
        expected = np.sqrt(z)
        take_square_roots(z.reshape(1, -1))
        assert np.array_equal(z, expected, equal_nan=True)


def tanh_gelu(g, s):
    z = s * g
    return g * (1 + np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3))) / 2


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("activation", "forward"), [("gelu", tanh_gelu), ("relu", lambda g, s: np.maximum(g, 0.001 * g))]
)
def test_an_activation_edited_in_the_ground_truth_alone_is_refused(activation, forward, dtype, monkeypatch):
    net = network(activation=activation).astype(dtype)
    x, y = data(net)
    calls = [
        lambda backend: rv.forward(net, x, backend),
        lambda backend: rv.value_and_grad(net, x, y, rv.Objective(), backend),
        lambda backend: rv.train(net, x, y, rv.Objective(), rv.AdamW(), 1, backend=backend),
    ]
    for call in calls:
        call("numba")
    monkeypatch.setitem(
        reference.ACTIVATIONS, activation, reference.ACTIVATIONS[activation]._replace(forward=forward)
    )
    for call in calls:
        call("numpy")
        with pytest.raises(ValueError, match=f"'{activation}'.* differs between refvarnorm/reference.py and"):
            call("numba")


def test_a_slope_edited_in_the_ground_truth_alone_is_refused(monkeypatch):
    def frozen_scale(g, s):
        return reference.silu_backward(g, s)[0], np.zeros_like(g)

    monkeypatch.setitem(
        reference.ACTIVATIONS, "silu", reference.ACTIVATIONS["silu"]._replace(backward=frozen_scale)
    )
    net = network(activation="silu")
    with pytest.raises(ValueError, match=r"'silu'.* differs"):
        rv.train(net, *data(net), rv.Objective(), rv.AdamW(), 1)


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


@pytest.mark.skipif(not jit.X86, reason="subnormals are flushed only on x86, where they are slow")
def test_moments_of_dead_units_never_go_subnormal():
    net = rv.Network.random(1, 1, 8, 1).astype("float32")
    x = np.zeros((1, 1), np.float32)  # no unit is active, so every moment only decays
    stepper = compiled.CompiledStepper(net, Job(x, x, rv.Objective(), rv.AdamW()))
    stepper.m["u1"][:] = 1
    stepper.advance(0, np.zeros((2000, 1), np.int64), np.zeros(2000), np.zeros(2000))
    assert not stepper.m["u1"].any()
    assert np.float32(1e-38) / np.float32(100) > 0  # the caller's arithmetic is as it was


def test_no_two_compiled_functions_share_a_symbol():
    """Otherwise a kernel from the cache can be linked to the wrong one, which another kernel compiled."""
    from refvarnorm._backends.numba import activations, products

    closures = [function for pair in activations.ACTIVATIONS.values() for function in pair]
    distinct = {*closures, products.wide_strip, products.half_strip}
    assert len({function.py_func.__qualname__ for function in distinct}) == len(distinct) == 7

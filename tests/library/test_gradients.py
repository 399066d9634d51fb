"""The chain: finite differences check autograd, autograd checks NumPy, and NumPy checks Numba."""

from contextlib import nullcontext
from itertools import cycle, product

import numpy as np
import pytest
from support import ACTIVATIONS, BACKENDS, data, flat, gap, network

import refvarnorm as rv

MODES = {"exact": {"eps": 0}, "default": {"eps": 1e-8}, "smooth": {"eps": 0.05}, "budget": {}}
GRID = [
    pytest.param(*case, marks=[pytest.mark.slow] * (case[-1] != 2))
    for case in product(ACTIVATIONS, rv.reference.COSTS, rv.reference.LOSSES, MODES, [1, 2, 4, 8])
]


def objective_for(net, loss, cost, mode):
    """The penalty, or the budget's factor, is near 1, so that neither term hides the other."""
    V = rv.variation(net, cost)
    return rv.Objective(
        loss, cost, **MODES[mode], **({"budget": 1.3 * V} if mode == "budget" else {"lam": 1 / V})
    )


def agree(net, x, y, objective, backends):
    value, grads = rv.value_and_grad(net, x, y, objective)
    for backend, (dtype, tolerance) in product(backends, [("float64", 1e-10), ("float32", 1e-4)]):
        if (backend, dtype) != ("numpy", "float64"):
            other, other_grads = rv.value_and_grad(net.astype(dtype), x, y, objective, backend)
            assert other == pytest.approx(value, rel=tolerance)
            assert gap(other_grads, grads) < tolerance
            layout = [(key, array.shape, array.dtype) for key, array in other_grads.items()]
            assert layout == [(key, array.shape, dtype) for key, array in net.arrays.items()]
            f = rv.forward(net.astype(dtype), x, backend)
            assert f.dtype == dtype
            assert gap({"f": f}, {"f": rv.forward(net, x)}) < tolerance


@pytest.mark.parametrize(("activation", "cost", "loss", "mode", "depth"), GRID)
def test_chain(activation, cost, loss, mode, depth):
    net = network(depth=depth, activation=activation, seed=depth)
    (x, y), objective = data(net, loss), objective_for(net, loss, cost, mode)
    agree(net, x, y, objective, BACKENDS)

    _, grads = rv.value_and_grad(net, x, y, objective, "autograd")
    rng = np.random.default_rng(0)
    for key, array in net.arrays.items():  # a random direction in each array, so that none hides in another
        step = 1e-6 * rng.normal(size=array.shape)
        moved = {n: rv.Network(net.arrays | {key: array + n * step}, activation) for n in (-2, -1, 1, 2)}
        at = {n: rv.value_and_grad(moved[n], x, y, objective)[0] for n in moved}
        # Of fourth order, as √(z² + ε) bends sharply.
        slope = (8 * (at[1] - at[-1]) - (at[2] - at[-2])) / 12e-6
        assert slope == pytest.approx(np.sum(grads[key] * step) / 1e-6, rel=1e-6, abs=1e-8)


# Shapes on either side of the kernel's tile, of its block of rows, and of a chunk.
@pytest.mark.parametrize(
    ("n", "n_in", "width", "n_out"),
    [
        (1, 1, 1, 2),
        (5, 7, 15, 3),
        (9, 9, 17, 33),
        (257, 1, 128, 2),
        (130, 784, 128, 10),
        (2100, 5, 35, 40),
        (9, 2, 400, 2),
        (300, 70, 137, 70),
    ],
)
@pytest.mark.parametrize(
    ("activation", "loss", "cost", "mode"),
    [
        ("relu", "mse", "path", "budget"),
        ("gelu", "cross_entropy", "additive", "default"),
        ("silu", "mse", "path", "smooth"),
    ],
)
def test_numba_at_awkward_shapes(n, n_in, width, n_out, activation, loss, cost, mode):
    net = network(n_in, n_out, width, 2, activation)
    agree(net, *data(net, loss, n), objective_for(net, loss, cost, mode), ["numba"])


@pytest.mark.parametrize("widths", [(5, 3), (1, 9, 2), (70, 140, 17), (300, 8, 65, 64)])
@pytest.mark.parametrize(("activation", "mode"), list(zip(ACTIVATIONS, cycle(MODES))))
def test_awkward_unequal_widths_on_sparse_inputs(widths, activation, mode):
    net = network(131, 3, widths, activation=activation)
    x, y = data(net, "cross_entropy", 270)
    agree(net, x * (x > 1), y, objective_for(net, "cross_entropy", "path", mode), BACKENDS)
    agree(net, x, y, rv.Objective("cross_entropy"), BACKENDS)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("table", ["ACTIVATIONS", "COSTS", "LOSSES"])
def test_a_name_that_a_backend_lacks_is_not_taken_for_another(backend, table, monkeypatch):
    entries = getattr(rv.reference, table)
    monkeypatch.setitem(entries, "new", next(iter(entries.values())))
    net = network(activation="new" if table == "ACTIVATIONS" else "relu")
    objective = rv.Objective("new" if table == "LOSSES" else "mse", "new" if table == "COSTS" else "path", 1)
    with nullcontext() if backend == "numpy" else pytest.raises((ValueError, KeyError), match="'new'"):
        assert rv.value_and_grad(net, *data(net), objective, backend)[0] > 0


@pytest.mark.parametrize("backend", BACKENDS)
def test_relu_scales_have_no_gradient(backend):
    net = network(activation="relu")
    _, grads = rv.value_and_grad(net, *data(net), rv.Objective(lam=0.1), backend)
    assert not grads["r1"].any() and not grads["r2"].any()


@pytest.mark.parametrize(("activation", "loss"), list(product(ACTIVATIONS, ["mse", "cross_entropy"])))
@pytest.mark.parametrize("depth", [1, 3])
def test_gradient_variance_equals_brute_force(activation, loss, depth):
    net = network(depth=depth, activation=activation)
    x, y = data(net, loss, 9)
    each = [rv.value_and_grad(net, x[[i]], y[[i]], rv.Objective(loss), "autograd")[1] for i in range(9)]
    want = np.var([flat(grads) for grads in each], axis=0).sum()
    assert rv.gradient_variance(net, x, y, loss) == pytest.approx(want, rel=1e-10)
    many = np.repeat(x, 300, 0), np.repeat(y, 300, 0)
    assert rv.gradient_variance(net, *many, loss) == pytest.approx(want, rel=1e-10)

"""Values that other implementations get wrong."""

import numpy as np
import pytest
from support import ACTIVATIONS, BACKENDS, data, flat, network

import refvarnorm as rv
from refvarnorm import reference
from refvarnorm.network import r_for_scale

everywhere = pytest.mark.parametrize("backend", BACKENDS)


def tiny(activation="relu", **changes):
    arrays = {"u1": [[1.0]], "b1": [0.0], "r1": [r_for_scale(1)], "a": [[1.0]], "b_out": [0.0]}
    return rv.Network(arrays | changes, activation)


@everywhere
def test_gelu_is_exact(backend):
    assert rv.forward(tiny("gelu"), [[1]], backend)[0, 0] == pytest.approx(0.841344746068543, abs=1e-15)


def test_softplus_has_no_cut_off():
    assert reference.scale(np.array(20.5)) - 1e-3 == pytest.approx(20.500000001250154, abs=1e-14)
    assert reference.scale_backward(np.array(0.0)) == 0.5


@everywhere
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_extreme_r_stays_finite(backend, activation, dtype):
    net = network(activation=activation)
    net.arrays["r1"][:] = 800, -800, 800, -800
    value, grads = rv.value_and_grad(net.astype(dtype), *data(net), rv.Objective(lam=0.1), backend)
    assert np.isfinite([value, *flat(grads)]).all()


@everywhere
@pytest.mark.parametrize("cost", ["additive", "path"])
def test_slopes_are_zero_at_kinks(backend, cost):
    _, grads = rv.value_and_grad(tiny(), [[0]], [1], rv.Objective(cost=cost, lam=1, eps=0), backend)
    assert (grads["b1"][0], grads["b_out"][0]) == (0, -2)


@everywhere
def test_all_zero_weights(backend):
    net = tiny(u1=[[0]], a=[[0]])
    value, grads = rv.value_and_grad(net, [[1]], [0], rv.Objective(lam=1), backend)
    assert value == pytest.approx(1e-4 * (1 + 2e-4) + 1e-4, rel=1e-12)
    assert not flat(grads).any()


@everywhere
def test_a_unit_pays_for_its_row(backend):
    net = tiny(u1=[[1, 2], [3, 4]], b1=[0, 0], r1=[0, 0], a=[[1, 0]])
    assert rv.variation(net) == 4
    assert rv.value_and_grad(net, [[0, 0]], [0], rv.Objective(lam=1, eps=0), backend)[0] == 4


@everywhere
def test_flat_targets_are_not_broadcast(backend):
    x = np.array([[1.0], [2.0], [3.0]])
    assert rv.value_and_grad(tiny(), x, x[:, 0] + 1, rv.Objective(), backend)[0] == pytest.approx(1)


@everywhere
@pytest.mark.parametrize(
    ("d", "decoupled", "want"),
    [(0.5, True, 0.890000002), (1e-8, True, 0.94), (0.5, False, 0.9000000017), (1e-8, False, 0.90000001)],
)
def test_one_optimiser_step(backend, d, decoupled, want):
    """With no error, b_out = 1 has the gradient λ."""
    optimizer = rv.AdamW(0.1, weight_decay=0.1, decoupled=decoupled)
    net = tiny(b_out=[1.0])
    run = rv.train(net, [[0]], [1], rv.Objective(lam=d, eps=0), optimizer, steps=1, backend=backend)
    assert run.network.arrays["b_out"][0] == pytest.approx(want, abs=5e-11)
    assert run.network.arrays["r1"] == net.arrays["r1"]


@everywhere
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_huge_logits(backend, dtype):
    net = tiny(a=[[1e4], [-1e4]], b_out=[0, 0]).astype(dtype)
    value, grads = rv.value_and_grad(net, [[1], [1]], [0, 1], rv.Objective("cross_entropy"), backend)
    assert value == 1e4
    np.testing.assert_allclose(grads["b_out"], [0.5, -0.5])


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@everywhere
@pytest.mark.parametrize("loss", ["mse", "cross_entropy"])
@pytest.mark.parametrize(
    "disguise",
    [
        np.ndarray.tolist,
        read_only,
        np.asfortranarray,
        lambda z: z.astype(np.uint8),
        lambda z: z.astype(">f8"),
        lambda z: np.repeat(z, 2, axis=0)[::2],
    ],
)
def test_any_array_gives_the_clean_result(backend, loss, disguise):
    net, objective = network(), rv.Objective(loss, lam=0.1)
    x, y = (np.abs(z).round() * 1.0 for z in data(net, loss))

    def results(x, y):
        run = rv.train(net, x, y, objective, rv.AdamW(), 2, 4, validation=(x, y), backend=backend)
        grads = rv.value_and_grad(net, x, y, objective, backend)[1]
        return [*flat(grads), *flat(run.network.arrays), *rv.forward(net, x, backend).flat]

    assert results(disguise(x), disguise(y)) == results(x, y)

"""One unit against mpmath, from the ordinary to the extreme."""

from functools import cache
from itertools import product

import mpmath as mp
import numpy as np
import pytest
from support import BACKENDS

import refvarnorm as rv

mp.mp.dps = 60
G = [-300, -30, -5, -1, -1e-3, 2.0**-30, 0.25, 1, 7, 300]
R = [-800, -20, 0, 3, 20.5, 800]


def unit(g, r, activation):
    s = mp.log1p(mp.exp(r)) + mp.mpf("0.001")
    return g * (mp.ncdf(s * g) if activation == "gelu" else 1 / (1 + mp.exp(-s * g)))


@cache
def exact(g, r, activation):
    """h, ∂h/∂g and ∂h/∂r."""
    h = unit(mp.mpf(g), mp.mpf(r), activation)
    dh_dg = mp.diff(lambda t: unit(t, mp.mpf(r), activation), g)
    dh_dr = mp.diff(lambda t: unit(mp.mpf(g), t, activation), r)
    return float(h), float(dh_dg), float(dh_dr)


def one_unit(r, activation, dtype):
    arrays = {"u1": [[1.0]], "b1": [0.0], "r1": [float(r)], "a": [[1.0]], "b_out": [0.0]}
    return rv.Network(arrays, activation).astype(dtype)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("activation", ["gelu", "silu"])
def test_value_and_slopes_at_the_extremes(backend, activation):
    for g, r in product(G, R):
        net = one_unit(r, activation, "float64")
        h, dh_dg, dh_dr = exact(g, r, activation)
        assert rv.forward(net, [[g]], backend)[0, 0] == pytest.approx(h, rel=1e-11, abs=1e-300)
        _, grads = rv.value_and_grad(net, [[g]], [h - 0.5], rv.Objective(), backend)  # so df = 1
        assert grads["b1"][0] == pytest.approx(dh_dg, rel=1e-10, abs=1e-12)
        assert grads["r1"][0] == pytest.approx(dh_dr, rel=1e-10, abs=1e-12)


@pytest.mark.parametrize("activation", ["gelu", "silu"])
def test_float32_polynomials(activation):
    """The gate is right to 2.5e-6 everywhere, and keeps four digits far into its lower tail."""
    g = np.linspace(-12, 12, 1200, dtype=np.float32)
    want = np.array([float(unit(mp.mpf(float(z)), 0.5, activation)) for z in g])
    got = rv.forward(one_unit(0.5, activation, "float32"), g, "numba")[:, 0]
    assert np.abs((got - want) / g).max() < 2.5e-6
    assert np.abs(got / want - 1)[g > -5].max() < 1e-4
    huge = np.array([-1e30, -1e4, -100, 100, 1e4, 1e30], np.float32)
    got = rv.forward(one_unit(0.5, activation, "float32"), huge, "numba")[:, 0]
    np.testing.assert_allclose(got, np.maximum(huge, 0), atol=1e-30)

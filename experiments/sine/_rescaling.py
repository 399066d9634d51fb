"""The same function at any additive V: a ReLU network of depth 2, rewritten with no training."""

import math

import numpy as np

import refvarnorm as rv


def rescaled(net: rv.Network, V: float) -> rv.Network:
    """A network with one more unit in each layer, the same function and path cost, and this additive cost.

    The spare units are constant, and carry the biases b2 and b_out, which no rescaling makes cheaper.
    Multiplying both layers by t and dividing a by t² then gives an additive cost of A/t² + Q/t.
    """
    w = {key: np.pad(net.arrays[key], (0, 1)) for key in ("b1", "r1", "u2", "b2", "r2")}
    w["u1"] = np.pad(net.arrays["u1"], ((0, 1), (0, 0)))
    w["a"], w["b_out"] = np.column_stack([net.arrays["a"], net.arrays["b_out"]]), np.zeros(net.n_out)
    w["b1"][-1], w["u2"][:, -1], w["b2"] = 1, [*net.arrays["b2"], 1], np.zeros_like(w["b2"])
    A = np.abs(w["a"]).sum()
    Q = rv.variation(rv.Network(w)) - A
    t = (Q + math.sqrt(Q * Q + 4 * A * V)) / (2 * V)
    return rv.Network(w | {key: t * w[key] for key in ("u1", "b1", "u2")} | {"a": w["a"] / t**2})

"""The same function at any additive V: a ReLU network of depth 2, rewritten with no training."""

import math

import numpy as np

import refvarnorm as rv


def rescaled(net: rv.Network, V: float) -> rv.Network:
    """A network with one more unit in each layer, the same function and path cost, and the additive cost V.

    Once constant units carry the later biases, multiplying both layers by t and dividing the readout a
    by t² leaves the function as it is. The additive cost becomes A/t² + Q/t, where A is the ℓ1 norm of a,
    and Q is the rest of the cost. Setting that equal to V gives a quadratic equation in t.
    """
    arrays = with_constant_units(net)
    A = np.abs(arrays["a"]).sum()
    Q = rv.variation(rv.Network(arrays)) - A
    t = (Q + math.sqrt(Q * Q + 4 * A * V)) / (2 * V)
    for key in ("u1", "b1", "u2"):
        arrays[key] = t * arrays[key]
    arrays["a"] = arrays["a"] / t**2
    return rv.Network(arrays)


def with_constant_units(net: rv.Network) -> dict[str, np.ndarray]:
    """The arrays of the same function, with one more unit in each layer, whose value is always 1.

    Weights from those units replace the biases b2 and b_out, which no rescaling would make cheaper.
    """
    old = net.arrays
    new = {key: np.pad(old[key], (0, 1)) for key in ("b1", "r1", "u2", "b2", "r2")}

    # The first layer's new unit ignores the input, and has a bias of 1.
    new["u1"] = np.pad(old["u1"], ((0, 1), (0, 0)))
    new["b1"][-1] = 1

    # It gives the second layer's old units their biases, and the new unit there its 1.
    new["u2"][:-1, -1] = old["b2"]
    new["u2"][-1, -1] = 1
    new["b2"][:] = 0

    # That unit gives the outputs their biases.
    new["a"] = np.column_stack([old["a"], old["b_out"]])
    new["b_out"] = np.zeros(net.n_out)
    return new

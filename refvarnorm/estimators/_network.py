"""A fitted model as one `Network`: the ensemble side by side, and the encoding as a layer below it."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

from ..network import MAX_PARAMETERS, Network, shapes
from ..reference import ACTIVATIONS
from .encoding import Encoding

SHARP = 1e15  # a scale s at which GELU and SiLU equal ReLU to rounding


def side_by_side(nets: Sequence[Network]) -> Network:
    """One wider network, whose output is the mean of theirs."""
    arrays = {}
    for key in nets[0].arrays:
        parts = [net.arrays[key] for net in nets]
        if key == "b_out":
            arrays[key] = np.mean(parts, axis=0)
        elif key == "a":
            arrays[key] = np.hstack(parts) / len(nets)
        elif key.startswith("u") and key != "u1":
            arrays[key] = block_diag(*parts)
        else:
            arrays[key] = np.concatenate(parts)
    return Network(arrays, nets[0].activation)


def on_raw_columns(net: Network, encoding: Encoding) -> Network:
    """Put a layer below `net` that computes its inputs, which are all clipped numbers, from the columns.

    It has a unit relu(x − c) for each value c at which a column x is clipped, because

        clip(x, low, high) = low + relu(x − low) − relu(x − high).
    """
    units: dict[tuple[int, float], int] = {}
    spreads: dict[int, float] = {}
    for one in encoding.inputs:
        spreads.setdefault(one.column, one.spread)
        units.setdefault((one.column, one.low), len(units))
        units.setdefault((one.column, one.high), len(units))

    # Each unit is divided by its column's spread, so that its size does not depend on the column's unit.
    u = np.zeros((len(units), len(encoding.columns)))
    b = np.zeros(len(units))
    for (column, corner), unit in units.items():
        u[unit, column] = 1 / spreads[column]
        b[unit] = -corner / spreads[column]

    u_above = np.zeros((net.widths[0], len(units)))
    b_above = net.arrays["b1"].copy()
    relu_multiple = sharp_slope(net.activation)
    for one, weights in zip(encoding.inputs, net.arrays["u1"].T, strict=True):
        slope = weights * (spreads[one.column] / one.spread / relu_multiple)
        u_above[:, units[one.column, one.low]] += slope
        u_above[:, units[one.column, one.high]] -= slope
        b_above += weights * ((one.low - one.mean) / one.spread)

    arrays = {"u1": u, "b1": b, "r1": np.full(len(units), SHARP)}
    for l in range(1, net.depth + 1):
        arrays |= {f"{name}{l + 1}": net.arrays[f"{name}{l}"] for name in "ubr"}
    arrays |= {"u2": u_above, "b2": b_above, "a": net.arrays["a"], "b_out": net.arrays["b_out"]}
    return with_one_width(Network(arrays, net.activation))


def sharp_slope(activation: str) -> float:
    """The multiple of ReLU that the activation becomes at a huge scale. It is 1 for GELU and SiLU."""
    return float(ACTIVATIONS[activation].forward(np.ones(1), np.full(1, SHARP))[0])


def with_one_width(net: Network) -> Network:
    """Pad the hidden layers with idle units, as the additive V needs, unless that passes the size limit."""
    width = max(net.widths)
    if width * (net.n_in + (net.depth - 1) * width + 2 * net.depth + net.n_out + 1) > MAX_PARAMETERS:
        return net
    arrays = {}
    for key, shape in shapes(net.n_in, net.n_out, width, net.depth).items():
        missing = np.subtract(shape, net.arrays[key].shape)
        arrays[key] = np.pad(net.arrays[key], [(0, count) for count in missing])
    return Network(arrays, net.activation)

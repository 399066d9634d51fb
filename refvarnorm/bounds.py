"""What the weights alone prove about the function."""

import numpy as np

from .evaluation import require_finite
from .network import Network, checked
from .reference import ACTIVATIONS


def slope_bound(net: Network) -> np.ndarray:
    """An upper bound on each slope |∂f_c/∂x_i|, which holds at every x.

        mᴸ · |a| |u_L| ⋯ |u_1|

    Here m is the largest |σ′|. A unit's slope is σ′(s g), so m does not depend on s.

    Parameters
    ----------
    net : Network

    Returns
    -------
    ndarray of shape (n_out, n_in)
        In float64. The sum of row c is a Lipschitz constant of output c in the maximum norm.

    Raises
    ------
    ValueError
        If `net` is not a valid network.
    FloatingPointError
        If the bound overflows.

    Examples
    --------
    >>> slope_bound(Network({"u1": [[2, -1]], "b1": [5], "r1": [0], "a": [[3]], "b_out": [0]}))
    array([[6., 3.]])
    """
    net = checked(net).astype("float64")
    steepest = ACTIVATIONS[net.activation].steepest
    bound = np.abs(net.arrays["a"])
    with np.errstate(all="ignore"):
        for l in range(net.depth, 0, -1):
            bound = steepest * bound @ np.abs(net.arrays[f"u{l}"])
    require_finite("the bound", net, bound)
    return bound

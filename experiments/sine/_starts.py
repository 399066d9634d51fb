"""The two networks that training starts from."""

import numpy as np

import refvarnorm as rv

from .protocol import NetworkSettings

SCALE = 20.0  # The activations' scale s starts at this, divided by the depth.


def spread(s: NetworkSettings, noise: float) -> rv.Network:
    """The first layer's kinks are spread over the interval. Each later layer is the identity, plus noise."""
    return rv.Network.random(
        1, 1, s.width, s.depth, s.activation, s.seed, scale=SCALE / s.depth, knots=True, near_identity=noise
    )


def folded(s: NetworkSettings) -> rv.Network:
    """A start in which each bias makes a kink on both sides of 0, which halves what the path V pays for it.

    The first layer has relu(x) and relu(−x). A unit of the second is h = relu(relu(x) + α·relu(−x) − p),
    and a unit of the third is relu(δ − h), which bends twice as often for little more.
    """
    net = spread(s, noise=0.01)
    w = net.arrays
    rng = np.random.default_rng([s.seed, 1])
    w["u1"][:2, 0] = 1, -1
    w["b1"][:2] = 0

    w["u2"] = 0.001 * rng.normal(size=w["u2"].shape)
    w["u2"][:, 0] = 1
    w["u2"][:, 1] = rng.uniform(0.6, 1.4, s.width)  # α
    w["b2"] = -rng.uniform(0, 1, s.width)  # −p

    if s.depth > 2:
        w["u3"] = 0.001 * rng.normal(size=w["u3"].shape) - np.eye(s.width)
        w["b3"] = rng.uniform(0.05, 0.2, s.width)  # δ
    return net

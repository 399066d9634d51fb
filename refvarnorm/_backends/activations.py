"""The Numba backend's activations: the C library in float64, and polynomials in float32.

Both polynomials are minimax fits for relative error, and tests/library/test_scalars.py holds them to mpmath.
"""

import math
from typing import Any

from ..reference import MIN_SCALE, Pair
from .jit import inner
from .layers import B, Layer, R
from .vectors import (
    by_precision,
    erfc,
    exp,
    fma,
    if_positive,
    lanes,
    line,
    load,
    load_line,
    log1p,
    low_bits_as_exponent,
    store,
)

INV_SQRT_2PI = 1 / math.sqrt(2 * math.pi)


def exp_negative32(x: Any) -> Any:
    """2ⁿ·2ᶠ for an integer n and |f| ≤ ½. At n = −127 the bits of 2ⁿ are those of 0."""
    t = x * 1.4426950408889634
    t = if_positive(t + 127, t, -127)
    shifted = t + 12583039  # 1.5·2²³ + 127: the sum rounds, and its low bits are n + 127
    f = t - (shifted - 12583039)
    p = fma(fma(fma(f, 0.0013276495, 0.009675541), f, 0.055507132), f, 0.2402211974)
    return fma(fma(p, f, 0.6931469671), f, 1) * low_bits_as_exponent(shifted)


exp_negative = by_precision(exp_negative32, lambda x: exp(x))  # exp(x), for x ≤ 0


def normal32(z: Any) -> tuple[Any, Any]:
    """Φ(−|z|) = exp(−z²/2)·p(t), with t = 1/(1 + 0.31|z|), so Φ and φ share one exponential."""
    e, t = exp_negative(-0.5 * z * z), 1 / fma(abs(z), 0.31, 1)
    p = fma(fma(fma(t, -0.0739307666, 0.1804551048), t, 0.0157394768), t, 0.133432468)
    tail = e * t * fma(fma(p, t, 0.1204406398), t, 0.1238607577)
    return if_positive(z, 1 - tail, tail), e * INV_SQRT_2PI


normal = by_precision(normal32, lambda z: (erfc(-z / math.sqrt(2)) / 2, exp(-z * z / 2) * INV_SQRT_2PI))


@inner
def logistic(z: Any) -> tuple[Any, Any]:
    """sigmoid(z) and its slope, from an exponential that cannot overflow."""
    e = exp_negative(-abs(z))
    upper = 1 / (1 + e)
    return if_positive(z, upper, e * upper), upper * (e * upper)


# Each unit takes g and s, and gives h, ∂h/∂g and ∂h/∂s.


@inner
def gelu(g: Any, s: Any) -> tuple[Any, Any, Any]:
    gate, slope = normal(s * g)
    return g * gate, fma(s, g * slope, gate), g * (g * slope)


@inner
def gentle_gelu(g: Any, s: Any) -> tuple[Any, Any, Any]:
    h, dh_dg, dh_ds = gelu(g, s)
    return h * (1 / 1.1289), dh_dg * (1 / 1.1289), dh_ds * (1 / 1.1289)


@inner
def silu(g: Any, s: Any) -> tuple[Any, Any, Any]:
    gate, slope = logistic(s * g)
    return g * gate, fma(s, g * slope, gate), g * (g * slope)


# Forward turns g, held in h, into h. Backward turns dh, held in d, into dg, and adds up db and dr.


def scaled(unit: Any) -> Pair:
    @inner
    def forward(layer: Layer, n: int) -> None:
        """It keeps both slopes, so that going backward takes no exponential."""
        h = layer.h
        scales(layer)
        for i in range(n):
            for j in range(0, h.columns, line(h)):
                value, dh_dg, dh_ds = unit(load_line(h, i, j), load_line(layer.s, 0, j))
                store(h, i, j, value), store(layer.dh_dg, i, j, dh_dg), store(layer.dh_ds, i, j, dh_ds)

    return Pair(forward, scaled_backward)


@inner
def scales(layer: Layer) -> None:
    for j in range(0, layer.s.columns, lanes(layer.s)):
        r = load(layer.theta, R, j)
        store(layer.s, 0, j, if_positive(r, r, 0) + log1p(exp(-abs(r))) + MIN_SCALE)
        store(layer.s, 1, j, logistic(r)[0])


@inner
def scaled_backward(layer: Layer, n: int) -> None:
    d, grad = layer.d, layer.grad
    for i in range(n):
        for j in range(0, d.columns, lanes(d)):
            dh = load(d, i, j)
            dg, ds = dh * load(layer.dh_dg, i, j), dh * load(layer.dh_ds, i, j)
            store(d, i, j, dg), store(grad, B, j, load(grad, B, j) + dg)
            store(grad, R, j, fma(ds, load(layer.s, 1, j), load(grad, R, j)))


def rectifier(slope: float) -> Pair:
    """slope·max(g, 0), which needs no s and keeps nothing. Multiplying by 0 or slope lets a NaN through,
    and keeps LLVM from masked stores, which are slow on AMD's processors.
    """

    @inner
    def forward(layer: Layer, n: int) -> None:
        h = layer.h
        for i in range(n):
            for j in range(0, h.columns, lanes(h)):
                g = load(h, i, j)
                store(h, i, j, g * if_positive(g, slope, 0))

    @inner
    def backward(layer: Layer, n: int) -> None:
        d, grad = layer.d, layer.grad
        for i in range(n):
            for j in range(0, d.columns, lanes(d)):
                dg = load(d, i, j) * if_positive(load(layer.h, i, j), slope, 0)
                store(d, i, j, dg), store(grad, B, j, load(grad, B, j) + dg)

    return Pair(forward, backward)


ACTIVATIONS = {
    "relu": rectifier(1.0),
    "gelu": scaled(gelu),
    "silu": scaled(silu),
    "steep_relu": rectifier(1.1289),
    "gentle_gelu": scaled(gentle_gelu),
}

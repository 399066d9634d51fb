"""The compiled training loop: forward, backward and the optimiser. The readout is the last layer.

Python calls `predict` and `advance`. Their `table` and `words` are those of a `layers.Memory`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .activations import ACTIVATIONS, scaled_backward, set_scales
from .callbacks import activation_in_python, variation_in_python
from .jit import inlined, inner, switch
from .layers import BLOCK, B, Layer, R, W, read_layer, weights
from .matrices import (
    Matrix,
    add_rows,
    as_matrix,
    copy_transposed,
    fill_row,
    get,
    lanes,
    load,
    part,
    repeated,
    store,
    top,
    transposed,
)
from .objectives import COSTS, LOSSES
from .products import Scratch, product
from .vectors import FLUSH_SUBNORMALS, fma, if_positive, nonzero_bits, sqrt, swap_float_mode

apply_activation = switch(pair.forward for pair in ACTIVATIONS.values())
# An activation with no kernel comes after the last of these. Python sets its slopes, as GELU's kernel does.
apply_activation_backward = switch([*(pair.backward for pair in ACTIVATIONS.values()), scaled_backward])
apply_loss = switch(LOSSES.values())
apply_cost = switch(COSTS.values())
NO_ACTIVATION_KERNEL = len(ACTIVATIONS)
NO_COST_KERNEL = len(COSTS)


class Settings(NamedTuple):
    """The objective and the optimiser, as numbers."""

    activation: int  # its place in ACTIVATIONS
    loss: int  # its place in LOSSES
    cost: int  # its place in COSTS
    eps: Any  # V's smoothing, in the network's dtype
    budget: float  # 0 for none
    beta1: float
    beta2: float
    adam_eps: float
    decay: float  # the weight decay that is decoupled from the gradient
    l2: float  # the weight decay that is added to the gradient
    keep_zeros: bool
    callbacks: int  # the address of a Callbacks


@inner
def gather(x: np.ndarray, rows: np.ndarray, out: Matrix) -> None:
    """Copy these rows of x."""
    source = as_matrix(x)
    last = out.columns - lanes(out)  # where the last vector of a row starts. It may overlap the one before.
    for i in range(len(rows)):
        row = rows[i]
        if last >= 0:
            for j in range(0, last, lanes(out)):
                store(out, i, j, load(source, row, j))
            store(out, i, last, load(source, row, last))
        else:
            for j in range(out.columns):
                store(out, i, j, get(source, row, j))


@inlined
def forward(
    table: np.ndarray, words: np.ndarray, activation: int, callbacks: int, x: np.ndarray, rows: np.ndarray
) -> None:
    """Take these rows of x through the network. The outputs are the readout's h."""
    real = x.dtype.type(0)
    n = len(rows)
    gather(x, rows, read_layer(table, 0, real).x)
    for l in range(len(table)):
        layer = read_layer(table, l, real)
        biases = repeated(layer.theta, n)
        product(top(layer.x, n), weights(layer.theta), top(layer.h, n), biases, Scratch(layer.panel, words))
        if l < len(table) - 1:
            if activation == NO_ACTIVATION_KERNEL:
                set_scales(layer)
                activation_in_python(callbacks, l, n)
            else:
                apply_activation(activation, (layer, n))


@inlined
def backward(table: np.ndarray, words: np.ndarray, settings: Settings, n: int, accumulate: bool) -> None:
    """From the first n rows of the readout's d, set each layer's grad, or add to it."""
    for l in range(len(table) - 1, -1, -1):
        layer = read_layer(table, l, settings.eps)
        scratch = Scratch(layer.panel, words)
        x = top(layer.x, n)
        d = top(layer.d, n)
        dw = weights(layer.grad)
        db = part(layer.grad, B, 0, 1, d.columns)
        if not accumulate:
            fill_row(db, 0.0)
            fill_row(part(layer.grad, R, 0, 1, d.columns), 0.0)
        if l < len(table) - 1:
            apply_activation_backward(settings.activation, (layer, n))
            product(transposed(x), d, dw, dw if accumulate else layer.zeros, scratch)
        else:
            add_rows(d, db)
            # There are few outputs as a rule, so vectors are fuller along the inputs, as in du = dwᵀ.
            product(transposed(d), x, layer.du, layer.du if accumulate else layer.zeros, scratch)
            copy_transposed(layer.du, dw)
        if l > 0:
            product(d, layer.u, top(layer.dx, n), layer.zeros, scratch)


@inner
def adamw(layer: Layer, settings: Settings, price: float, lr: float, t: int) -> bool:
    """Take step t along grad + price·∂V/∂θ, in one pass. Returns whether θ and v are still finite."""
    theta = layer.theta
    beta1 = settings.beta1
    beta2 = settings.beta2
    # Both bias corrections are folded into the rate and into Adam's eps.
    correction = math.sqrt(1 - beta2 ** float(t))
    rate = lr * correction / (1 - beta1 ** float(t))
    floor = settings.adam_eps * correction
    flaws = load(layer.zeros, 0, 0)
    for i in range(theta.rows):
        charge = price  # the gradient of the penalty is charge·dq·sign
        l2 = settings.l2
        shrink = 1 - lr * settings.decay
        if i == R:  # the scales are not decayed
            l2 = 0.0
            shrink = 1.0
        elif i >= W:
            charge = price * get(layer.p, 0, i - W)
        for j in range(0, theta.columns, lanes(theta)):
            z = load(theta, i, j)
            d = fma(l2, z, load(layer.grad, i, j))
            if charge:
                d = fma(charge * load(layer.dq, 0, j), load(layer.sign, i, j), d)
            m = fma(beta1, load(layer.m, i, j), (1 - beta1) * d)
            v = fma(beta2, load(layer.v, i, j), (1 - beta2) * d * d)
            stepped = fma(m / (sqrt(v) + floor), -rate, shrink * z)
            if settings.keep_zeros and i >= W:
                stepped = if_positive(abs(z), stepped, 0)
            store(theta, i, j, stepped)
            store(layer.m, i, j, m)
            store(layer.v, i, j, v)
            flaws = fma(stepped + v, 0, flaws)  # stays 0, unless either is not finite
    return not nonzero_bits(flaws)


def predict(
    table: np.ndarray, words: np.ndarray, activation: int, x: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    """Write the outputs for these rows of x into `out`."""
    callers_mode = swap_float_mode(np.uint32(FLUSH_SUBNORMALS))
    f = read_layer(table, len(table) - 1, x.dtype.type(0)).h
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        forward(table, words, activation, 0, x, block)
        for i in range(len(block)):
            for k in range(f.columns):
                out[start + i, k] = get(f, i, k)
    swap_float_mode(callers_mode)


def advance(
    table: np.ndarray,
    words: np.ndarray,
    settings: Settings,
    x: np.ndarray,
    y: np.ndarray,
    done: int,
    batches: np.ndarray,
    lrs: np.ndarray,
    lams: np.ndarray,
    log: np.ndarray,
) -> int:
    """Take a step for each batch, and log its loss and objective. Returns how many steps stayed finite."""
    callers_mode = swap_float_mode(np.uint32(FLUSH_SUBNORMALS))
    readout = read_layer(table, len(table) - 1, settings.eps)
    batch_size = batches.shape[1]
    step = 0
    while step < len(batches):
        for l in range(1, len(table)):
            layer = read_layer(table, l, settings.eps)
            copy_transposed(weights(layer.theta), layer.u)

        lam = lams[step]
        V = 0.0
        if lam or settings.budget:
            if settings.cost == NO_COST_KERNEL:
                V = variation_in_python(settings.callbacks, 0, 0)
            else:
                V = apply_cost(settings.cost, (table, settings.eps))
        c = settings.budget / V if settings.budget else 1.0  # the factor on the outputs

        loss = 0.0
        price = lam  # what one more unit of V adds to the objective
        for start in range(0, batch_size, BLOCK):
            rows = batches[step][start : start + BLOCK]
            forward(table, words, settings.activation, settings.callbacks, x, rows)
            loss += apply_loss(settings.loss, (readout.h, y, rows, c, batch_size, readout.d))
            if settings.budget:
                for i in range(len(rows)):
                    for k in range(readout.h.columns):
                        price -= get(readout.h, i, k) * get(readout.d, i, k) / V
            backward(table, words, settings, len(rows), start > 0)
        objective = loss + lam * V
        log[step, 0] = loss
        log[step, 1] = objective

        finite = math.isfinite(x.dtype.type(objective))
        for l in range(len(table)):
            layer = read_layer(table, l, settings.eps)
            finite &= adamw(layer, settings, price, lrs[step], done + step + 1)
        if not finite:
            break
        step += 1
    swap_float_mode(callers_mode)
    return step

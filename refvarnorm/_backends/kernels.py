"""The compiled training loop: forward, backward, the V gradient and the optimiser.

All parameters lie in one flat buffer, as u1, b1, ..., uL, bL, a, b_out and then r1, ..., rL, so that
decay covers a prefix. Each matrix is held transposed, as w = uᵀ of shape (in, out). Layers count
from 0 here, and the readout is layer L. Nothing is allocated.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from . import passes
from .jit import inner
from .passes import GELU, SILU, Array
from .products import product, transpose
from .scalars import FLUSH_SUBNORMALS, swap_float_mode

BLOCK = 256  # rows in flight at once, which keeps the workspace in cache at any batch size


class Model(NamedTuple):
    n_in: int
    n_out: int
    width: int
    depth: int
    activation: int  # its index in ACTIVATIONS
    gain: Any  # ReLU's slope


class Workspace(NamedTuple):
    x: Array  # (BLOCK, n_in)
    h: Array  # (depth, BLOCK, width)
    dh_dg: Array  # as h
    dh_ds: Array  # as h
    s: Array  # (depth·width,)
    ds_dr: Array  # as s
    f: Array  # (BLOCK, n_out)
    df: Array  # as f
    d: Array  # (2, BLOCK, width): the gradients entering and leaving a layer
    u: Array  # (units·width,): room for one layer's wᵀ


class State(NamedTuple):
    theta: Array
    grad: Array  # of the loss alone
    block_grad: Array
    dV: Array
    m: Array
    v: Array
    q: Array  # (depth + 1, units): the cost of each layer's units
    dq: Array  # as q: ∂V/∂q
    ones: Array


class Rule(NamedTuple):
    classify: bool
    path: bool
    eps: Any
    budget: float  # 0 for none
    beta1: float
    beta2: float
    adam_eps: float
    decay: float
    l2: float


@inner
def layer(flat: Array, net: Model, l: int) -> tuple[Array, Array]:
    """Views of layer l's matrix and bias."""
    fan_in = net.n_in if l == 0 else net.width
    fan_out = net.n_out if l == net.depth else net.width
    start = 0 if l == 0 else net.width * (net.n_in + 1 + (l - 1) * (net.width + 1))
    middle = start + fan_out * fan_in
    return flat[start:middle].reshape(fan_in, fan_out), flat[middle : middle + fan_out]


@inner
def forward_block(theta: Array, net: Model, work: Workspace, n: int) -> None:
    """From the first n rows of work.x to those of work.f."""
    below = work.x[:n]
    for l in range(net.depth + 1):
        w, b = layer(theta, net, l)
        h = work.f[:n] if l == net.depth else work.h[l][:n]
        product(below, w, h)
        if l == net.depth:
            for i in range(n):
                passes.add(h[i], b)
        elif net.activation in (GELU, SILU):
            passes.gated(h, b, work.s[l * net.width :], net.activation, work.dh_dg[l], work.dh_ds[l])
        else:
            passes.relu(h, b, net.gain)
        below = h


@inner
def backward_block(theta: Array, net: Model, work: Workspace, n: int, grad: Array) -> None:
    """From the first n rows of work.df to grad."""
    zero = net.gain - net.gain
    dr = grad[len(grad) - len(work.s) :]
    passes.fill(dr, zero)
    d = work.df[:n]
    for l in range(net.depth, -1, -1):
        dw, db = layer(grad, net, l)
        passes.fill(db, zero)
        if l == net.depth:
            for i in range(n):
                passes.add(db, d[i])
        elif net.activation in (GELU, SILU):
            at = l * net.width
            passes.gated_backward(d, work.dh_dg[l], work.dh_ds[l], work.ds_dr[at:], db, dr[at:])
        else:
            passes.relu_backward(d, work.h[l], net.gain, db)
        product((work.x[:n] if l == 0 else work.h[l - 1][:n]).T, d, dw)
        if l > 0:
            u, dh = work.u[: dw.size].reshape(len(db), net.width), work.d[l % 2][:n]
            transpose(layer(theta, net, l)[0], u)
            product(d, u, dh)
            d = dh


@inner
def variation(state: State, net: Model, path: bool, eps: Any) -> float:
    """V, leaving its gradient in state.dV. dq comes down first, so one pass up gives both q and dV.

    For the additive cost q holds 1 + q. The readout is then a path layer under either cost.
    """
    q, dq, ones, L = state.q, state.dq, state.ones, net.depth
    passes.fill(dq[L], ones[0])
    for l in range(L, 0, -1):
        if path or l == L:
            passes.costs_down(layer(state.theta, net, l)[0], dq[l], eps, dq[l - 1])
    for l in range(L + 1):
        w, b = layer(state.theta, net, l)
        dw, db = layer(state.dV, net, l)
        chained = path or l == L
        below = q[l - 1] if l > 0 else ones
        for j in range(len(b)):
            q[l, j] = 0 if chained else below[j]
        weights = dq[l] if chained else dq[L - 1]
        passes.costs_up(w, below if chained else ones, weights, eps, q[l], dw)
        passes.costs_up(b.reshape(1, len(b)), ones, weights, eps, q[l], db.reshape(1, len(b)))
    V = 0.0
    for k in range(net.n_out):
        V += q[L, k]
    return V


def predict(theta: Array, net: Model, work: Workspace, x: Array, rows: Array, out: Array) -> None:
    mode = swap_float_mode(np.uint32(FLUSH_SUBNORMALS))
    passes.scales(theta[len(theta) - len(work.s) :], work.s, work.ds_dr)
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        passes.gather(x, block, work.x)
        forward_block(theta, net, work, len(block))
        for i in range(len(block)):
            passes.add(out[start + i], work.f[i])
    swap_float_mode(mode)


def advance(
    state: State,
    net: Model,
    work: Workspace,
    rule: Rule,
    data: tuple[Array, Array, Array],
    done: int,
    batches: Array,
    lrs: Array,
    lams: Array,
    log: Array,
) -> int:
    """Take the steps, logging (loss, objective, price of V). Returns how many stayed finite."""
    mode = swap_float_mode(np.uint32(FLUSH_SUBNORMALS))
    x, y, labels = data
    theta, grad, dV, m, v = state.theta, state.grad, state.dV, state.m, state.v
    charged, n, taken = len(theta) - len(work.s), batches.shape[1], 0
    while taken < len(batches):
        lr, lam, t = lrs[taken], lams[taken], done + taken + 1
        V = variation(state, net, rule.path, rule.eps) if lam > 0 or rule.budget > 0 else 0.0
        c = rule.budget / V if rule.budget > 0 else 1.0
        if net.activation in (GELU, SILU):
            passes.scales(theta[charged:], work.s, work.ds_dr)

        loss, price = 0.0, lam
        for start in range(0, n, BLOCK):
            rows = batches[taken][start : start + BLOCK]
            passes.gather(x, rows, work.x)
            forward_block(theta, net, work, len(rows))
            f, df = work.f[: len(rows)], work.df
            if rule.classify:
                loss += passes.cross_entropy(f, labels, rows, c, n, df)
            else:
                loss += passes.squared_error(f, y, rows, c, n, df)
            if rule.budget > 0:
                price -= passes.inner_product(f, df) / V
            backward_block(theta, net, work, len(rows), state.block_grad if start else grad)
            if start:
                passes.add(grad, state.block_grad)
        log[taken, 0], log[taken, 1], log[taken, 2] = loss, loss + lam * V, price

        finite = math.isfinite(theta.dtype.type(loss + lam * V))
        rate, correction = lr / (1 - rule.beta1 ** float(t)), 1 / math.sqrt(1 - rule.beta2 ** float(t))
        adam = (rate, rule.beta1, rule.beta2, correction, rule.adam_eps)
        finite &= passes.adamw(theta[:charged], grad, dV, m, v, (price, rule.l2, 1 - lr * rule.decay), adam)
        r = slice(charged, len(theta))
        finite &= passes.adamw(theta[r], grad[r], dV[r], m[r], v[r], (0.0, 0.0, 1.0), adam)
        if not finite:
            break
        taken += 1
    swap_float_mode(mode)
    return taken

"""The autograd backend: the forward mathematics stated afresh, and differentiated by machine.

It shares no formula and no constant with the ground truth, so that their agreement is evidence.
"""

from typing import Any

import autograd
import autograd.numpy as anp
import numpy as np
from autograd.scipy.special import erfc, logsumexp
from autograd.tracer import getval

from .._network import Arrays, Network
from .._settings import Objective


def unit(g: Any, r: Any, activation: str) -> Any:
    """σ(s g)/s. The ReLUs use `where` because `maximum` has slope ½ at 0, and their s cancels."""
    if activation == "relu":
        return anp.where(g > 0, g, 0)
    if activation == "steep_relu":
        return anp.where(g > 0, 1.1289 * g, 0)
    s = anp.logaddexp(0, r) + 0.001
    z = s * g
    sigma = z * erfc(-z / 2**0.5) / 2 if activation == "gelu" else z * anp.exp(-anp.logaddexp(0, -z))
    return sigma / s


def output(w: Any, net: Network, x: np.ndarray) -> Any:
    h = x
    for l in range(1, net.depth + 1):
        h = unit(anp.einsum("ji,ni->nj", w[f"u{l}"], h) + w[f"b{l}"], w[f"r{l}"], net.activation)
    return anp.einsum("cj,nj->nc", w["a"], h) + w["b_out"]


def cost(w: Any, net: Network, kind: str, eps: float) -> Any:
    size = {key: (w[key] ** 2 + eps) ** 0.5 if eps > 0 else anp.abs(w[key]) for key in net.arrays}
    hidden = range(1, net.depth + 1)
    if kind == "additive":  # the recursion unrolled: unit j pays for row j of every layer
        q = sum(anp.sum(size[f"u{l}"], axis=1) + size[f"b{l}"] for l in hidden)
        return anp.sum(anp.dot(size["a"], 1 + q) + size["b_out"])
    total, reach = anp.sum(size["b_out"]), anp.sum(size["a"], axis=0)
    for l in reversed(hidden):  # the sum over paths, from the outputs down to a bias or an input
        total = total + anp.dot(reach, size[f"b{l}"])
        reach = anp.dot(reach, size[f"u{l}"])
    return total + anp.sum(reach)


def forward(net: Network, x: np.ndarray) -> np.ndarray:
    return output(net.arrays, net, x)


def gradient(net: Network, x: np.ndarray, y: np.ndarray, objective: Objective) -> tuple[float, float, Arrays]:
    """The loss, the objective, and the objective's gradient."""

    def total(w: Any) -> tuple[Any, tuple[float, float]]:
        f = output(w, net, x)
        if objective.budget is not None:
            f = f * (objective.budget / cost(w, net, objective.cost, 0))
        if objective.loss == "mse":
            fit = anp.sum(anp.square(y - f)) / y.size
        else:
            f = f - np.max(getval(f), axis=1, keepdims=True)  # a constant, to keep digits at huge logits
            fit = anp.sum(logsumexp(f, axis=1) - f[np.arange(len(y)), y]) / len(y)
        value = fit + objective.lam * cost(w, net, objective.cost, objective.eps) if objective.lam else fit
        return value, (float(getval(fit)), float(getval(value)))

    grads, (fit, value) = autograd.grad_and_aux(total)(net.arrays)
    return fit, value, {key: np.asarray(grads[key], net.dtype) for key in net.arrays}

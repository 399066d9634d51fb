"""The method with chosen departures from it, for diagnosis alone. Nothing here is ground truth.

It is written in autograd, so that the gradients follow each departure. `w` holds the network's arrays.
"""

from collections.abc import Collection
from typing import Any

import autograd
import autograd.numpy as anp
import numpy as np
from autograd.scipy.special import erf, logsumexp
from autograd.tracer import getval

from ..reference import Arrays
from ._cases import Case
from ._departures import FIRST, HIDDEN, IN_F, IN_V, READOUT, Flag


def layer_numbers(w: Any) -> range:
    """1 to L. Each hidden layer has three arrays, and the readout has two."""
    return range(1, len(w) // 3 + 1)


def matrix(w: Any, key: str, flags: Flag) -> Any:
    """A weight matrix, transposed if the flags say so. Only a square one can be transposed unnoticed."""
    role = {"u1": FIRST, "a": READOUT}.get(key, HIDDEN)
    rows, columns = w[key].shape
    if role & flags and rows == columns:
        return w[key].T
    return w[key]


# The network.


def sigmoid(z: Any) -> Any:
    return anp.exp(-anp.logaddexp(0, -z))


def relu(z: Any, flags: Flag) -> Any:
    slope_at_0 = 0.0
    if Flag.RELU_SLOPE_HALF in flags:
        slope_at_0 += 0.5
    if Flag.RELU_SLOPE_1 in flags:
        slope_at_0 += 1.0
    return z * np.where(getval(z) == 0, slope_at_0, getval(z) > 0)


def gelu(z: Any, flags: Flag) -> Any:
    if Flag.TANH_GELU in flags:
        return z * sigmoid(2 * np.sqrt(2 / np.pi) * (z + 0.044715 * z**3))
    if Flag.SIGMOID_GELU in flags:
        return z * sigmoid(1.702 * z)
    return z * (1 + erf(z / np.sqrt(2))) / 2


def silu(z: Any, flags: Flag) -> Any:
    return z * sigmoid(z)


SIGMAS = {"relu": relu, "gelu": gelu, "silu": silu}


def scale(r: Any, flags: Flag) -> Any:
    softplus = anp.logaddexp(0, r)
    if Flag.CUT_OFF in flags:
        softplus = anp.where(getval(r) > 20, r, softplus)
    return softplus + 1e-3


def layers(w: Any, case: Case, flags: Flag) -> dict[str, Any]:
    """s, g and h of each layer, and the output."""
    sigma = SIGMAS[case.activation]
    values: dict[str, Any] = {}
    h = case.x
    for l in layer_numbers(w):
        s = scale(w[f"r{l}"], flags)
        g = anp.dot(h, matrix(w, f"u{l}", flags & IN_F).T) + w[f"b{l}"]
        if Flag.NO_SCALE in flags:
            h = sigma(g, flags)
        elif Flag.NO_DIVISION in flags:
            h = sigma(s * g, flags)
        else:
            h = sigma(s * g, flags) / s
        values |= {f"s{l}": s, f"g{l}": g, f"h{l}": h}
    values["output"] = anp.dot(h, matrix(w, "a", flags & IN_F).T) + w["b_out"]
    return values


# The costs.


def absolute(z: Any, flags: Flag) -> Any:
    slope_at_0 = 1.0 if Flag.ABS_SLOPE_1 in flags else 0.0
    return z * np.where(getval(z) == 0, slope_at_0, np.sign(getval(z)))


def magnitude(z: Any, eps: float, flags: Flag) -> Any:
    if not eps or Flag.EPS_IGNORED in flags:
        return absolute(z, flags)
    if Flag.EPS_OUTSIDE in flags:
        return absolute(z, flags) + eps
    if Flag.EPS_SQUARED in flags:
        eps = eps**2
    elif Flag.EPS_FIXED in flags:
        eps = 1e-8
    return anp.sqrt(z * z + eps)


def costs(w: Any, cost: str, eps: float, flags: Flag) -> dict[str, Any]:
    """q of each layer, and V."""
    additive = cost == "additive"
    values: dict[str, Any] = {}
    q: Any = 0 if additive else 1
    for l in layer_numbers(w):
        u = magnitude(matrix(w, f"u{l}", flags & IN_V), eps, flags)
        q = q + anp.sum(u, axis=1) if additive else anp.sum(u * q, axis=1)
        if Flag.NO_HIDDEN_BIASES not in flags:
            q = q + magnitude(w[f"b{l}"], eps, flags)
        values[f"q{l}"] = q

    if additive and Flag.NO_ONE not in flags:
        q = 1 + q
    V = anp.sum(magnitude(matrix(w, "a", flags & IN_V), eps, flags) * q)
    if Flag.NO_OUTPUT_BIAS not in flags:
        V = V + anp.sum(magnitude(w["b_out"], eps, flags))
    values["V"] = V
    return values


# The objective.


def mse(f: Any, y: np.ndarray, flags: Flag) -> Any:
    n_samples, n_outputs = y.shape
    divisor = 1
    if Flag.SUM_SAMPLES not in flags:
        divisor *= n_samples
    if Flag.SUM_OUTPUTS not in flags:
        divisor *= n_outputs
    if Flag.HALVED in flags:
        divisor *= 2
    return anp.sum((f - y) ** 2) / divisor


def cross_entropy(f: Any, y: np.ndarray, flags: Flag) -> Any:
    total = anp.sum(logsumexp(f, axis=1) - f[np.arange(len(y)), y])
    return total if Flag.ENTROPY_SUMMED in flags else total / len(y)


LOSSES = {"mse": mse, "cross_entropy": cross_entropy}


def budget_factor(w: Any, case: Case, flags: Flag) -> Any:
    """B/V, by which a budget multiplies the output."""
    objective = case.objective
    eps = objective.eps if Flag.BUDGET_SMOOTHED in flags else 0.0
    V = costs(w, objective.cost, eps, flags)["V"]
    if Flag.BUDGET_DETACHED in flags:
        V = getval(V)
    return objective.budget / V


def evaluate(w: Any, case: Case, flags: Flag) -> dict[str, Any]:
    """Every quantity up to the objective."""
    objective = case.objective
    values = layers(w, case, flags)
    f = values["output"]
    eps = objective.eps
    if objective.budget is not None:
        f = f * budget_factor(w, case, flags)
        if Flag.OUTPUT_SCALED in flags:
            values["output"] = f
        if Flag.BUDGET_V_EXACT in flags:
            eps = 0.0
    values |= costs(w, objective.cost, eps, flags)
    values["loss"] = LOSSES[objective.loss](f, case.y, flags)
    values["objective"] = values["loss"] + objective.lam * values["V"]
    return values


def gradient(w: Arrays, case: Case, flags: Flag) -> Arrays:
    return autograd.grad(lambda w: evaluate(w, case, flags)["objective"])(w)


# Training.


def is_decayed(key: str, flags: Flag) -> bool:
    if key.startswith("r"):
        return Flag.R_DECAYED in flags
    if key.startswith("b"):
        return Flag.B_SPARED not in flags
    return True


def trained(case: Case, flags: Flag) -> Arrays:
    """The arrays after the case's steps of Adam."""
    optimizer = case.optimizer
    assert optimizer is not None
    beta1, beta2 = optimizer.betas
    decoupled = Flag.ALWAYS_DECOUPLED in flags or (optimizer.decoupled and Flag.ALWAYS_L2 not in flags)
    w = dict(case.arrays)
    m = {key: np.zeros_like(w[key]) for key in w}
    v = {key: np.zeros_like(w[key]) for key in w}
    for t in range(1, case.steps + 1):
        correction = np.sqrt(1 - beta2**t)
        eps = optimizer.eps / correction if Flag.KERAS_EPS in flags else optimizer.eps
        for key, d in gradient(w, case, flags).items():
            decay = optimizer.weight_decay * w[key] if is_decayed(key, flags) else 0
            if not decoupled:
                d = d + decay
            m[key] = beta1 * m[key] + (1 - beta1) * d
            v[key] = beta2 * v[key] + (1 - beta2) * d * d
            step = m[key] / (1 - beta1**t) / (np.sqrt(v[key]) / correction + eps)
            if decoupled:
                step = step + decay
            w[key] = w[key] - optimizer.lr * step

    if case.objective.budget is not None and Flag.NOT_RESCALED not in flags:
        factor = budget_factor(w, case, flags)
        w["a"] = w["a"] * factor
        w["b_out"] = w["b_out"] * factor
    return w


@np.errstate(all="ignore")
def answers(case: Case, flags: Flag, groups: Collection[str] = ()) -> Arrays:
    """What a port with these departures returns. "grads" and "trained" are left out unless in `groups`."""
    values = evaluate(case.arrays, case, flags)
    for group in groups:
        arrays = gradient(case.arrays, case, flags) if group == "grads" else trained(case, flags)
        for key, array in arrays.items():
            values[f"{group}/{key}"] = array.T if Flag.RETURNED_TRANSPOSED in flags else array
    return {name: np.asarray(value) for name, value in values.items()}

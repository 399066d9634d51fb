"""The ground truth: the method and its hand-derived gradients, in plain NumPy.

docs/gradients.md derives each line in the same symbols. `dz` is the derivative of the objective
with respect to z, samples are rows, and each forward function stands above its backward one.
"""

import math

import numpy as np
from scipy.special import expit, log_softmax, ndtr, softmax

from .._network import MIN_SCALE, STEEP_SLOPE, Arrays, Network
from .._settings import AdamW, Objective

# The unit. Each activation is σ(z) = z·γ(z) for a gate γ, so h = σ(s g)/s = g·γ(s g).


def scale(r: np.ndarray) -> np.ndarray:
    return np.logaddexp(r, 0) + MIN_SCALE


def scale_slope(r: np.ndarray) -> np.ndarray:
    return expit(r)


def gate(z: np.ndarray, activation: str) -> np.ndarray:
    if activation == "gelu":
        return ndtr(z)
    if activation == "silu":
        return expit(z)
    return (z > 0).astype(z.dtype) * (STEEP_SLOPE if activation == "steep_relu" else 1)


def gate_slope(z: np.ndarray, activation: str) -> np.ndarray:
    if activation == "gelu":
        return np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    if activation == "silu":
        return expit(z) * expit(-z)
    return np.zeros_like(z)


# The network.


def layers(net: Network, x: np.ndarray) -> Arrays:
    """Every intermediate value: h0 = x, then s, g and h of each layer, then the output f."""
    values = {"h0": x}
    h = x
    for l in range(1, net.depth + 1):
        s = scale(net.arrays[f"r{l}"])
        g = h @ net.arrays[f"u{l}"].T + net.arrays[f"b{l}"]
        h = g * gate(s * g, net.activation)
        values |= {f"s{l}": s, f"g{l}": g, f"h{l}": h}
    values["f"] = h @ net.arrays["a"].T + net.arrays["b_out"]
    return values


def layers_backward(net: Network, values: Arrays, df: np.ndarray) -> tuple[Arrays, Arrays]:
    """The gradient of each array, and beside it each layer's dg and dr with a row for each sample."""
    grads = {"a": df.T @ values[f"h{net.depth}"], "b_out": df.sum(axis=0)}
    rows: Arrays = {}
    dh = df @ net.arrays["a"]
    for l in range(net.depth, 0, -1):
        s, g = values[f"s{l}"], values[f"g{l}"]
        z = s * g
        slope = gate_slope(z, net.activation)
        dg = dh * (gate(z, net.activation) + z * slope)
        dr = dh * g * (g * slope) * scale_slope(net.arrays[f"r{l}"])
        grads |= {f"u{l}": dg.T @ values[f"h{l - 1}"], f"b{l}": dg.sum(axis=0), f"r{l}": dr.sum(axis=0)}
        rows |= {f"g{l}": dg, f"r{l}": dr}
        if l > 1:
            dh = dg @ net.arrays[f"u{l}"]
    return grads, rows


def forward(net: Network, x: np.ndarray) -> np.ndarray:
    return layers(net, x)["f"]


# The losses.


def loss(f: np.ndarray, y: np.ndarray, kind: str) -> float:
    if kind == "mse":
        return float(np.mean((f - y) ** 2))
    return float(-np.mean(log_softmax(f, axis=1)[np.arange(len(f)), y]))


def loss_backward(f: np.ndarray, y: np.ndarray, kind: str) -> np.ndarray:
    if kind == "mse":
        return 2 * (f - y) / f.size
    df = softmax(f, axis=1)
    df[np.arange(len(f)), y] -= 1
    return df / len(f)


# The costs.


def magnitude(z: np.ndarray, eps: float) -> np.ndarray:
    return np.sqrt(z * z + eps) if eps else np.abs(z)


def magnitude_slope(z: np.ndarray, eps: float) -> np.ndarray:
    return z / np.sqrt(z * z + eps) if eps else np.sign(z)


def unit_costs(net: Network, cost: str, eps: float) -> list[np.ndarray]:
    """q_0, ..., q_L for the additive cost, or p_0, ..., p_L for the path cost."""
    q = [np.zeros(net.width, net.dtype) if cost == "additive" else np.ones(net.n_in, net.dtype)]
    for l in range(1, net.depth + 1):
        u, b = magnitude(net.arrays[f"u{l}"], eps), magnitude(net.arrays[f"b{l}"], eps)
        q.append(q[-1] + u.sum(axis=1) + b if cost == "additive" else u @ q[-1] + b)
    return q


def variation(net: Network, cost: str, eps: float) -> float:
    q = unit_costs(net, cost, eps)[-1]
    a, b_out = magnitude(net.arrays["a"], eps), magnitude(net.arrays["b_out"], eps)
    return float(np.sum(a * (1 + q if cost == "additive" else q)) + np.sum(b_out))


def variation_backward(net: Network, cost: str, eps: float) -> Arrays:
    """∂V/∂θ for each array θ. Here dq is ∂V/∂q_l, or ∂V/∂p_l for the path cost."""
    q = unit_costs(net, cost, eps)
    sign = {key: magnitude_slope(array, eps) for key, array in net.arrays.items()}
    dV = {"a": sign["a"] * (1 + q[-1] if cost == "additive" else q[-1]), "b_out": sign["b_out"]}
    dq = magnitude(net.arrays["a"], eps).sum(axis=0)
    for l in range(net.depth, 0, -1):
        dV[f"r{l}"] = np.zeros_like(dq)
        dV[f"b{l}"] = dq * sign[f"b{l}"]
        if cost == "additive":
            dV[f"u{l}"] = dq[:, None] * sign[f"u{l}"]
        else:
            dV[f"u{l}"] = dq[:, None] * sign[f"u{l}"] * q[l - 1]
            dq = dq @ magnitude(net.arrays[f"u{l}"], eps)
    return dV


# The objective.


def gradient(net: Network, x: np.ndarray, y: np.ndarray, objective: Objective) -> tuple[float, float, Arrays]:
    """The loss, the objective, and the objective's gradient."""
    values = layers(net, x)
    if objective.budget is None:
        eps, f, c = objective.eps, values["f"], 1.0
        V = variation(net, objective.cost, eps) if objective.lam else 0.0
    else:
        eps = 0.0
        V = variation(net, objective.cost, eps)
        c = objective.budget / V if V else math.nan
        f = c * values["f"]
    fit = loss(f, y, objective.loss)

    df = loss_backward(f, y, objective.loss)
    grads, _ = layers_backward(net, values, c * df)
    # What one more unit of V adds to the objective.
    price = objective.lam if objective.budget is None else float(-np.sum(df * f) / V)
    if price:
        dV = variation_backward(net, objective.cost, eps)
        grads = {key: grads[key] + price * dV[key] for key in grads}
    return fit, fit + objective.lam * V, {key: grads[key] for key in net.arrays}


# The optimiser.


def adamw(arrays: Arrays, grads: Arrays, m: Arrays, v: Arrays, t: int, lr: float, optimizer: AdamW) -> None:
    """Take step t = 1, 2, ..., replacing the entries of `arrays` and of the moments `m` and `v`."""
    beta1, beta2 = optimizer.betas
    for key, theta in arrays.items():
        d = grads[key]
        decay = 0.0 if key.startswith("r") else optimizer.weight_decay
        if optimizer.decoupled:
            theta = theta * (1 - lr * decay)
        else:
            d = d + decay * theta
        m[key] = beta1 * m[key] + (1 - beta1) * d
        v[key] = beta2 * v[key] + (1 - beta2) * d * d
        m_hat, v_hat = m[key] / (1 - beta1**t), v[key] / (1 - beta2**t)
        arrays[key] = theta - lr * m_hat / (np.sqrt(v_hat) + optimizer.eps)

"""How to write a port and cross-check it, in JAX. To use the method, import refvarnorm.jax instead.

The parameters `w` are a dict with the keys of rv.Network.arrays. Set JAX_ENABLE_X64=1 for float64.
"""

import sys
from typing import Any

import jax
import jax.numpy as jnp

import refvarnorm as rv

Params = dict[str, jax.Array]

SIGMAS: dict[str, Any] = {
    "relu": jax.nn.relu,
    "gelu": lambda z: jax.nn.gelu(z, approximate=False),
    "silu": jax.nn.silu,
}


def layer_numbers(w: Params) -> range:
    """1 to L. Each hidden layer has three arrays, and the readout has two."""
    return range(1, len(w) // 3 + 1)


def forward(w: Params, x: jax.Array, activation: str) -> jax.Array:
    sigma = SIGMAS[activation]
    h = x
    for l in layer_numbers(w):
        s = jax.nn.softplus(w[f"r{l}"]) + 1e-3
        g = h @ w[f"u{l}"].T + w[f"b{l}"]
        h = sigma(s * g) / s
    return h @ w["a"].T + w["b_out"]


def magnitude(z: jax.Array, eps: float) -> jax.Array:
    """|z|, smoothed if eps is above 0."""
    return jnp.sqrt(z * z + eps) if eps else jnp.abs(z)


def additive_cost(m: Params) -> jax.Array:
    q = jnp.zeros_like(m["b1"])
    for l in layer_numbers(m):
        q = q + m[f"u{l}"].sum(axis=1) + m[f"b{l}"]
    return (m["a"] * (1 + q)).sum() + m["b_out"].sum()


def path_cost(m: Params) -> jax.Array:
    p = jnp.ones_like(m["u1"][0])
    for l in layer_numbers(m):
        p = m[f"u{l}"] @ p + m[f"b{l}"]
    return (m["a"] * p).sum() + m["b_out"].sum()


COSTS = {"additive": additive_cost, "path": path_cost}


def variation(w: Params, cost: str = "additive", eps: float = 1e-8) -> jax.Array:
    """V. Train on loss + lam * variation(w)."""
    return COSTS[cost]({key: magnitude(z, eps) for key, z in w.items()})


def mse(f: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.mean((f - y) ** 2)


def cross_entropy(f: jax.Array, y: jax.Array) -> jax.Array:
    return -jnp.mean(jax.nn.log_softmax(f)[jnp.arange(len(y)), y])


LOSSES = {"mse": mse, "cross_entropy": cross_entropy}


def budget_factor(w: Params, objective: rv.Objective) -> jax.Array | float:
    """Under a budget B, the output is multiplied by B/V, with the exact V."""
    if objective.budget is None:
        return 1.0
    return objective.budget / variation(w, objective.cost, eps=0.0)


def adamw(w: Params, grads: Params, m: Params, v: Params, t: int, optimizer: rv.AdamW) -> None:
    """Take step t = 1, 2, ..., replacing the entries of `w` and of the moments `m` and `v`."""
    beta1, beta2 = optimizer.betas
    for key, theta in w.items():
        d = grads[key]
        decay = 0.0 if key.startswith("r") else optimizer.weight_decay
        if optimizer.decoupled:
            theta = theta * (1 - optimizer.lr * decay)
        else:
            d = d + decay * theta
        m[key] = beta1 * m[key] + (1 - beta1) * d
        v[key] = beta2 * v[key] + (1 - beta2) * d * d
        m_hat = m[key] / (1 - beta1**t)
        v_hat = v[key] / (1 - beta2**t)
        w[key] = theta - optimizer.lr * m_hat / (jnp.sqrt(v_hat) + optimizer.eps)


def port(case: rv.conformance.Case) -> dict[str, Any]:
    """The answer to one case of the cross-check."""
    w = {key: jnp.asarray(z) for key, z in case.arrays.items()}
    x = jnp.asarray(case.x)
    y = jnp.asarray(case.y)
    objective = case.objective

    def evaluate(w: Params) -> tuple[jax.Array, dict[str, Any]]:
        output = forward(w, x, case.activation)
        loss = LOSSES[objective.loss](output * budget_factor(w, objective), y)
        V = variation(w, objective.cost, objective.eps)
        value = loss + objective.lam * V
        return value, {"output": output, "loss": loss, "V": V, "objective": value}

    gradient = jax.jit(jax.grad(evaluate, has_aux=True))
    grads, answer = gradient(w)
    answer["grads"] = grads

    if case.optimizer is not None:
        m = {key: jnp.zeros_like(z) for key, z in w.items()}
        v = {key: jnp.zeros_like(z) for key, z in w.items()}
        for t in range(1, case.steps + 1):
            grads, _ = gradient(w)
            adamw(w, grads, m, v, t, case.optimizer)
        factor = budget_factor(w, objective)
        answer["trained"] = w | {"a": w["a"] * factor, "b_out": w["b_out"] * factor}
    return answer


if __name__ == "__main__":
    report = rv.conformance.check(port)
    print(report)
    sys.exit(not report.ok)

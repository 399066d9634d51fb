"""The three costs, for a PyTorch model. refvarnorm/reference.py defines them."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..network import require_one_width
from ._mlp import MLP, of_any_class
from ._operations import GAINS, magnitude
from ._tracing import path_variation

# The costs of an MLP, from the magnitudes of each layer's weights u and biases b. The last is the readout.


def additive(u: list[Tensor], b: list[Tensor]) -> Tensor:
    require_one_width([len(bias) for bias in b[:-1]])
    q = sum(u[l].sum(dim=1) + b[l] for l in range(len(u) - 1))
    return (u[-1] * (1 + q)).sum() + b[-1].sum()


def path(u: list[Tensor], b: list[Tensor]) -> Tensor:
    p = u[0].sum(dim=1) + b[0]
    for l in range(1, len(u)):
        p = b[l].clone().addmv_(u[l], p)  # b + u @ p, in the form that autocast does not round
    return p.sum()


def lasso(u: list[Tensor], b: list[Tensor]) -> Tensor:
    return torch.stack([magnitudes.sum() for magnitudes in u + b]).sum()


COSTS: dict[str, Callable[[list[Tensor], list[Tensor]], Tensor]] = {
    "additive": additive,
    "path": path,
    "lasso": lasso,
}


def cost_of(mlp: MLP, cost: str, eps: float, dtype: torch.dtype) -> Tensor:
    u = []
    b = []
    for weight, bias in zip(mlp.weights, mlp.biases, strict=True):
        if bias is None:
            bias = weight.new_zeros(len(weight))
        u.append(magnitude(weight.to(dtype), eps))
        b.append(magnitude(bias.to(dtype), eps))
    if cost == "path" and mlp.activation in GAINS:
        u[1:] = [GAINS[mlp.activation] * magnitudes for magnitudes in u[1:]]
    return COSTS[cost](u, b)


def traced_cost(model: nn.Module, example: list[Tensor], cost: str, eps: float, dtype: torch.dtype) -> Tensor:
    if cost == "path":
        return path_variation(model, example, dtype, eps)
    return cost_of(of_any_class(model, example), cost, eps, dtype)

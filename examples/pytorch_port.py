"""How to write a port and cross-check it, in PyTorch. To use the method, import refvarnorm.torch instead."""

import sys
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import refvarnorm as rv

SIGMAS: dict[str, Any] = {"relu": F.relu, "gelu": F.gelu, "silu": F.silu}


def magnitude(z: Any, eps: float) -> Tensor:
    """|z|, smoothed if eps is above 0."""
    return torch.sqrt(z * z + eps) if eps else z.abs()


class VariationMLP(nn.Module):
    """An MLP whose units compute σ(s g)/s, each with a learned scale s = softplus(r) + 0.001."""

    def __init__(self, n_in: int, n_out: int, widths: list[int], activation: str = "relu"):
        super().__init__()
        self.hidden = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise([n_in, *widths]))
        self.r = nn.ParameterList(torch.full((width,), 0.54) for width in widths)  # s starts near 1
        self.readout = nn.Linear(widths[-1], n_out)
        self.sigma = SIGMAS[activation]

    def forward(self, h: Tensor) -> Tensor:
        for layer, r in zip(self.hidden, self.r, strict=True):
            s = F.softplus(r) + 1e-3
            h = self.sigma(s * layer(h)) / s
        return self.readout(h)

    def penalty(self, cost: str = "additive", eps: float = 1e-8) -> Tensor:
        """V. Train on loss + lam * model.penalty()."""
        costs = {"additive": self.additive_cost, "path": self.path_cost}
        return costs[cost](eps) + magnitude(self.readout.bias, eps).sum()

    def additive_cost(self, eps: float) -> Tensor:
        """The additive V, without the output's bias."""
        q: Any = 0
        for layer in self.hidden:
            q = q + magnitude(layer.weight, eps).sum(dim=1) + magnitude(layer.bias, eps)
        return (magnitude(self.readout.weight, eps) * (1 + q)).sum()

    def path_cost(self, eps: float) -> Tensor:
        """The path V, without the output's bias."""
        p: Any = 1
        for layer in self.hidden:
            p = (magnitude(layer.weight, eps) * p).sum(dim=1) + magnitude(layer.bias, eps)
        return (magnitude(self.readout.weight, eps) * p).sum()


def make_optimizer(model: VariationMLP, decoupled: bool = True, **settings: Any) -> torch.optim.Optimizer:
    """AdamW, or Adam with L2. Neither decays r."""
    decayed = [*model.hidden.parameters(), *model.readout.parameters()]
    groups: Any = [{"params": decayed}, {"params": list(model.r), "weight_decay": 0.0}]
    if decoupled:
        return torch.optim.AdamW(groups, **settings)
    return torch.optim.Adam(groups, **settings)


def mse(f: Tensor, y: Tensor) -> Tensor:
    return F.mse_loss(f, y.to(f.dtype))


LOSSES: dict[str, Any] = {"mse": mse, "cross_entropy": F.cross_entropy}


def budget_factor(model: VariationMLP, objective: rv.Objective) -> Tensor | float:
    """Under a budget B, the output is multiplied by B/V, with the exact V."""
    if objective.budget is None:
        return 1.0
    return objective.budget / model.penalty(objective.cost, eps=0.0)


def by_key(model: VariationMLP) -> dict[str, Any]:
    """The model's parameters, under the keys that the cross-check uses."""
    w: dict[str, Any] = {"a": model.readout.weight, "b_out": model.readout.bias}
    for l, (layer, r) in enumerate(zip(model.hidden, model.r, strict=True), 1):
        w |= {f"u{l}": layer.weight, f"b{l}": layer.bias, f"r{l}": r}
    return w


def port(case: rv.conformance.Case, dtype: torch.dtype = torch.float64) -> dict[str, Any]:
    """The answer to one case of the cross-check."""
    widths = [len(z) for key, z in case.arrays.items() if key.startswith("u")]
    model = VariationMLP(case.x.shape[1], len(case.arrays["a"]), widths, case.activation)
    w = by_key(model)
    for key, parameter in w.items():
        parameter.data = torch.tensor(case.arrays[key], dtype=dtype)
    x = torch.tensor(case.x, dtype=dtype)
    y = torch.tensor(case.y)
    objective = case.objective

    def evaluate() -> dict[str, Any]:
        output = model(x)
        loss = LOSSES[objective.loss](output * budget_factor(model, objective), y)
        V = model.penalty(objective.cost, objective.eps)
        return {"output": output, "loss": loss, "V": V, "objective": loss + objective.lam * V}

    answer = evaluate()
    answer["objective"].backward()
    answer["grads"] = {key: parameter.grad.clone() for key, parameter in w.items()}

    adam = case.optimizer
    if adam is not None:
        optimizer = make_optimizer(
            model, adam.decoupled, lr=adam.lr, betas=adam.betas, eps=adam.eps, weight_decay=adam.weight_decay
        )
        for _ in range(case.steps):
            optimizer.zero_grad()
            evaluate()["objective"].backward()
            optimizer.step()
        factor = budget_factor(model, objective)
        answer["trained"] = w | {"a": w["a"] * factor, "b_out": w["b_out"] * factor}
    return answer


if __name__ == "__main__":
    report = rv.conformance.check(port)
    print(report)
    sys.exit(not report.ok)

"""The method in PyTorch. Copy VariationMLP and make_optimizer; `port` is only for the cross-check."""

import sys
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import refvarnorm as rv


class VariationMLP(nn.Module):
    def __init__(self, n_in: int, n_out: int, width: int = 128, depth: int = 2, activation: str = "relu"):
        super().__init__()
        self.hidden = nn.ModuleList(nn.Linear(width if l else n_in, width) for l in range(depth))
        self.r = nn.ParameterList(torch.full((width,), 0.54) for _ in range(depth))  # s starts near 1
        self.readout = nn.Linear(width, n_out)
        self.sigma: Any = {"relu": F.relu, "gelu": F.gelu, "silu": F.silu}[activation]

    def forward(self, h: Tensor) -> Tensor:
        for layer, r in zip(self.hidden, self.r, strict=True):
            s = F.softplus(r) + 1e-3
            h = self.sigma(s * layer(h)) / s
        return self.readout(h)

    def penalty(self, cost: str = "additive", eps: float = 1e-8) -> Tensor:
        """V. Train on loss + lam * model.penalty()."""

        def size(z: Any) -> Tensor:
            return torch.sqrt(z * z + eps) if eps else z.abs()

        q: Any = 0.0 if cost == "additive" else 1.0
        for layer in self.hidden:
            u, b = size(layer.weight), size(layer.bias)
            q = q + u.sum(dim=1) + b if cost == "additive" else (u * q).sum(dim=1) + b
        reach = 1 + q if cost == "additive" else q
        return (size(self.readout.weight) * reach).sum() + size(self.readout.bias).sum()


def make_optimizer(model: VariationMLP, decoupled: bool = True, **settings: Any) -> torch.optim.Optimizer:
    decayed = [*model.hidden.parameters(), *model.readout.parameters()]
    groups: Any = [{"params": decayed}, {"params": list(model.r), "weight_decay": 0.0}]
    return (torch.optim.AdamW if decoupled else torch.optim.Adam)(groups, **settings)


def port(case: rv.conformance.Case, dtype: torch.dtype = torch.float64) -> dict[str, Any]:
    goal, (n_out, width) = case.objective, case.arrays["a"].shape
    model = VariationMLP(case.x.shape[1], n_out, width, len(case.arrays) // 3, case.activation)
    named: dict[str, Any] = {"a": model.readout.weight, "b_out": model.readout.bias}
    for l, (layer, r) in enumerate(zip(model.hidden, model.r, strict=True), 1):
        named |= {f"u{l}": layer.weight, f"b{l}": layer.bias, f"r{l}": r}
    for key, parameter in named.items():
        parameter.data = torch.tensor(case.arrays[key], dtype=dtype)
    x, y = torch.tensor(case.x, dtype=dtype), torch.tensor(case.y)

    def to_budget() -> Any:
        return 1.0 if goal.budget is None else goal.budget / model.penalty(goal.cost, eps=0.0)

    def evaluate() -> dict[str, Any]:
        output, V = model(x), model.penalty(goal.cost, goal.eps)
        f = output * to_budget()
        loss = F.mse_loss(f, y.to(dtype)) if goal.loss == "mse" else F.cross_entropy(f, y)
        return {"output": output, "loss": loss, "V": V, "objective": loss + goal.lam * V}

    answer = evaluate()
    answer["objective"].backward()
    answer["grads"] = {key: parameter.grad.clone() for key, parameter in named.items()}
    if (rule := case.optimizer) is not None:
        settings: Any = {
            "lr": rule.lr,
            "betas": rule.betas,
            "eps": rule.eps,
            "weight_decay": rule.weight_decay,
        }
        optimizer = make_optimizer(model, rule.decoupled, **settings)
        for _ in range(case.steps):
            optimizer.zero_grad()
            evaluate()["objective"].backward()
            optimizer.step()
        answer["trained"] = named | {key: named[key] * to_budget() for key in ("a", "b_out")}
    return answer


if __name__ == "__main__":
    report = rv.conformance.check(port)
    print(report)
    sys.exit(not report.ok)

"""What to minimise, and how."""

from dataclasses import dataclass

from . import _checks as check
from .reference import COSTS, LOSSES

# Both classes store their numbers as Python floats, because a NumPy float64 would promote a float32 network.
# They are frozen, so they do that through vars(self).


@dataclass(frozen=True)
class Objective:
    """What to minimise: loss(f) + lam·V or, with a budget B, loss(f·B/V).

    Parameters
    ----------
    loss : {"mse", "cross_entropy"}, default "mse"
        The squared error is a mean over samples and outputs. Cross-entropy takes logits and integer labels.
    cost : {"additive", "path", "lasso"} or a registered name, default "additive"
        Which V. "lasso" is the plain ℓ1 norm.
    lam : float, default 0
        The weight λ of the penalty.
    eps : float, default 1e-8
        The penalty reads |z| as √(z² + eps), so 0 is exact. A budget always uses the exact V.
    budget : float, optional
        The V at which to hold the network, in place of a penalty.

    Raises
    ------
    ValueError
        If a value is invalid, or both `lam` and `budget` are given.

    Examples
    --------
    >>> Objective("cross_entropy", cost="path", lam=1e-5)
    Objective(loss='cross_entropy', cost='path', lam=1e-05, eps=1e-08, budget=None)
    """

    loss: str = "mse"
    cost: str = "additive"
    lam: float = 0.0
    eps: float = 1e-8
    budget: float | None = None

    def __post_init__(self) -> None:
        check.choice("loss", self.loss, LOSSES)
        check.choice("cost", self.cost, COSTS)
        vars(self).update(lam=check.real("lam", self.lam), eps=check.smoothing(self.eps))
        if self.budget is not None:
            vars(self).update(budget=check.real("budget", self.budget, strict=True))
            if self.lam:
                raise ValueError(f"lam is {self.lam} and budget is {self.budget}; expected only one of them")


@dataclass(frozen=True)
class AdamW:
    """How to minimise: the rule of torch.optim.AdamW. At step t, with gradient d:

        m ← β₁ m + (1 − β₁) d        v ← β₂ v + (1 − β₂) d²
        θ ← (1 − lr·weight_decay) θ − lr·m/(1 − β₁ᵗ) / (√(v/(1 − β₂ᵗ)) + eps)

    Parameters
    ----------
    lr : float, default 1e-3
        The learning rate, or its peak under the cosine schedule.
    betas : (float, float), default (0.9, 0.999)
    eps : float, default 1e-8
    weight_decay : float, default 0
        It applies to every array but the scales r.
    decoupled : bool, default True
        False is Adam with L2, which adds weight_decay·θ to d instead of shrinking θ.
    schedule : {"constant", "cosine"}, default "constant"
        "cosine" is a linear warm-up over 5% of the steps, and then a cosine decay.

    Raises
    ------
    ValueError
        If a value is invalid.

    Examples
    --------
    >>> AdamW(1e-2, weight_decay=1e-3, decoupled=False).betas  # Adam with L2
    (0.9, 0.999)
    """

    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0
    decoupled: bool = True
    schedule: str = "constant"

    def __post_init__(self) -> None:
        if not isinstance(self.betas, tuple | list) or len(self.betas) != 2:
            raise ValueError(f"betas is {self.betas!r}; expected a pair of numbers")
        vars(self).update(
            lr=check.real("lr", self.lr),
            betas=tuple(check.real(f"betas[{i}]", beta, below=1) for i, beta in enumerate(self.betas)),
            eps=check.real("eps", self.eps, 1e-30),
            weight_decay=check.real("weight_decay", self.weight_decay),
            decoupled=check.boolean("decoupled", self.decoupled),
        )
        check.choice("schedule", self.schedule, ("constant", "cosine"))

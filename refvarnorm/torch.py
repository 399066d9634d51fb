"""The method in PyTorch, for your own model and training loop. docs/own-model.md walks through it.

Everything computes on the model's device.

>>> model = nn.Sequential(nn.Linear(3, 8), ScaledActivation(8), nn.Linear(8, 1))
>>> loss = model(torch.ones(5, 3)).square().mean()
>>> (loss + 1e-3 * variation(model, "path")).backward()
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _checks as check
from . import _sequential
from .network import MAX_UNITS, r_for_scale, require_one_width
from .reference import MIN_SCALE

try:
    import torch
    from torch import Tensor, nn
    from torch.nn.utils import prune
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}; install PyTorch with: pip install torch", name=error.name) from None

from ._paths import chains, operations, pruning, signals, tracing

__all__ = ["ScaledActivation", "prune_", "slope_bound", "variation"]

# Each is σ(s g)/s, with the s cancelled. The 0·s gives r a gradient of zero, where it would have none.
ACTIVATIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "relu": lambda g, s: torch.relu(g) + 0 * s,
    "gelu": lambda g, s: g * torch.special.ndtr(s * g),
    "silu": lambda g, s: g * torch.sigmoid(s * g),
    "steep_relu": lambda g, s: 1.1289 * torch.relu(g) + 0 * s,
    "gentle_gelu": lambda g, s: g * torch.special.ndtr(s * g) / 1.1289,
}


class ScaledActivation(nn.Module):
    """The method's unit σ(s·g)/s, with a learned scale s = softplus(r) + 1e-3 that starts at 1.

    The method neither penalises nor decays the parameter r, so give it weight_decay=0.

    Parameters
    ----------
    width : int
        The number of units, which is the size of the input's last axis. Each has its own scale.
    activation : {"gelu", "silu", "relu"}
        The function σ.

    Examples
    --------
    >>> ScaledActivation(2, "silu")(torch.tensor([[0.0, 1.0]])).detach()
    tensor([[0.0000, 0.7311]])
    """

    def __init__(self, width: int, activation: str = "gelu") -> None:
        super().__init__()
        self.activation = check.choice("activation", activation, ACTIVATIONS)
        self.r = nn.Parameter(torch.empty(check.integer("width", width, 1, MAX_UNITS)))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.constant_(self.r, r_for_scale(1))

    def forward(self, g: Tensor) -> Tensor:
        if g.shape[-1:] != self.r.shape:
            raise ValueError(f"the input has shape {tuple(g.shape)}; expected (..., {len(self.r)})")
        if isinstance(g, signals.Signal):  # V takes the unit as one step, and not as a product with g
            return g.tracer.on_signals(operations.scaled_activation, (g, self.r, self.activation), {})
        s = MIN_SCALE - nn.functional.logsigmoid(-self.r)  # torch's own softplus is cut off at 20
        return ACTIVATIONS[self.activation](g, s)

    def extra_repr(self) -> str:
        return f"{len(self.r)}, {self.activation!r}"


# The costs of an MLP, from the magnitudes of each layer's weights u and biases b. The last is the readout.


def _additive(u: list[Tensor], b: list[Tensor]) -> Tensor:
    require_one_width([len(bias) for bias in b[:-1]])
    q = sum(u[l].sum(dim=1) + b[l] for l in range(len(u) - 1))
    return (u[-1] * (1 + q)).sum() + b[-1].sum()


def _path(u: list[Tensor], b: list[Tensor]) -> Tensor:
    p = u[0].sum(dim=1) + b[0]
    for l in range(1, len(u)):
        p = b[l].clone().addmv_(u[l], p)  # b + u @ p, in the form that autocast does not round
    return p.sum()


def _lasso(u: list[Tensor], b: list[Tensor]) -> Tensor:
    return torch.stack([magnitudes.sum() for magnitudes in u + b]).sum()


COSTS: dict[str, Callable[[list[Tensor], list[Tensor]], Tensor]] = {
    "additive": _additive,
    "path": _path,
    "lasso": _lasso,
}


def variation(model: nn.Module, cost: str = "additive", eps: float = 0.0, *, example: Any = None) -> Tensor:
    """The cost V of a model, as a differentiable scalar.

    V is that of the function which the model computes in evaluation mode. The model is left as it was.

    Parameters
    ----------
    model : torch.nn.Module
        For the path cost, any model that is made of the operations in docs/own-model.md. For the other
        costs, one that computes a plain MLP. A missing bias counts as zeros.
    cost : {"additive", "path", "lasso"}
        `rv.variation` defines them.
    eps : float
        Each magnitude |z| is read as √(z² + eps).
    example : torch.Tensor, optional
        A batch of inputs, of which only the shape of one sample matters. A Sequential of Linear layers
        with one kind of activation between them needs none.

    Returns
    -------
    torch.Tensor
        V, on the model's device and in its dtype. It is float32 for a float16 model, and float64 if it
        is too large for float32.

    Raises
    ------
    ValueError
        If V is not defined for an operation, which is named with its module, or is too large for float64.

    Examples
    --------
    >>> model = nn.Sequential(nn.Linear(1, 1), nn.ReLU(), nn.Linear(1, 1))
    >>> nn.utils.vector_to_parameters(torch.tensor([2.0, -1.0, 3.0, 0.0]), model.parameters())
    >>> variation(model).item(), variation(model, "path").item()
    (12.0, 9.0)

    >>> model = nn.Sequential(nn.Conv1d(1, 1, 2, bias=False), nn.Tanh(), nn.MaxPool1d(3))
    >>> nn.utils.vector_to_parameters(torch.tensor([2.0, -1.0]), model.parameters())
    >>> variation(model, "path", example=torch.zeros(8, 1, 4)).item()
    9.0
    """
    cost = check.choice("cost", cost, COSTS)
    eps = check.smoothing(eps)
    source: Any
    if example is None:
        source = _sequential.read(model, training=True)
        dtype = source.weights[0].dtype
        shape = None
    else:
        source = _unwrapped(model)
        dtype = next(source.parameters()).dtype
        shape = _sample_shape(example)

    # Sums in 16 bits would be rounded, and would lose eps. Besides, float16 ends at 65,504.
    V = _variation(source, shape, cost, eps, torch.promote_types(dtype, torch.float32))
    if dtype == torch.bfloat16:
        V = V.to(dtype)

    if torch.compiler.is_compiling():
        torch._assert_async(~V.isinf(), "V overflows; compute it outside torch.compile, or in float64")
    elif _may_read(V, example) and not math.isfinite(V.item()) and _has_finite_weights(model):
        V = _variation(source, shape, cost, eps, _widest_dtype(model))
        _require_finite("V", V)
    return V


def _variation(source: Any, shape: tuple[int, ...] | None, cost: str, eps: float, dtype: Any) -> Tensor:
    """V in this dtype. The source is an MLP that has been read, or else a model to run on this shape."""
    if shape is None:
        return _cost_of_mlp(source, cost, eps, dtype)
    if torch.compiler.is_dynamo_compiling():
        # The compiler records what the pass computes. It cannot follow the Python that decides it.
        return torch._dynamo.nonstrict_trace(_variation_by_tracing)(source, shape, cost, eps, dtype)
    return _variation_by_tracing(source, shape, cost, eps, dtype)


def _variation_by_tracing(
    model: nn.Module, shape: tuple[int, ...], cost: str, eps: float, dtype: Any
) -> Tensor:
    if cost == "path":
        return tracing.path_variation(model, shape, dtype, eps)
    return _cost_of_mlp(chains.read(model, shape, dtype), cost, eps, dtype)


def _cost_of_mlp(mlp: _sequential.MLP, cost: str, eps: float, dtype: torch.dtype) -> Tensor:
    u = []
    b = []
    for weight, bias in zip(mlp.weights, mlp.biases, strict=True):
        if bias is None:
            bias = weight.new_zeros(len(weight))
        u.append(operations.magnitude(weight.to(dtype), eps))
        b.append(operations.magnitude(bias.to(dtype), eps))
    return COSTS[cost](u, b)


def slope_bound(model: nn.Module, *, example: Any = None) -> Tensor:
    """An upper bound on each slope |∂f_c/∂x_i| of the model in evaluation mode, which holds at every x.

    It is the sum over the paths from input i to output c, with each activation at its steepest. It
    takes one backward pass for each output.

    Parameters
    ----------
    model, example
        As for the path cost in `variation`. After a final softmax or sigmoid, f is the logits.

    Returns
    -------
    torch.Tensor
        The bounds in float64, of shape (n_out, *example.shape[1:]). The sum of those for output c is a
        Lipschitz constant of that output in the maximum norm.

    Raises
    ------
    ValueError
        If the path V is not defined for the model, or a bound is not finite.

    Examples
    --------
    >>> model = nn.Sequential(nn.Linear(2, 1), nn.ReLU(), nn.Linear(1, 1))
    >>> nn.utils.vector_to_parameters(torch.tensor([2.0, -1.0, 5.0, 3.0, 0.0]), model.parameters())
    >>> slope_bound(model)
    tensor([[6., 3.]], dtype=torch.float64)
    """
    shape = _input_shape(model, example)
    model = _unwrapped(model)
    with torch.inference_mode(False), torch.enable_grad():
        bound = tracing.path_slopes(model, shape, _widest_dtype(model))
    _require_finite("the bound", bound)
    return bound


def prune_(model: nn.Module, keep: float, *, example: Any = None) -> nn.Module:
    """Mask, in place, all but the weights that carry most of the path V.

    The weights of all linear layers and convolutions are ranked together, by θ·∂V/∂θ. The masks are
    those of torch.nn.utils.prune, so the zeros survive training, and the state_dict holds `weight_orig`
    and `weight_mask` for each `weight`. To load it, first call this on a new model with keep=1.

    Parameters
    ----------
    model, example
        As for the path cost in `variation`.
    keep : float
        The largest share of the weights that is left, above 0 and at most 1. Those that an earlier call
        has masked stay masked, and count as weights. A shared weight counts once.

    Returns
    -------
    torch.nn.Module
        The model that was given.

    Raises
    ------
    ValueError
        If the path V is not defined for the model, or a layer's weights cannot be masked because they are
        computed, as by a parametrisation. The model is then left as it was.

    Examples
    --------
    >>> model = nn.Sequential(nn.Linear(1, 2, bias=False), nn.ReLU(), nn.Linear(2, 1, bias=False))
    >>> nn.utils.vector_to_parameters(torch.tensor([4.0, 1.0, 2.0, 3.0]), model.parameters())
    >>> prune_(model, keep=0.5)[2].weight.detach()
    tensor([[2., 0.]])
    """
    if check.real("keep", keep, strict=True) > 1:
        raise ValueError(f"keep is {keep!r}; expected a share of at most 1, as in 0.05 for 5%")
    shape = _input_shape(model, example)
    inner = _unwrapped(model)
    with torch.inference_mode(False), torch.enable_grad():
        parts = pruning.path_parts(inner, shape, _widest_dtype(inner))
        all_parts = torch.cat([part.flatten() for part in parts.values()])
        _require_finite("the path V", all_parts)
        ranked = torch.argsort(all_parts, descending=True, stable=True)
        kept = torch.zeros_like(all_parts, dtype=torch.bool)
        kept[ranked[: int(keep * len(ranked))]] = True

        places = pruning.places(inner)
        masks = kept.split([parameter.numel() for parameter in parts])
        for parameter, mask in zip(parts, masks, strict=True):
            for module, name in places[parameter]:
                prune.custom_from_mask(module, name, mask.view(parameter.shape))
    return model


def _unwrapped(model: Any) -> nn.Module:
    """The model to run, which is checked and taken out of a wrapper for parallel training."""
    check.instance("model", model, nn.Module)
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        model = model.module
    for name, module in model.named_modules():
        if isinstance(module, torch.jit.ScriptModule):
            which = f"the module {name!r}" if name else "the model"
            raise ValueError(f"{which} is in TorchScript, which cannot be followed; pass the original")
    parameters = list(model.parameters())
    if any(isinstance(parameter, nn.UninitializedParameter) for parameter in parameters):
        raise ValueError("the model has lazy layers that have no weights yet; run it on a batch first")
    if not parameters or not parameters[0].is_floating_point():
        raise ValueError("the model has no real parameters; expected weights to measure")
    return model


def _sample_shape(example: Any) -> tuple[int, ...]:
    if not isinstance(example, Tensor | np.ndarray):
        raise ValueError(
            f"example is of type {type(example).__name__}; expected one tensor, a batch of inputs"
        )
    if example.ndim < 2:
        raise ValueError(f"example has shape {tuple(example.shape)}; expected a batch, of shape (n, ...)")
    return tuple(example.shape[1:])


def _input_shape(model: nn.Module, example: Any) -> tuple[int, ...]:
    """The shape of one sample, which a plain Sequential shows without an example."""
    if example is None:
        return (_sequential.read(model, training=True).weights[0].shape[1],)
    return _sample_shape(example)


def _read_mlp(model: Any, example: Any) -> _sequential.MLP:
    """What `rv.from_torch` copies."""
    if example is None:
        return _sequential.read(model)
    model = _unwrapped(model)
    dtype = torch.promote_types(next(model.parameters()).dtype, torch.float32)
    return chains.read(model, _sample_shape(example), dtype)


def _may_read(V: Tensor, example: Any) -> bool:
    """Whether to look at V's value. That makes an accelerator wait, which a plain Sequential never does."""
    if V.is_meta or torch._C._are_functorch_transforms_active():
        return False
    return V.is_cpu or example is not None


def _has_finite_weights(model: nn.Module) -> bool:
    return all(parameter.isfinite().all() for parameter in model.parameters())


def _widest_dtype(model: nn.Module) -> torch.dtype:
    return torch.float32 if next(model.parameters()).is_mps else torch.float64


def _require_finite(name: str, value: Tensor) -> None:
    if not value.isfinite().all():
        raise ValueError(
            f"{name} is not finite in {value.dtype}: it overflows, or the model has an infinite or NaN "
            "constant. A model that is too deep can be measured in parts"
        )

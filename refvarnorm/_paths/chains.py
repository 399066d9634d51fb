"""Finding the plain MLP that a model computes, whatever its class."""

from typing import Any

import torch
from torch import Tensor, nn

from .._sequential import MLP, PLAIN
from .operations import NEUTRAL, Function, Measure, forms, scaled_activation
from .signals import Signal
from .tracing import Tracer, borrowed, name_of

ACTIVATIONS = {form: name for name in PLAIN.values() for form in forms(f"{name} {name}_")}
LINEAR = forms("linear")
MATRIX_PRODUCTS = forms("matmul __matmul__ mm")
ADDITIONS = forms("add add_")


class ChainTracer(Tracer):
    """Notes each layer, and refuses whatever is not the next step of a chain."""

    advice = (
        "The additive and lasso costs and from_torch are defined only for a chain of linear layers, first "
        "and last, with the same one of ReLU, exact GELU, SiLU or ScaledActivation between each pair. "
        'cost="path" takes many other models'
    )

    def __init__(self, model: nn.Module, measure: Measure) -> None:
        super().__init__(model, measure)
        self.weights: list[Tensor] = []
        self.biases: list[Tensor | None] = []
        self.r: list[Tensor | None] = []
        self.activation = ""
        self.latest: Tensor | None = None  # the p of the latest step

    def apply(self, func: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        if not args or not isinstance(args[0], Signal) or args[0].p is not self.latest:
            raise self.refusal(name_of(func), "on something other than the result of the step before")
        p = super().apply(func, args, kwargs)
        if not self.note(func, *args, **kwargs):
            raise self.refusal(name_of(func), "which is not the next step of a plain MLP")
        self.latest = p.view_as(p)  # a new object, even if the step left p as it was
        return self.latest

    def note(self, func: Function, x: Signal, *args: Any, **options: Any) -> bool:
        """Add an operation to the chain, and say whether it fits."""
        if func in LINEAR:
            return self.note_layer(x, *args, **options)
        if func in MATRIX_PRODUCTS and len(args) == 1:
            return self.note_layer(x, args[0].t())
        if func in ADDITIONS and len(args) == 1 and not options:
            return self.note_bias(x, args[0])
        if func in ACTIVATIONS and options.get("approximate", "none") == "none":
            return self.note_activation(None, ACTIVATIONS[func])
        if func is scaled_activation:
            return len(args[0]) == x.p.numel() and self.note_activation(*args)
        return func in NEUTRAL

    def after_layer(self) -> bool:
        return len(self.weights) > len(self.r)

    def note_layer(self, x: Signal, weight: Tensor, bias: Tensor | None = None) -> bool:
        if self.after_layer() or weight.shape[1:] != (x.p.numel(),):
            return False
        self.weights.append(weight)
        self.biases.append(None)
        return bias is None or self.fits_bias(bias)

    def note_bias(self, x: Signal, bias: Any) -> bool:
        is_row = self.after_layer() and x.p.shape[-1:] == (x.p.numel(),)
        return is_row and self.biases[-1] is None and self.fits_bias(bias)

    def fits_bias(self, bias: Any) -> bool:
        if isinstance(bias, Signal) or not isinstance(bias, Tensor):
            return False
        self.biases[-1] = bias
        return bias.shape == self.weights[-1].shape[:1]

    def note_activation(self, r: Tensor | None, name: str) -> bool:
        if not self.after_layer() or self.activation not in ("", name):
            return False
        self.r.append(r)
        self.activation = name
        return True


def read(model: nn.Module, shape: tuple[int, ...], dtype: torch.dtype) -> MLP:
    """The MLP that the model computes on samples of this shape, with its weights in this dtype."""
    with borrowed(model, dtype):
        chain = ChainTracer(model, Measure(dtype))
        chain.latest = chain.ones(shape)
        outputs = chain.outputs(chain.latest)
    ends_the_chain = len(outputs) == 1 and chain.measure.term(outputs[0]) is chain.latest
    if not (ends_the_chain and chain.after_layer() and chain.r):
        raise ValueError(
            f"the model does not return just the last of two or more linear layers. {chain.advice}"
        )
    return MLP(chain.weights, chain.biases, chain.r, chain.activation)

"""Finding the MLP in a torch.nn.Sequential, without running it. torch.compile can trace this."""

from typing import Any, NamedTuple

from .reference import ACTIVATIONS

PLAIN = {"ReLU": "relu", "GELU": "gelu", "SiLU": "silu"}
SCALED = "ScaledActivation"
ASK_FOR_EXAMPLE = (
    "Without an example, V is defined only for a plain Sequential. For any other model, pass example=x, "
    "where x is a batch of inputs"
)


class MLP(NamedTuple):
    """PyTorch's tensors for each layer. The last layer is the readout, and has no r."""

    weights: list[Any]
    biases: list[Any]  # None where a layer has no bias
    r: list[Any]  # None after a plain activation
    activation: str


def read(model: Any, training: bool = False) -> MLP:
    """`training` admits Dropout that is switched on, which changes the outputs but not V."""
    layers = flatten(model, training)
    if layers and type(layers[0]).__name__ == "Flatten":
        layers = layers[1:]
    linears = layers[::2]
    units = layers[1::2]
    activations = [activation_of(unit) for unit in units]

    alternates = len(linears) == len(units) + 1 and all(type(one).__name__ == "Linear" for one in linears)
    if not alternates or len(set(activations)) != 1 or activations[0] not in ACTIVATIONS:
        found = ", ".join([describe(layer) for layer in layers]) or "none"
        raise ValueError(
            f"the model's layers are {found}; expected Linear layers, first and last, with the same one of "
            f"{', '.join(PLAIN)} or {SCALED} between each pair. {ASK_FOR_EXAMPLE}"
        )
    return MLP(
        weights=[current(linear, "weight") for linear in linears],
        biases=[current(linear, "bias") for linear in linears],
        r=[current(unit, "r") if type(unit).__name__ == SCALED else None for unit in units],
        activation=activations[0],
    )


def flatten(module: Any, training: bool) -> list[Any]:
    """The layers that do something. They go by their class, since a subclass or a hook might do anything."""
    name = type(module).__name__
    home = type(module).__module__
    if (home, name) == ("torch._dynamo.eval_frame", "OptimizedModule"):  # what torch.compile returns
        return flatten(module._orig_mod, training)
    if not home.startswith("torch.nn.modules.") and (home, name) != ("refvarnorm.torch", SCALED):
        raise ValueError(f"the model holds a {name}, which is none of torch.nn's layers. {ASK_FOR_EXAMPLE}")
    if module._forward_hooks or not all(is_mask(hook) for hook in module._forward_pre_hooks.values()):
        raise ValueError(f"the model's {name} has forward hooks. {ASK_FOR_EXAMPLE}")
    if name == "Sequential":
        return [layer for inner in module for layer in flatten(inner, training)]
    if name == "Dropout" and module.training and not training:
        raise ValueError("the model has Dropout in training mode; call model.eval() first")
    if name == "GELU" and module.approximate != "none":
        raise ValueError(f"the model has the tanh approximation of GELU. {ASK_FOR_EXAMPLE}")
    if name in ("Dropout", "Identity"):
        return []
    return [module]


def is_mask(hook: Any) -> bool:
    return type(hook).__module__ == "torch.nn.utils.prune"


def current(layer: Any, name: str) -> Any:
    """A layer's tensor. The attribute of a pruned layer is only as new as its last forward pass."""
    for mask in layer._forward_pre_hooks.values():
        if mask._tensor_name == name:
            return mask.apply_mask(layer)
    return getattr(layer, name)


def activation_of(layer: Any) -> str:
    """The name of the layer's activation, which is empty if it is none of the method's."""
    name = type(layer).__name__
    return layer.activation if name == SCALED else PLAIN.get(name, "")


def describe(layer: Any) -> str:
    name = type(layer).__name__
    return f"{name}({layer.activation})" if name == SCALED else name

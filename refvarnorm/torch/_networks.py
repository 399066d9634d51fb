"""The work of `rv.from_torch` and `rv.to_torch`."""

from typing import Any

import torch
from torch import nn

from .. import _checks as check
from ..network import Network
from ..reference import Arrays, scale
from . import ScaledActivation, _mlp

# For each activation, the layer of torch.nn that computes it up to a factor, and that factor.
PLAIN_LAYERS = {name: (layer, 1.0) for layer, name in _mlp.PLAIN.items()}
PLAIN_LAYERS["steep_relu"] = ("ReLU", 1.1289)
PLAIN_LAYERS["gentle_gelu"] = ("GELU", 1 / 1.1289)


def read(model: Any, example: Any) -> _mlp.MLP:
    if example is None:
        return _mlp.of_sequential(model)
    return _mlp.of_any_class(*_mlp.prepared(model, example))


def sequential(net: Network, plain: bool) -> nn.Sequential:
    arrays = with_scales_folded(net) if plain else net.arrays
    w = {key: nn.Parameter(torch.tensor(array)) for key, array in arrays.items()}

    def linear(weight: Any, bias: Any) -> nn.Linear:
        layer = nn.Linear(weight.shape[1], len(weight), device="meta")  # where it draws no random numbers
        layer.weight = weight
        layer.bias = bias
        return layer

    model = nn.Sequential()
    for l, width in enumerate(net.widths, 1):
        if plain:
            layer_name, _ = PLAIN_LAYERS[net.activation]
            unit = getattr(nn, layer_name)()
        else:
            unit = ScaledActivation(width, net.activation)
            unit.r = w[f"r{l}"]
        model.extend([linear(w[f"u{l}"], w[f"b{l}"]), unit])
    return model.append(linear(w["a"], w["b_out"]))


def with_scales_folded(net: Network) -> Arrays:
    """In σ(s g)/s, the first s joins the layer that computes g, and the second the layer above."""
    layer_name, factor = PLAIN_LAYERS[check.choice("the activation", net.activation, PLAIN_LAYERS)]
    w = net.astype("float64").arrays
    for l in range(1, net.depth + 1):
        above = "a" if l == net.depth else f"u{l + 1}"
        w[above] *= factor
        if layer_name != "ReLU":  # for which s cancels
            s = scale(w[f"r{l}"])
            w[f"u{l}"] *= s[:, None]
            w[f"b{l}"] *= s
            w[above] /= s
    return Network(w, net.activation).astype(net.dtype).arrays

"""Finding a model's weights, and the part of the path V that runs through each."""

from collections import defaultdict
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from .operations import Measure, Undefined
from .tracing import Tracer, borrowed, path_variation

Place = tuple[nn.Module, str]  # a module, and the name of a weight in it


def places(model: nn.Module) -> dict[Tensor, list[Place]]:
    """Where each parameter is held. A shared one has several places."""
    found: dict[Tensor, list[Place]] = defaultdict(list)
    for module in model.modules():
        for name, parameter in module.named_parameters(recurse=False, remove_duplicate=False):
            unpruned_name = name.removesuffix("_orig")
            is_pruned = name != unpruned_name and hasattr(module, f"{unpruned_name}_mask")
            found[parameter].append((module, unpruned_name if is_pruned else name))
    return found


@dataclass
class WeightFinder(Measure):
    """Notes which parameter each linear layer and each convolution takes its weights from."""

    places: dict[Tensor, list[Place]] = field(default_factory=dict)
    called: set[nn.Module] = field(default_factory=set)
    used: dict[Tensor, Tensor] = field(default_factory=dict)  # the parameter behind each tensor of weights

    def weight(self, z: Tensor) -> Tensor:
        size = super().weight(z)
        if z.requires_grad:  # and so is no fixed filter
            whole = z if z._base is None else z._base  # z may be a transpose or a slice
            self.used[whole] = self.parameter_behind(whole)
        return size

    def parameter_behind(self, weights: Tensor) -> Tensor:
        for parameter, held in self.places.items():
            holders = [module for module, name in held if getattr(module, name) is weights]
            if self.called.intersection(holders):
                return parameter
            if holders:
                raise Undefined("with the weights of a module that has not been called")
        raise Undefined("with weights that are computed from parameters")


def path_parts(model: nn.Module, shape: tuple[int, ...], dtype: torch.dtype) -> dict[Tensor, Tensor]:
    """θ·∂V/∂θ, for each parameter θ that holds the weights of a linear layer or a convolution."""
    path_variation(model, shape, dtype)  # so that an undefined V is refused in its own words
    finder = WeightFinder(dtype, places=places(model))
    hooks = []
    try:
        for module in model.modules():
            hooks.append(module.register_forward_pre_hook(lambda called, _: finder.called.add(called)))
        with borrowed(model, dtype):
            for copy in model.parameters():
                copy.requires_grad_(copy.is_floating_point())  # frozen layers are pruned too
            tracer = Tracer(model, finder)
            tracer.advice = (
                "torch.nn.utils.prune masks only plain parameters, and does so when their module is called. "
                "Remove any parametrisation first, or prune a part of the model"
            )
            V = tracer.run(tracer.ones(shape)).sum()
    finally:
        for hook in hooks:
            hook.remove()
    if not finder.used:
        raise ValueError("the model has no linear layer or convolution to prune")
    gradients = torch.autograd.grad(V, list(finder.used), materialize_grads=True)
    parts: dict[Tensor, Tensor] = {}
    for (weights, parameter), gradient in zip(finder.used.items(), gradients, strict=True):
        parts[parameter] = parts.get(parameter, 0) + weights.detach() * gradient
    return parts

"""V under torch.compile, as one operator that runs the model's Python afresh at each call.

The compiler cannot follow that Python, and so would not notice a change in anything that it reads.
"""

from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn

from ._borrowing import borrowed
from ._costs import traced_cost

MODELS: WeakValueDictionary[int, nn.Module] = WeakValueDictionary()  # an operator cannot take a module


@torch.compiler.assume_constant_result
def register(model: nn.Module, key: int) -> int:
    MODELS[key] = model
    return key


def state(model: nn.Module) -> list[Tensor]:
    return [*model.parameters(), *model.buffers()]


@torch.library.custom_op("refvarnorm::cost_and_gradients", mutates_args=())
def cost_and_gradients(
    key: int,
    tensors: list[Tensor],
    trained: list[int],
    example: list[Tensor],
    cost: str,
    eps: float,
    dtype: torch.dtype,
) -> list[Tensor]:
    """V, if the model's state is `tensors`, and its gradient for those at the positions `trained`."""
    model = MODELS[key]
    with torch.inference_mode(False), torch.enable_grad():  # an operator starts with autograd off
        tensors = [z.detach().requires_grad_(i in trained) for i, z in enumerate(tensors)]
        with borrowed(model, zip(state(model), tensors, strict=True)):
            V = traced_cost(model, example, cost, eps, dtype)
        leaves = [tensors[i] for i in trained]
        gradients = torch.autograd.grad(V, leaves, materialize_grads=True) if leaves else ()
    return [z.detach().clone(memory_format=torch.contiguous_format) for z in (V, *gradients)]


@cost_and_gradients.register_fake
def _(key, tensors, trained, example, cost, eps, dtype):  # type: ignore[no-untyped-def]
    return [tensors[0].new_empty((), dtype=dtype), *(tensors[i].new_empty(tensors[i].shape) for i in trained)]


def compiled_cost(
    model: nn.Module, example: list[Tensor], cost: str, eps: float, dtype: torch.dtype
) -> Tensor:
    tensors = state(model)
    trained = [i for i, z in enumerate(tensors) if z.requires_grad and torch.is_grad_enabled()]
    key = register(model, id(model))
    constants = [z.detach() for z in tensors]
    V, *gradients = cost_and_gradients(
        key, constants, trained, [x.detach() for x in example], cost, eps, dtype
    )
    for i, gradient in zip(trained, gradients, strict=True):
        V = V + ((tensors[i] - constants[i]) * gradient).sum()  # which is 0, and has that gradient
    return V

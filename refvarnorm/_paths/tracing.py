"""Running a model's own forward pass with the rules of operations.py, and leaving the model as it was."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .operations import ENDINGS, LIKE_ANOTHER, NEUTRAL, QUERIES, RULES, VIEWS, Function, Measure, Undefined
from .signals import Memory, Signal, signals_in


def path_variation(model: nn.Module, shape: tuple[int, ...], dtype: torch.dtype, eps: float = 0.0) -> Tensor:
    """The path V of the model on samples of this shape, summed in this dtype."""
    with borrowed(model, dtype):
        tracer = Tracer(model, Measure(dtype, eps))
        return tracer.run(tracer.ones(shape)).sum()


def path_slopes(model: nn.Module, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """The sum over the paths from each input to each output, with each activation at its steepest.

    The p of the outputs is an affine function of the p of the inputs, and these sums are its Jacobian.
    """
    with borrowed(model, dtype):
        tracer = Tracer(model, Measure(dtype, slopes=True))
        inputs = tracer.ones(shape).requires_grad_()
        outputs = tracer.run(inputs)
    slopes = inputs.new_empty(len(outputs), *shape)
    for c in range(len(outputs)):
        (gradient,) = torch.autograd.grad(outputs[c], inputs, retain_graph=True)
        slopes[c] = gradient[0]
    return slopes


@contextmanager
def borrowed(model: nn.Module, dtype: torch.dtype) -> Iterator[None]:
    """Put the model in evaluation mode, with copies of its parameters and buffers, and undo that afterwards.

    Gradients flow through the copies. Whatever a forward pass writes to them, or to an attribute, is dropped.
    """
    copies: dict[Tensor, Tensor] = {}
    for tensor in [*model.parameters(), *model.buffers()]:
        copies[tensor] = tensor.to(dtype, copy=True) if tensor.is_floating_point() else tensor.clone()
    saved = [(vars(module), dict(vars(module))) for module in model.modules()]
    try:
        for attributes, originals in saved:
            for name, value in originals.items():
                if type(value) is list or type(value) is dict:
                    attributes[name] = value.copy()
            for group in ("_parameters", "_buffers"):
                attributes[group] = {name: copies.get(tensor) for name, tensor in originals[group].items()}
            attributes["training"] = False
        yield
    finally:
        for attributes, originals in saved:
            attributes.clear()
            attributes.update(originals)


class Tracer(TorchFunctionMode):
    """Sees each call to PyTorch that a borrowed model makes, and applies a rule if it takes a signal."""

    advice = (
        "The path V is not defined for that. Penalise the parts of the model for which it is defined, such "
        "as the feed-forward part of each layer of a transformer: "
        'variation(nn.Sequential(layer.linear1, nn.ReLU(), layer.linear2), "path")'
    )

    def __init__(self, model: nn.Module, measure: Measure) -> None:
        super().__init__()
        self.model = model
        self.measure = measure
        self.device = next(model.parameters()).device
        self.grad_enabled = torch.is_grad_enabled()
        self.refused: ValueError | None = None

    def ones(self, shape: tuple[int, ...]) -> Tensor:
        """The p of a batch of one sample: one path starts at each input."""
        return torch.ones(1, *shape, dtype=self.measure.dtype, device=self.device)

    def run(self, p: Tensor) -> Tensor:
        """The p of every output, as one vector, given the p of the input."""
        return torch.cat([self.measure.term(output).flatten() for output in self.outputs(p)])

    def outputs(self, p: Tensor) -> list[Tensor]:
        with ExitStack() as stack:
            if "torch._dynamo" in sys.modules and not torch.compiler.is_compiling():
                stack.enter_context(torch.compiler.set_stance("force_eager"))  # for a compiled model
            try:
                with self:
                    result = self.model(Signal(p, self, Memory()))
            finally:
                if self.refused:  # even if the model has caught it
                    raise self.refused from None
        outputs = [output for output in tree_leaves(result) if output is not None]
        if not signals_in(outputs) or not all(isinstance(output, Tensor) for output in outputs):
            raise ValueError(
                f"the model returns a {type(result).__name__} that V cannot be read from; expected a tensor "
                "that depends on the input, or a tuple, list or dict of tensors"
            )
        for signal in signals_in(outputs):
            self.require_current(signal)
        return outputs

    def __torch_function__(self, func: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in LIKE_ANOTHER:
            args = (args[0], *tree_map_only(Signal, lambda signal: signal.p, args[1:]))
        if func in QUERIES and args and isinstance(args[0], Signal):
            return func(args[0].p.detach(), *args[1:], **kwargs)
        with torch._C._DisableAutocast():
            if signals_in([*args, *kwargs.values()]):
                return self.on_signals(func, args, kwargs)
            return self.on_constants(func, args, kwargs)

    def on_constants(self, func: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        """Anything may be done to constants, as a parametrisation does, but to draw them at random."""
        if torch.compiler.is_compiling():
            return func(*args, **kwargs)
        generators = [kwargs.get("generator") or torch.default_generator]
        if self.device.type == "cuda":
            generators.append(torch.cuda.default_generators[self.device.index])
        states = [generator.get_state() for generator in generators]
        result = func(*args, **kwargs)
        for generator, state in zip(generators, states, strict=True):
            if not torch.equal(generator.get_state(), state):
                generator.set_state(state)
                raise self.refusal(name_of(func), "which draws random numbers even in evaluation mode")
        return result

    def on_signals(self, func: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        name = name_of(func)
        for signal in signals_in([*args, *kwargs.values()]):
            self.require_current(signal)
            if signal.ending and func not in NEUTRAL:
                ending, holder = signal.ending
                raise self.refusal(ending, f"whose result does not end the model but goes to {name}", holder)
        if func not in RULES:
            raise self.refusal(name, "on a tensor that depends on the input")
        if "input" in kwargs:
            args = (kwargs.pop("input"), *args)
        if kwargs.pop("out", None) is not None:
            raise self.refusal(name, "with out=")
        in_place = kwargs.get("inplace") or (name.endswith("_") and not name.endswith("__"))
        if in_place and not isinstance(args[0], Signal):
            raise self.refusal(name, "which writes into a constant (write a = a + b for a += b)")

        p = self.apply(func, args, kwargs)

        if in_place:
            args[0].overwrite(p)
            if args[0].memory.signals > 1:
                args[0].memory.last_write = (name, self.holder())
            return args[0]
        memory = args[0].memory if func in VIEWS else Memory()
        if not isinstance(p, Tensor):  # several tensors, as split returns
            return tree_map_only(Tensor, lambda part: Signal(part, self, memory), p)
        result = Signal(p, self, memory)
        if func in ENDINGS:
            result.ending = (name, self.holder())
        elif func in NEUTRAL:
            result.ending = args[0].ending
        return result

    def apply(self, func: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        """The p of an operation's result."""
        try:
            with torch.set_grad_enabled(self.grad_enabled):  # even within the model's own no_grad
                p = RULES[func](self.measure, func, *args, **kwargs)
        except Undefined as reason:
            raise self.refusal(name_of(func), str(reason)) from None
        except (TypeError, AttributeError) as error:
            raise self.refusal(name_of(func), f"with arguments that are not understood ({error})") from None
        if isinstance(p, Tensor) and p.dtype != self.measure.dtype:
            raise self.refusal(name_of(func), f"which converts to {p.dtype}")
        return p

    def require_current(self, signal: Signal) -> None:
        if signal.writes_seen != signal.memory.writes:
            operation, holder = signal.memory.last_write
            raise self.refusal(operation, "in place, and then reads another view of that tensor", holder)

    def holder(self) -> str:
        """The innermost of the model's modules that is running."""
        names = {id(module): name for name, module in self.model.named_modules()}
        frame = inspect.currentframe()
        while frame:
            module = frame.f_locals.get("self")
            if names.get(id(module)):
                return f"the module {names[id(module)]!r} ({type(module).__name__})"
            if module is self.model:
                break
            frame = frame.f_back
        return f"the model ({type(self.model).__name__})"

    def refusal(self, operation: str, reason: str, holder: str | None = None) -> ValueError:
        error = ValueError(f"{holder or self.holder()} calls {operation}, {reason}. {self.advice}")
        self.refused = self.refused or error
        return error


def name_of(func: Function) -> str:
    name = getattr(func, "__name__", str(func))
    if name in ("__get__", "__set__"):  # an attribute, such as x.data
        return func.__self__.__name__  # type: ignore[attr-defined]
    return name

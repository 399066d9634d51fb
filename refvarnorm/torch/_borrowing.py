"""Running a user's model, and leaving it as it was."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np
from torch import Tensor, nn

CONTAINERS = {dict, OrderedDict, defaultdict, Counter, list, deque, set}


@contextmanager
def borrowed(model: nn.Module, replacements: Iterable[tuple[Tensor, Tensor]] = ()) -> Iterator[None]:
    """Put copies, or these replacements, in place of the model's tensors. Undo every change afterwards.

    Gradients flow through the copies. Attributes are put back with all that is nested in them.
    """
    copies: dict[int, Any] = {id(tensor): replacement for tensor, replacement in replacements}
    saved: dict[int, tuple[Any, Any]] = {}  # each container, and what it held

    def lend(value: Any, in_helper: bool) -> Any:
        """Save what the value holds, and return what takes its place."""
        if type(value) in CONTAINERS:
            if id(value) not in saved:
                saved[id(value)] = (value, value.copy())
                if value and not isinstance(value, set):
                    for key in list(value) if isinstance(value, dict) else range(len(value)):
                        value[key] = lend(value[key], in_helper)
        elif isinstance(value, Tensor) or type(value) is np.ndarray:
            if id(value) not in copies:
                copies[id(value)] = value.clone() if isinstance(value, Tensor) else value.copy()
            return copies[id(value)]
        elif type(value) is tuple:
            return tuple(lend(part, in_helper) for part in value)
        elif isinstance(value, nn.Module):
            lend(vars(value), False)
        elif not in_helper and is_helper(value):  # a helper's helpers may lead to the whole program
            lend(vars(value), True)
        return value

    try:
        lend(model, False)
        yield
    finally:
        for container, contents in saved.values():
            container.clear()
            if isinstance(container, list | deque):
                container.extend(contents)
            else:
                container.update(contents)


def is_helper(value: Any) -> bool:
    """Whether it is an object with attributes of its own, as a meter is, and neither code nor a data set."""
    return hasattr(value, "__dict__") and not callable(value) and not isinstance(value, ModuleType | Sized)

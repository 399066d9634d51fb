"""A user's own Python file: `--plugin FILE`, which registers activations and costs.

Workers are sent the file's content, so a cluster needs no copy of it. A result file never holds it.
"""

import ast
import runpy
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from refvarnorm import registration


class Plugin(NamedTuple):
    path: Path
    source: bytes

    @classmethod
    def read(cls, file: str) -> "Plugin":
        path = Path(file).expanduser()
        if not path.is_file():
            raise FileNotFoundError(f"--plugin: there is no file {path}")
        return cls(path.resolve(), path.read_bytes())


@dataclass
class Loaded:
    """The plugin that this process has run."""

    plugin: Plugin | None = None
    variables: dict[str, Any] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)  # that it registered
    definitions: dict[str, str] = field(default_factory=dict)  # each function's code, without its comments


loaded = Loaded()
_loading = threading.Lock()


def registered() -> list[str]:
    return [*registration.ACTIVATIONS, *registration.COSTS]


def use(plugin: Plugin | None) -> None:
    """Run this plugin, in place of any other. A worker outlives a command, and so may meet several."""
    global loaded
    with _loading:
        if plugin == loaded.plugin:
            return
        for name in loaded.names:
            registration.forget(name)
        loaded = Loaded()
        if plugin is None:
            return

        before = registered()
        module = sys.modules["refvarnorm_plugin"] = ModuleType("refvarnorm_plugin")
        module.__file__ = str(plugin.path)
        try:
            with users_code(f"--plugin: {plugin.path.name}", plugin.path.parent):
                tree = ast.parse(plugin.source, plugin.path.name)
                exec(compile(tree, plugin.path, "exec"), vars(module))
        finally:
            loaded.names = [name for name in registered() if name not in before]
        if not loaded.names:
            raise ValueError(
                f"--plugin: {plugin.path.name} registers nothing; "
                "put @rv.register_activation or @rv.register_cost above a function"
            )
        functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
        loaded = Loaded(plugin, vars(module), loaded.names, {one.name: ast.unparse(one) for one in functions})


def variables_of(path: Path) -> dict[str, Any]:
    """What a Python file defines. The plugin is not run a second time, since its names are now taken."""
    if loaded.plugin and loaded.plugin.path == path.resolve():
        return loaded.variables
    return runpy.run_path(str(path))


@contextmanager
def users_code(what: str, folder: Path) -> Iterator[None]:
    """Code in this block can import the files in `folder`, and whatever it raises becomes one line."""
    sys.path.insert(0, str(folder))
    try:
        with np.errstate(all="ignore"):
            yield
    except (Exception, SystemExit) as error:
        raise ValueError(f"{what} raised {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(str(folder))

"""A user's own Python file: `--plugin FILE`, which registers activations and costs.

Workers are sent the file's content, so a cluster needs no copy of it. A result file never holds it.
"""

import ast
import runpy
import sys
import threading
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from refvarnorm import registration
from refvarnorm.commands import users_code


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
    definitions: dict[str, str] = field(default_factory=dict)  # each function's code, by its name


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
        loaded = Loaded(plugin, vars(module), loaded.names, {one.name: code_of(one) for one in functions})


def code_of(function: ast.FunctionDef) -> str:
    """Its arguments and statements, in a standard layout and with no docstring or comments."""
    statements = function.body if ast.get_docstring(function) is None else function.body[1:]
    return "\n".join(map(ast.unparse, [function.args, *statements]))


def variables_of(path: Path) -> dict[str, Any]:
    """What a Python file defines. The plugin is not run a second time, since its names are now taken."""
    if loaded.plugin and loaded.plugin.path == path.resolve():
        return loaded.variables
    return runpy.run_path(str(path))

"""Imports run one way, every released name still exists, and nothing cites a file that does not."""

import ast
import graphlib
import re
from importlib.util import resolve_name

import pytest
from support import ROOT

PACKAGES = ("refvarnorm", "experiments", "figures", "benchmarks", "examples")
STUDIES = [path.parent.name for path in ROOT.glob("experiments/*/__main__.py")]
FOLDERS = "|".join([*PACKAGES, "docs", "tests", "paper"])
SOURCES = [path for package in PACKAGES for path in sorted((ROOT / package).rglob("*.py"))]
PROSE = [ROOT / name for name in ("README.md", "Makefile")] + sorted((ROOT / "docs").glob("*.md"))
# Capitals, as in experiments/NAME.py, stand for the reader's own. A study's output has a figures/ too.
PATH = rf"(?<![\w/.-])(?!figures/\S*\.tex)(?:{FOLDERS})/[a-z0-9_/.-]*\.(?:py|md|mjs|tex|txt|npz|gz)\b"


def reached(source):
    """The dotted names that the source imports, or reads as attributes of what it imports."""
    nodes, imported = list(ast.walk(ast.parse(source))), {}
    for node in nodes:
        if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level):
            for alias in node.names:
                name = alias.name if isinstance(node, ast.Import) else f"{node.module}.{alias.name}"
                imported[alias.asname or alias.name] = name
    yield from imported.values()
    for node in nodes:
        if isinstance(node, ast.Attribute):
            first, _, rest = ast.unparse(node).partition(".")
            if first in imported and re.fullmatch(r"[\w.]+", rest):
                yield f"{imported[first]}.{rest}"


def trespasses(source, home):
    others = "|".join(package for package in PACKAGES if package != home)
    return sorted({name for name in reached(source) if re.match(rf"({others})(\.\w+)*\._(?!_)", name)})


@pytest.mark.parametrize(
    "source",
    [
        "import refvarnorm._checks",
        "from refvarnorm import _checks as check",
        "def f():\n    from refvarnorm.conformance._cases import cases",
        "import refvarnorm as rv\nrv._backends.stepper()",
    ],
)
def test_a_trespass_is_seen(source):
    assert trespasses(source, "figures") and not trespasses(source, "refvarnorm")


def test_no_package_reaches_into_anothers_private_modules():
    found = {path: trespasses(path.read_text("utf-8"), path.relative_to(ROOT).parts[0]) for path in SOURCES}
    assert not {str(path.relative_to(ROOT)): names for path, names in found.items() if names}


def test_the_library_imports_nothing_that_is_built_on_it():
    for path in (ROOT / "refvarnorm").rglob("*.py"):
        assert not [name for name in reached(path.read_text("utf-8")) if name.split(".")[0] in PACKAGES[1:]]


def executed(node):
    """The node and all below it, function bodies included, but not what only a type checker reads."""
    yield node
    children = ast.iter_child_nodes(node)
    if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        children = node.orelse
    for child in children:
        yield from executed(child)


def import_graph(sources):
    """For each module, those that it imports. `sources` has each file's text under its relative path."""
    names = {path: path.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for path in sources}
    modules = set(names.values())
    graph = {}
    for path, name in names.items():
        package = path.rpartition("/")[0].replace("/", ".")
        imported = set()
        for node in executed(ast.parse(sources[path])):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                origin = resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    submodule = f"{origin}.{alias.name}"
                    imported.add(submodule if submodule in modules else origin)
        # Importing a module runs the __init__.py of each package above it, unless that has already begun.
        for target in list(imported):
            imported |= {above for above in modules if within(target, above) and not within(name, above)}
        graph[name] = imported & modules
    return graph


def within(module, package):
    return f"{module}.".startswith(f"{package}.")


def cycle(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def study_of(module):
    match = re.match(r"(?:experiments|figures)\.(\w+)", module)
    return match[1] if match and match[1] in STUDIES else None


def wrong_way(graph):
    """The imports from an experiment to the figures, and from one study to another."""
    found = []
    for module, targets in graph.items():
        is_command = study_of(module) and module.endswith(".__main__")
        for target in sorted(targets):
            draws = within(module, "experiments") and within(target, "figures") and not is_command
            crosses = study_of(module) and study_of(target) not in (None, study_of(module))
            if draws or crosses:
                found.append((module, target))
    return found


@pytest.fixture(scope="module")
def graph():
    return import_graph({path.relative_to(ROOT).as_posix(): path.read_text("utf-8") for path in SOURCES})


@pytest.mark.parametrize(
    ("source", "seen"),
    [
        ("import p.a", True),
        ("from . import a", True),
        ("def f():\n    from .a import g", True),
        ("from . import name", True),
        ("import q.c", True),
        ("if TYPE_CHECKING:\n    from .a import g", False),
        ("import numpy", False),
    ],
)
def test_a_cycle_is_seen(source, seen):
    sources = {
        "p/__init__.py": "from .a import name",
        "p/a.py": "from . import b",
        "p/b.py": source,
        "q/__init__.py": "import p.a",
        "q/c.py": "",
    }
    assert bool(cycle(import_graph(sources))) == seen


def test_there_is_no_import_cycle(graph):
    assert "refvarnorm.network" in graph["refvarnorm.training"]
    assert cycle(graph) is None


@pytest.mark.parametrize(
    ("path", "source", "seen"),
    [
        ("experiments/sine/__init__.py", "def main():\n    from figures.output import publish", True),
        ("experiments/workers.py", "from figures import output", True),
        ("experiments/sine/__main__.py", "from figures import output", False),
        ("experiments/sine/__main__.py", "from ..mnist import run", True),
        ("figures/sine/plots.py", "import experiments.mnist", True),
        ("figures/mnist/plots.py", "import experiments.mnist", False),
    ],
)
def test_an_import_the_wrong_way_is_seen(path, source, seen):
    sources = {"figures/output.py": "", "experiments/mnist/__init__.py": "", path: source}
    assert bool(wrong_way(import_graph(sources))) == seen


def test_only_a_studys_command_imports_figures_and_no_study_imports_another(graph):
    assert wrong_way(graph) == []


def test_every_cited_file_exists():
    cited = {
        (str(path.relative_to(ROOT)), name)
        for path in SOURCES + PROSE + sorted((ROOT / "examples").glob("*.mjs"))
        for name in re.findall(PATH, path.read_text("utf-8"))
    }
    assert ("refvarnorm/reference.py", "docs/gradients.md") in cited
    assert not [(where, name) for where, name in sorted(cited) if not (ROOT / name).exists()]

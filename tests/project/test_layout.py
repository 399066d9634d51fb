"""The packages keep to each other's public names, and nothing cites a file that does not exist."""

import ast
import re

import pytest
from support import ROOT

PACKAGES = ("refvarnorm", "experiments", "figures", "benchmarks", "examples")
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


def test_every_cited_file_exists():
    cited = {
        (str(path.relative_to(ROOT)), name)
        for path in SOURCES + PROSE + sorted((ROOT / "examples").glob("*.mjs"))
        for name in re.findall(PATH, path.read_text("utf-8"))
    }
    assert ("refvarnorm/reference.py", "docs/gradients.md") in cited
    assert not [(where, name) for where, name in sorted(cited) if not (ROOT / name).exists()]

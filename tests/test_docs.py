"""The examples run, the links lead somewhere, and nothing generated is stale."""

import doctest
import importlib
import pkgutil
import re

import pytest
from support import ROOT

import refvarnorm as rv
from figures import _output
from figures.__main__ import find_studies

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    code for page in PAGES for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
]
GENERATED = ROOT / "paper" / "generated"


@pytest.fixture(scope="module")
def reports():
    studies = find_studies(ROOT / "paper" / "results")
    return {name: _output.ANALYSE[study.experiment](study) for name, study in studies.items()}


def test_the_readme_example(capsys):
    scope = {}
    exec(EXAMPLES[0], scope)
    assert len([line for line in EXAMPLES[0].splitlines() if line]) <= 10
    assert scope["run"].history["loss"][-1] < 0.01 and capsys.readouterr().out


@pytest.mark.parametrize("code", EXAMPLES[1:], ids=range(len(EXAMPLES) - 1))
def test_the_other_examples(code):
    scope = {}
    exec(code, scope)
    assert scope["report"].ok if "report" in scope else scope["run"].history["val_accuracy"][-1] > 0.85


def test_docstrings():
    names = [module.name for module in pkgutil.iter_modules(rv.__path__, "refvarnorm.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 10 and not any(result.failed for result in results)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower()


def test_the_papers_tables_and_macros_are_fresh(reports):
    """If this fails, run make paper and commit what it changes."""
    assert {path.name: path.read_text() for path in GENERATED.glob("*.tex")} == _output.texts(reports)


def test_the_readme_quotes_only_current_intervals(reports):
    quoted = re.findall(
        r"(?:≥ )?[-−+]?[\d.e−]+ \[[^\]]+, [^\]]+\](?!\()", " ".join(PAGES[0].read_text().split())
    )
    current = {text for report in reports.values() for text in report.values.values()}
    assert quoted and set(quoted) <= current

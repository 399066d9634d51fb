"""What is generated compiles in other people's documents."""

import re
import shutil
import subprocess
from functools import cache

import pytest
from support import ROOT

from experiments.studies import read_study
from figures import _latex, _style, output
from figures.__main__ import find_studies
from figures._report import Table

NAME = r"a_b 5% & #1 $x^$ \z{~"
TIMES = r"\usepackage[T1]{fontenc}\usepackage{mathptmx}"
AWKWARD = Table(
    "awkward",
    NAME,
    ["column", *(f"{'WIDE' * 3} heading {i}" for i in range(9))],
    [[label, *["−1.00 [−2.00, +3.00]"] * 9] for label in ("median_house_value_" * 6, "価格" * 20, "=1+1")],
)


def has_tex():
    files = ["ptmr8t.tfm", "utmr8a.pfb", "mathptmx.sty", "booktabs.sty", "geometry.sty", "microtype.sty"]
    tools = all(map(shutil.which, ("pdflatex", "kpsewhich", "pdftotext", "pdffonts")))
    return tools and subprocess.run(["kpsewhich", *files], capture_output=True).returncode == 0


pytestmark = [pytest.mark.slow, pytest.mark.skipif(not has_tex(), reason="needs TeX with Times, and Poppler")]


def build(folder, source):
    """The log and the text of a document that must compile, with no overfull box and no Type 3 font."""

    def run(*command):
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-800:]
        return done.stdout

    (folder / "main.tex").write_text(source, "utf-8")
    log = run("pdflatex", "-halt-on-error", "-interaction=nonstopmode", "main.tex")
    assert re.findall(r".*(?:Overfull|Float too large).*", log) == []
    assert "Type 3" not in run("pdffonts", "main.pdf")
    return log, run("pdftotext", "main.pdf", "-")


def document(preamble, body):
    packages = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    return f"{packages}{preamble}\n\\begin{{document}}\n{body}\n\\end{{document}}"


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    """The folder of the paper's figures and tables at a width. Nothing may be drawn off a figure's edge."""
    studies = find_studies(ROOT / "paper" / "results")

    def save(figure, folder, name):
        figure.savefig(folder / f"{name}.pdf")
        drawn = figure.get_tightbbox()
        assert all(figure.bbox_inches.padded(0.01).contains(*corner) for corner in drawn.get_points()), name

    @cache
    def at(inches):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(_style, "save", save)
            output.write(studies, folder := tmp_path_factory.mktemp("generated"), inches)
        return folder

    return at


@pytest.mark.parametrize("inches", [6.5, 397 / 72.27, 3.25])
def test_everything_fits_the_page(generated, inches, tmp_path):
    shutil.copytree(generated(inches), tmp_path, dirs_exist_ok=True)
    (tmp_path / "one-awkward.tex").write_text(_latex.fitted(AWKWARD, inches), "utf-8")
    floats = [rf"\includegraphics{{{path.stem}}}" for path in sorted(tmp_path.glob("*.pdf"))]
    tables = [rf"\input{{{path.stem}}}" for path in sorted(tmp_path.glob("*-*.tex"))]
    assert len(floats) >= 20 and len(tables) >= 17
    floats += [table for table in tables if "awkward" not in table]
    body = "".join(rf"\begin{{figure}}\centering{one}\end{{figure}}\clearpage" for one in floats)
    for font in (TIMES, ""):
        page = rf"\usepackage[textwidth={inches:.6f}in,textheight=9in]{{geometry}}"
        build(tmp_path, document(font + page, body + r"\input{one-awkward}"))


def test_the_paper_has_ten_pages_before_its_appendix(generated, tmp_path):
    for path in (ROOT / "paper").glob("*.tex"):
        shutil.copy(path, tmp_path)
    shutil.copytree(generated(_style.WIDTH), tmp_path / "generated")
    source = (tmp_path / "main.tex").read_text("utf-8")
    log = [build(tmp_path, source)[0] for _ in range(2)][-1]
    assert "undefined" not in log and "multiply" not in log
    assert int(re.search(r"\{last-page\}\{\{[^}]*\}\{(\d+)", (tmp_path / "main.aux").read_text())[1]) <= 10


def test_a_split_table_keeps_every_cell(tmp_path):
    rows = [[f"row{i}", *(f"cell{i}x{j}" for j in range(12))] for i in range(3)]
    table = Table("wide", NAME, [NAME, *(f"head{j}" for j in range(12))], rows, together=2)
    source = _latex.fitted(table, 3.25)
    heads = [re.findall(r"head(\d+)", block) for block in source.split(r"\begin{tabular}")[1:]]
    assert len(heads) > 1 and all(len(block) % 2 == 0 for block in heads)
    text = build(tmp_path, document(TIMES, source))[1]
    assert all(text.split().count(cell) == 1 for row in rows for cell in row[1:])
    assert text.count("row2") == len(heads)


@pytest.mark.parametrize(
    "preamble",
    [
        r"\def\rv{{\textnormal{v}}}\input{macros}",
        r"\input{macros}\def\rv{{\textnormal{v}}}",
        r"\input{macros}\newcommand{\rv}{v}",
    ],
)
def test_a_document_with_its_own_rv(preamble, tmp_path):
    (tmp_path / "macros.tex").write_text(_latex.macros({"a/b": "1.02"}))
    log, text = build(tmp_path, document(preamble, r"\rvresult{a/b} and \rv"))
    assert "1.02 and v" in text and r"Warning: \rv has another meaning here. Use \rvresult" in log


def test_rv_works_where_it_is_free(tmp_path):
    (tmp_path / "macros.tex").write_text(_latex.macros({"a/b": NAME}))
    preamble = TIMES + r"\input{macros}\input{macros}"
    log, text = build(tmp_path, document(preamble, r"\rv{a/b}\par\rvresult{a/b}"))
    assert text.count(NAME) == 2 and "Warning" not in log
    with pytest.raises(AssertionError, match="No result is named a/c"):
        build(tmp_path, document(preamble, r"\rv{a/c}"))


def test_the_example_in_the_docs(generated, tmp_path):
    shutil.copytree(generated(_style.WIDTH), tmp_path / "figures")
    (source,) = re.findall(r"```latex\n(.*?)```", (ROOT / "docs" / "files.md").read_text("utf-8"), re.DOTALL)
    values = output.analyse(read_study(ROOT / "paper" / "results" / "sine")).values
    assert values["ratio/path/relu/8"] in build(tmp_path, source)[1]

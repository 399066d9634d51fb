"""Building LaTeX documents in tests."""

import re
import shutil
import subprocess

import pytest

TIMES = r"\usepackage[T1]{fontenc}\usepackage{mathptmx}"


def has_tex():
    files = ["ptmr8t.tfm", "utmr8a.pfb", "mathptmx.sty", "booktabs.sty", "geometry.sty", "microtype.sty"]
    tools = all(map(shutil.which, ("pdflatex", "kpsewhich", "pdftotext", "pdffonts")))
    return tools and subprocess.run(["kpsewhich", *files], capture_output=True).returncode == 0


needs_tex = pytest.mark.skipif(not has_tex(), reason="needs TeX with Times, and Poppler")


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

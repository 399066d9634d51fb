"""From studies to files: figures, tables and macros."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from experiments.studies import Json, Study
from refvarnorm.files import write_text

from . import _latex, _style, tables
from ._report import Report
from .mnist import plots as image_plots
from .mnist import tables as image_tables
from .sine import plots as sine_plots
from .sine import tables as sine_tables


class Experiment(NamedTuple):
    analyse: Callable[[Study], Report]
    draw: Callable[[Study, float], dict[str, Figure]]
    headline: str  # the figure to start with
    optional: str  # a pattern for the figures and tables that only some of its studies have


EXPERIMENTS = {
    "sine": Experiment(
        sine_tables.analyse, sine_plots.draw, "depth", "verdicts|amplitudes|gains|room|spectrum|witness"
    ),
    "images": Experiment(
        image_tables.analyse,
        image_plots.draw,
        "strengths",
        r"proposed|activations|rule|gains|verdicts|contrasts|matched|curves-\d+",
    ),
    "tables": Experiment(
        tables.analyse,
        tables.draw,
        "overview",
        "errors-noisy|columns|selection|kinds|contrasts|estimator|verdicts|counts|dependence",
    ),
}


def analyse(study: Study) -> Report:
    with study.suspected():
        return EXPERIMENTS[study.experiment].analyse(study)


def costs(studies: list[tuple[str, list[Json]]], width: float) -> Figure:
    """A panel for each title and its runs. A constant network has no meaningful cost, and is left out."""
    figure, axes = _style.panels(width, 1, len(studies), 1.75)
    # Depth 1 is a control. It comes last, so that the others keep their colours.
    depths = sorted({row["depth"] for _, rows in studies for row in rows}, key=lambda d: (d == 1, d))
    for ax, (title, rows) in zip(axes, studies, strict=True):
        rows = [row for row in rows if row["status"] == "ok" and row.get("V_additive") and row.get("V_path")]
        rows = [row for row in rows if row.get("part") != "test"]  # those repeat a run of the sweep
        for i, depth in enumerate(depths):
            V = np.reshape([(r["V_additive"], r["V_path"]) for r in rows if r["depth"] == depth], (-1, 2))
            ax.plot(*V.T, ls="", markersize=2, markeredgewidth=0, label=f"depth {depth}", **_style.look(i))
        _style.log_axis(ax, "x")
        _style.log_axis(ax, "y")
        ax.plot(ax.get_xlim(), ax.get_xlim(), "k", linewidth=0.6, scalex=False, scaley=False, label="equal")
        ax.set_title(_style.wrapped(title, ax.get_position().width * width), parse_math=False)
        ax.set(xlabel="additive V", ylabel="path V")
    _style.legend(figure)
    return figure


def texts(reports: dict[str, Report], width: float = _style.WIDTH) -> dict[str, str]:
    """Each LaTeX file's name and content."""
    files = {
        f"{name}-{t.name}.tex": _latex.fitted(t, width) for name in reports for t in reports[name].tables
    }
    values = {f"{name}/{key}": text for name in reports for key, text in reports[name].values.items()}
    return files | {"macros.tex": _latex.macros(values)}


def remove_optional(out: Path, name: str, experiment: Experiment) -> None:
    """They may be those of a study that this one replaced."""
    for path in out.iterdir():
        if re.fullmatch(rf"{re.escape(name)}-({experiment.optional})\.(pdf|png|tex)", path.name):
            path.unlink()


def draw(studies: dict[str, Study], reports: dict[str, Report], width: float) -> dict[str, Figure]:
    figures: dict[str, Figure] = {}
    for name, study in studies.items():
        with study.suspected():
            drawn = EXPERIMENTS[study.experiment].draw(study, width)
        figures |= {f"{name}-{kind}": figure for kind, figure in drawn.items()}
    deep = [(reports[name].title, [r for r in studies[name].rows() if "depth" in r]) for name in studies]
    if deep := [(title, rows) for title, rows in deep if rows]:
        figures["costs"] = costs(deep, width)
    return figures


def pick(figures: dict[str, Figure], wanted: str) -> tuple[str, Figure]:
    """FIGURE or FIGURE:PANEL, with the name of its file."""
    name, colon, number = wanted.partition(":")
    if name not in figures:
        raise ValueError(f"--only: there is no figure {name!r}; expected one of {', '.join(figures)}")
    if not colon:
        return name, figures[name]
    if number not in map(str, range(1, (count := len(figures[name].axes)) + 1)):
        raise ValueError(f"--only: {name} has no panel {number!r}; expected 1 to {count}")
    return f"{name}-panel{number}", _style.panel(figures[name], int(number) - 1)


def write(studies: dict[str, Study], out: Path, width: float, only: Sequence[str] = ()) -> dict[str, Report]:
    """Each study's name starts the names of its files and macros. `only` leaves all other files alone."""
    reports = {name: analyse(study) for name, study in studies.items()}
    with _style.style():
        figures = draw(studies, reports, width)
        figures = dict(pick(figures, wanted) for wanted in only) or figures
        out.mkdir(parents=True, exist_ok=True)
        if not only:
            for name, study in studies.items():
                remove_optional(out, name, EXPERIMENTS[study.experiment])
            for file, text in texts(reports, width).items():
                write_text(out / file, text)
        for name, figure in figures.items():
            _style.save(figure, out, name)
    return reports


def publish(study: Study, folder: Path) -> None:
    """What an experiment shows when it ends."""
    report = write({study.experiment: study}, folder / "figures", _style.WIDTH)[study.experiment]
    for text in filter(None, [*(table.text() for table in report.tables), report.values.get("answer")]):
        print(text, end="\n\n")
    headline = f"{study.experiment}-{EXPERIMENTS[study.experiment].headline}"
    print(f"Figures and LaTeX tables are in {folder / 'figures'}; start with {headline}.png.")

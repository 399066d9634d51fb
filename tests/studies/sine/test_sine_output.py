"""What the sine command shows: its closing sentences and its figures."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from made_up_sine import made_up_study

from experiments.sine.__main__ import main as sine_main
from experiments.sine.protocol import QUICK
from experiments.studies import read_study
from figures import output
from figures._style import style
from figures.sine.plots import draw
from figures.sine.report import analyse
from refvarnorm import reference


def k_max(settings):
    """Depth doubles k_max under the additive cost. Under the path cost it helps all but ReLU, by a fifth."""
    if settings.part == "free":
        return 100
    if settings.depth < 8:
        return 1.75
    if settings.cost == "additive":
        return 3.5
    return 1.75 if settings.activation == "relu" else 2.1


def study(**flags):
    return made_up_study(replace(QUICK, **flags), k_max)


def sentences(study):
    return [" ".join(one.split()) for one in analyse(study).values["answer"].split("\n\n")]


def test_a_quick_run_ends_with_four_sentences(monkeypatch, tmp_path, capsys):
    quick = study()
    monkeypatch.setattr(output, "draw", lambda *_: {})
    output.publish(quick, tmp_path)
    printed = capsys.readouterr().out
    trained, seen, trust, picture = (" ".join(one.split()) for one in printed.split("\n\n")[-4:])
    networks = sum("seed" in row for row in quick.rows())
    assert trained.startswith(f"This study trained {networks} networks of width 128 to fit a sine")
    assert seen == (
        "Going from 2 to 8 hidden layers multiplied k_max by 2.00 for ReLU, 2.00 for GELU, 2.00 for SiLU "
        "with the additive V held at 3; and by 1.00 for ReLU, 1.20 for GELU, 1.20 for SiLU with the path V "
        "held at 80."
    )
    assert "from one seed" in trust
    assert "sine-depth.png" in picture
    assert "no verdict" not in printed


def test_the_sentences_follow_the_flags():
    _, seen, trust = sentences(study(seeds=(1, 2), activations=("gelu",), path_budgets=(10.0, 20.0)))
    assert seen.endswith("by 1.20 for GELU with the path V held at 10 or 20.")
    assert "from 2 seeds" in trust

    trained, seen, trust = sentences(
        study(seeds=(1, 2, 3), depths=(8,), activations=("relu",), target="a.py:f")
    )
    assert "to fit a.py:f at" in trained
    assert seen.startswith("One depth cannot show that")
    assert trust.endswith("over 3 seeds, and the tables give 95% intervals.")


STUDIES = {
    "quick": study,
    "one depth": lambda: study(depths=(2,), additive_budgets=(1.0, 3.0), path_budgets=(40.0, 80.0)),
}


@pytest.fixture(scope="module", params=STUDIES)
def figures(request):
    with style():
        drawn = draw(STUDIES[request.param](), 6.5)
        for figure in drawn.values():
            figure.draw_without_rendering()
    return drawn


def ticks_in_view(axis):
    low, high = axis.get_view_interval()
    return [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]


@pytest.mark.slow
def test_no_labels_touch_or_leave_the_figure(figures):
    for name, figure in figures.items():
        labels = list(figure.legends)
        for ax in figure.axes:
            labels += [ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts]
            labels += ticks_in_view(ax.xaxis) + ticks_in_view(ax.yaxis)
        boxes = {label: label.get_window_extent() for label in labels if label.get_window_extent().width}
        for label, box in boxes.items():
            assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), (name, label)
        for one, other in combinations(boxes, 2):
            assert not boxes[one].padded(1).overlaps(boxes[other]), (name, one, other)


@pytest.mark.slow
def test_every_figure_is_drawn_and_no_panel_has_a_single_x(figures):
    assert list(figures) == ["kmax", "depth", "controls", "fits", "amplitudes", "witness"]
    for name, figure in figures.items():
        for ax in figure.axes:
            assert len(ticks_in_view(ax.xaxis)) > 1, (name, ax.get_title())


def test_an_activation_with_no_kernel_runs_on_numpy(monkeypatch, tmp_path):
    def forward(g, s):
        return np.where(g > 0, g, 0.1 * g)

    def backward(g, s):
        return np.where(g > 0, 1, 0.1).astype(g.dtype), np.zeros_like(g)

    monkeypatch.setitem(reference.ACTIVATIONS, "leaky", reference.Activation(forward, backward, 1.0))
    monkeypatch.setattr(output, "publish", lambda *_: None)
    flags = "--activations leaky --width 4 --steps 5 --depths 1 2 --ks 1 --refine 0 --arms none --jobs 1"
    sine_main([*flags.split(), "--backend", "numpy", "--out", str(tmp_path)])
    finished = read_study(tmp_path)
    assert {row["backend"] for row in finished.rows() if row["part"] != "convex"} == {"numpy"}
    assert {row["status"] for row in finished.rows() if row["activation"] == "leaky"} == {"ok"}
    assert "for leaky" in sentences(finished)[1]

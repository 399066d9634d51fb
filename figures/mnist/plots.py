"""The image study's figures."""

from matplotlib.figure import Figure

from experiments.studies import Study

from . import _panels
from ._results import Results


def draw(study: Study, width: float) -> dict[str, Figure]:
    """Draw a finished image study.

    Parameters
    ----------
    study : Study
        A study that `python -m experiments.mnist` wrote.
    width : float
        The printed width, in inches.

    Returns
    -------
    dict
        Each figure, under the name that ends the name of its file.
    """
    results = Results(study)
    figures = {
        "strengths": _panels.strengths(results, width),
        "tradeoff-additive": _panels.tradeoff(results, "V_additive", width),
        "tradeoff-path": _panels.tradeoff(results, "V_path", width),
    }
    if results.baselines:
        figures["matched"] = _panels.matched(results, width)
    for depth in results.protocol.depths:
        figures[f"curves-{depth}"] = _panels.curves(results, depth, width)
    return figures

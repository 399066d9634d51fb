"""The sine study: the largest frequency that a network learns at a fixed V, by depth and activation.

docs/experiments.md gives the protocol. The parts of this package are:

    _protocol   the presets, the settings of one run, and the runs that a study is made of
    _targets    the grids, the sine, and a user's own target
    _runs       one run: train a network, or solve for the best one, and score it
    _rescaling  the same ReLU network at any additive V
    _search     the search for k_max, the largest frequency learned
    __main__    the command
"""

import refvarnorm  # noqa: F401  (it comes first, so that Ctrl-C during the imports prints one line)

# isort: split
import importlib

from ._protocol import (
    COSTS,
    MAX_K,
    PAPER,
    QUICK,
    SLOPES,
    BaseSettings,
    Protocol,
    Settings,
    frequency,
    k_max_searches,
    penalty_sweep,
    rescaling_runs,
)
from ._runs import BETAS, START_SCALE, convex_optimum, fit, network, run, score
from ._search import LEARNED, R2ByK, bracket, networks_to_save, next_k, reachable, run_searches
from ._targets import DENSER, MIN_POINTS, POINTS_PER_PERIOD, Values, midpoints, points, sample, wave

# The names under which these were first released.
Ladder = R2ByK
Problem = BaseSettings
chosen = networks_to_save
climb = run_searches
ladders = k_max_searches
witnesses = rescaling_runs

__all__ = [
    "BETAS",
    "COSTS",
    "DENSER",
    "LEARNED",
    "MAX_K",
    "MIN_POINTS",
    "PAPER",
    "POINTS_PER_PERIOD",
    "QUICK",
    "SLOPES",
    "START_SCALE",
    "BaseSettings",
    "Ladder",
    "Problem",
    "Protocol",
    "R2ByK",
    "Settings",
    "Values",
    "bracket",
    "chosen",
    "climb",
    "convex_optimum",
    "fit",
    "frequency",
    "ladders",
    "main",
    "midpoints",
    "network",
    "next_k",
    "penalty_sweep",
    "points",
    "reachable",
    "run",
    "sample",
    "score",
    "wave",
    "witnesses",
]


def main(argv: list[str] | None = None) -> None:
    """Run `python -m experiments.sine` with these arguments."""
    importlib.import_module(".__main__", __name__).main(argv)

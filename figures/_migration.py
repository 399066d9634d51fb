"""All that the figures know of the studies that earlier releases stored."""

from collections import defaultdict
from collections.abc import Sequence

from experiments.studies import Json


def runs_with_histories(test_runs: list[Json], sweep_runs: list[Json]) -> list[Json]:
    """Of an image study's runs at one setting. Release 0.1 kept the histories in the sweep's runs."""
    return [run for run in test_runs if "history" in run] or [run for run in sweep_runs if "history" in run]


def by_column(columns: Sequence[str], importances: Sequence[float]) -> dict[str, float]:
    """The importance of each of these columns. Release 0.2 has a text column once for each category."""
    shares: dict[str, float] = defaultdict(float)
    for name, share in zip(columns, importances, strict=True):
        shares[name] += share
    return shares


def meaning_of_importance(recipe: int) -> str:
    """What the estimator's importances are, in this version of its recipe."""
    return "share of the path V" if recipe == 1 else "share of the effect on the prediction"

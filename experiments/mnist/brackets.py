"""Which strengths an image sweep still needs, so that each optimum lies between two that were tried.

Throughout, `runs` are the runs of one method in one architecture, at several strengths and seeds.
`free` are the runs with the same initialisation and no regulariser.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..studies import Json, Run, S, best_strength

ROUNDS = 6  # how many times a grid may be extended, by half a decade each time
NONE_WITHIN = 0.05  # a regulariser that moves the validation loss by at most this share has no effect


def val_error(result: Json) -> float:
    """A run's validation error, in percent. A diverged run counts as all wrong."""
    return 100 * (1 - (result.get("val_accuracy") or 0))


def val_loss(result: Json) -> float:
    """A run's validation loss. That of a diverged run is infinite."""
    return result.get("val_loss", math.inf)


def _mean_loss(runs: Sequence[Run[S]], strength: float) -> float:
    """The validation loss at one strength, as a mean over the seeds."""
    return float(np.mean([val_loss(run.result) for run in runs if run.settings.strength == strength]))


def lowest_loss(runs: Sequence[Run[S]]) -> float:
    """The mean validation loss over the seeds, at the strength where it is lowest."""
    return _mean_loss(runs, best_strength(runs, val_loss))


def neighbour(strength: float, step: int) -> float:
    """The strength that is `step` places away in the sequence ..., 0.1, 0.3, 1, 3, ..."""
    half_decades = round(2 * math.log10(strength)) + step
    exponent, is_halfway = divmod(half_decades, 2)
    digit = 3 if is_halfway else 1
    # Read from text, the value is exactly the one that a grid or a flag spells this way.
    return float(f"{digit}e{exponent}")


def in_effect_none(runs: Sequence[Run[S]], strength: float, free: Sequence[Run[S]]) -> bool:
    """Whether the validation loss at this strength is within `NONE_WITHIN` of that with no regulariser."""
    if not free:
        return False
    free_loss = float(np.mean([val_loss(run.result) for run in free]))
    if not math.isfinite(free_loss):
        return False
    return abs(_mean_loss(runs, strength) - free_loss) <= NONE_WITHIN * free_loss


def unbracketed(runs: Sequence[Run[S]], optimum: float, free: Sequence[Run[S]]) -> set[float]:
    """The neighbours of the strength `optimum` that have not been tried.

    An optimum that is the weakest strength tried, and is in effect no regulariser, needs none below it.
    """
    tried = {run.settings.strength for run in runs}
    needed = {neighbour(optimum, 1)}
    if optimum != min(tried) or not in_effect_none(runs, optimum, free):
        needed.add(neighbour(optimum, -1))
    return needed - tried


def missing(runs: Sequence[Run[S]], free: Sequence[Run[S]], reach: float) -> set[float]:
    """The strengths to try next.

    Parameters
    ----------
    runs : sequence of Run
        The runs so far, of one method in one architecture.
    free : sequence of Run
        The runs with no regulariser. There may be none.
    reach : float
        The grid grows upwards until the validation loss at its strongest setting is this high.

    Returns
    -------
    set of float
        What is needed to bracket the lowest validation error and the lowest validation loss, and
        to approach `reach`. It is empty if every run failed, since there is then no optimum to follow.
    """
    if all(run.result["status"] != "ok" for run in runs):
        return set()
    wanted = unbracketed(runs, best_strength(runs, val_error), free)
    wanted |= unbracketed(runs, best_strength(runs, val_loss), free)
    strongest = max(run.settings.strength for run in runs)
    if _mean_loss(runs, strongest) < reach:
        wanted.add(neighbour(strongest, 1))
    return wanted

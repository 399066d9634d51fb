"""The search for k_max, the largest frequency that a network with given settings learns.

A search tries the protocol's frequencies in turn until one is not learned, and then bisects the gap below it.
"""

import math
from dataclasses import replace

import numpy as np

from .._sweep import Sweep
from .protocol import (
    NetworkSettings,
    SineProtocol,
    SineSettings,
    k_max_searches,
    penalty_sweep,
    rescaling_runs,
)

LEARNED = 0.9  # the held-out R² at which a frequency counts as learned

R2ByK = dict[float, float | None]  # the R² at each k that a search has tried, or None if that run diverged


def bracket(r2: R2ByK) -> tuple[float | None, float | None]:
    """The last k that is learned before any failure, and the first k that fails. Either may be None."""
    learned = None
    for k, score in sorted(r2.items()):
        if score is None or score < LEARNED:
            return learned, k
        learned = k
    return learned, None


def next_k(r2: R2ByK, p: SineProtocol) -> float | None:
    """The frequency that a search tries next, or None if the search is over."""
    learned, failed = bracket(r2)
    if failed is None:
        untried = [k for k in p.ks if k not in r2]
        return untried[0] if untried else None

    bisections = len(r2.keys() - set(p.ks))
    if bisections >= p.refine:
        return None
    if learned is None:
        learned = failed / 4  # so that the next try is half of the k that failed
    middle = math.sqrt(learned * failed)
    k = max(1, round(2 * middle)) / 2  # the nearest positive multiple of 0.5
    return None if k in r2 else k


def reachable(p: SineProtocol) -> list[float]:
    """Every k that a run might need, wherever its search first fails."""
    ks = set(p.sweep_ks)
    ks.update(settings.k for settings in rescaling_runs(p))
    for k_max in np.arange(0, p.ks[-1] + 0.5, 0.5):
        r2: R2ByK = {}
        while (k := next_k(r2, p)) is not None:
            r2[k] = 1.0 if k <= k_max else 0.0
        ks.update(r2)
    return sorted(ks)


def run_searches(sweep: Sweep, p: SineProtocol, keys: dict[float, str]) -> dict[SineSettings, R2ByK]:
    """Run the whole study in rounds. In each, every search that is not over tries one more frequency.

    Parameters
    ----------
    sweep : Sweep
        It trains the runs that have no stored result.
    p : SineProtocol
    keys : dict
        The hash of a user's target at each k. For the sine it is empty.

    Returns
    -------
    dict
        Under the settings of each search, the R² at each k that it tried.
    """
    found: dict[SineSettings, R2ByK] = {search: {} for search in k_max_searches(p)}
    single_runs = [*penalty_sweep(p), *rescaling_runs(p)]  # These need no search, and join the first round.
    while True:
        tries = next_tries(found, p)
        if not tries:
            return found
        runs = [replace(one, target=keys.get(one.k, "")) for one in [*tries.values(), *single_runs]]
        later_work = sum(search.work * expected_later_tries(found[search], p) for search in tries)
        finished = sweep.run(runs, later_work)
        for search, (settings, result) in zip(tries, finished[: len(tries)], strict=True):
            found[search][settings.k] = result["r2"]
        single_runs = []


def next_tries(found: dict[SineSettings, R2ByK], protocol: SineProtocol) -> dict[SineSettings, SineSettings]:
    """The next run of each search that is not over."""
    tries = {}
    for search, r2 in found.items():
        k = next_k(r2, protocol)
        if k is not None:
            tries[search] = replace(search, k=k)
    return tries


def expected_later_tries(r2: R2ByK, protocol: SineProtocol) -> int:
    """A guess for the progress bar: a search usually takes one try fewer than it may."""
    usual = len(protocol.ks) + protocol.refine - 1
    after_this_round = len(r2) + 1
    return max(0, usual - after_this_round)


def networks_to_save(found: dict[SineSettings, R2ByK]) -> dict[NetworkSettings, str]:
    """A file name for each budget run, at the largest k that it learned, or else the smallest tried."""
    names = {}
    for search, r2 in found.items():
        if not isinstance(search, NetworkSettings) or search.part != "budget":
            continue
        learned, _ = bracket(r2)
        k = min(r2) if learned is None else learned
        if r2[k] is None:  # It diverged, so there is no network.
            continue
        network = f"{search.activation}-depth{search.depth}"
        budget = f"{search.cost}-{search.strength:g}"
        names[replace(search, k=k)] = f"{network}-{budget}-k{k:g}-seed{search.seed}"
    return names

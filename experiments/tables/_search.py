"""The search for a strength, which is the same for every method that has one."""

from collections.abc import Callable, Sequence


def search(grid: Sequence[float], error: Callable[[float], float]) -> float:
    """Try every other value, and then the best one's neighbours until both are worse.

    The last but one is always tried, as a narrow optimum often lies just short of collapse.
    Of equally good values, the first is chosen.
    """
    errors: dict[int, float] = {}
    untried = {*range(0, len(grid) - 1, 2), max(0, len(grid) - 2)}
    while untried:
        for place in untried:
            errors[place] = error(grid[place])
        best = min(sorted(errors), key=errors.__getitem__)
        untried = {place for place in (best - 1, best + 1) if 0 <= place < len(grid)} - errors.keys()
    return grid[best]

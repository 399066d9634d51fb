"""The search for a strength, which is the same for every method that has one."""

import math
from collections.abc import Callable, Sequence

GRID_SIZE = 11  # so that every method has as many strengths to choose from


def half_decades(first: float) -> tuple[float, ...]:
    """The grid that starts at `first`, and follows the series 1, 3, 10, 30, ..."""
    start = round(2 * math.log10(first))
    grid = []
    for place in range(start, start + GRID_SIZE):
        digit = 3 if place % 2 else 1
        grid.append(float(f"{digit}e{place // 2}"))
    return tuple(grid)


def search(grid: Sequence[float], error: Callable[[float], float]) -> float:
    """Try every other value, and then the best one's neighbours until both are worse.

    The last but one is always tried, as a narrow optimum often lies just short of collapse.
    Of equally good values, the first is chosen.
    """
    errors: dict[int, float] = {}
    untried = set(range(0, len(grid) - 1, 2))
    untried.add(max(0, len(grid) - 2))
    while untried:
        for place in untried:
            errors[place] = error(grid[place])
        best = min(sorted(errors), key=lambda place: errors[place])
        neighbours = {place for place in (best - 1, best + 1) if 0 <= place < len(grid)}
        untried = neighbours - errors.keys()
    return grid[best]

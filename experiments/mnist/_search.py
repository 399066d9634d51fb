"""The search for each method's best strength. It sees validation scores, and never the test set."""

import math
from itertools import product

from .._sweep import Sweep
from ..studies import Run
from . import brackets
from .protocol import Cell, ImageProtocol, ImageSettings, unregularised

# These methods are later compared at equal validation loss, so their grids must reach a common one.
MATCHED = ("additive", "l2", "adamw")

SweepRuns = dict[tuple[Cell, str], list[Run[ImageSettings]]]  # for each architecture and method


def search(p: ImageProtocol, sweep: Sweep) -> SweepRuns:
    """Run each method's grid, and then extend the grids until they bracket their optima."""
    pairs = list(product(p.cells, p.compared))
    found: SweepRuns = {pair: [] for pair in pairs}
    wanted = {(cell, arm): set(p.strengths(arm)) for cell, arm in pairs}

    # The progress bar also counts the test runs, which follow the search.
    later_work = 0
    for cell, arm in pairs:
        later_work += sum(settings.work for settings in p.runs("test", cell, arm, 0))

    for _ in range(1 + brackets.ROUNDS):
        batch = []
        for (cell, arm), strengths in wanted.items():
            for strength in sorted(strengths):
                batch += p.runs("sweep", cell, arm, strength)
        for run in sweep.run(batch, later_work):
            found[run.settings.cell, run.settings.arm].append(run)
        wanted = {(cell, arm): next_strengths(found, cell, arm) for cell, arm in product(p.cells, p.searched)}
    return found


def next_strengths(found: SweepRuns, cell: Cell, arm: str) -> set[float]:
    """The strengths that one method should try next in one architecture."""
    unregularised_runs = found.get((cell, unregularised(arm)), [])
    loss_to_reach = common_loss(found, cell) if arm in MATCHED else 0
    return brackets.missing(found[cell, arm], unregularised_runs, loss_to_reach)


def common_loss(found: SweepRuns, cell: Cell) -> float:
    """The lowest validation loss that all the `MATCHED` methods can have: the worst of their best."""
    best_losses = [brackets.lowest_loss(found[cell, arm]) for arm in MATCHED if (cell, arm) in found]
    return max(filter(math.isfinite, best_losses), default=0)

"""The sentences that the sine command ends with: what was trained, what was seen, and how sure that is."""

import textwrap

from experiments.sine.protocol import BUDGET_COSTS

from .._report import named, text
from .._statistics import MIN_SAMPLE
from .analysis import Results


def summary(results: Results) -> str:
    """Three sentences. The line that names the picture to open comes after them."""
    protocol = results.protocol
    networks = sum(len(runs) for part, runs in results.runs.items() if part != "convex")
    trained = (
        f"This study trained {networks:,} networks of width {protocol.width} to fit "
        f"{protocol.target or 'a sine'} at rising frequencies, to see whether depth raises k_max, "
        "the largest frequency learned, when a network's cost V is held fixed."
    )

    if len(protocol.depths) == 1:
        seen = "One depth cannot show that, but the table of k_max has what it learned."
    else:
        additive, path = (depth_ratios(results, cost) for cost in BUDGET_COSTS)
        seen = (
            f"Going from {protocol.depths[0]} to {protocol.depths[-1]} hidden layers multiplied k_max "
            f"by {additive}; and by {path}."
        )

    seeds = len(protocol.seeds)
    if seeds < MIN_SAMPLE:
        sure = (
            f"These numbers come from {'one seed' if seeds == 1 else f'{seeds} seeds'}, so take them as a "
            f"first look: intervals and verdicts need at least {MIN_SAMPLE} (add --seeds 1 2 3)."
        )
    else:
        sure = f"These numbers are geometric means over {seeds} seeds, and the tables give 95% intervals."
    return "\n\n".join(textwrap.fill(one, 100, break_on_hyphens=False) for one in (trained, seen, sure))


def depth_ratios(results: Results, cost: str) -> str:
    """As in "1.02 for ReLU, 1.22 for GELU with the path V held at 80"."""
    ratios = [
        f"{text(results.depth_ratio(cost, activation).estimate(interval=False))} for {named(activation)}"
        for activation in results.protocol.activations
    ]
    budgets = " or ".join(map(text, results.protocol.budgets(cost)))
    return f"{', '.join(ratios)} with the {cost} V held at {budgets}"

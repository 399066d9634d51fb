"""The sentences that the sine command ends with: what was trained, what was seen, and how sure that is."""

import math
import textwrap
from collections.abc import Sequence

from experiments.sine.protocol import COSTS, NetworkSettings

from .._comparison import Verdict
from .._report import named, text
from .._statistics import MIN_SAMPLE, Sample
from ._verdicts import findings
from .analysis import Results

LINE_LENGTH = 100


def summary(results: Results) -> str:
    """Three sentences. The line that names the picture to open comes after them."""
    sentences = [what_was_trained(results), what_was_seen(results), how_sure(results)]
    return "\n\n".join(textwrap.fill(one, LINE_LENGTH, break_on_hyphens=False) for one in sentences)


def what_was_trained(results: Results) -> str:
    protocol = results.protocol
    statuses = [
        result["status"] for settings, result in results.runs if isinstance(settings, NetworkSettings)
    ]
    networks = f"{len(statuses):,} networks of width {protocol.width}"
    if "diverged" in statuses:
        networks += f" ({statuses.count('diverged'):,} diverged)"
    target = protocol.target or "a sine"
    return (
        f"This study trained {networks} to fit {target} at rising frequencies, to see whether depth "
        "raises k_max, the largest frequency learned, when a network's cost V is held fixed."
    )


def what_was_seen(results: Results) -> str:
    protocol = results.protocol
    if len(protocol.depths) == 1:
        additive, path = (k_max_by_activation(results, cost) for cost in COSTS)
        return (
            f"One depth cannot show that, but at depth {protocol.depths[0]} k_max was {additive}; and {path}."
        )
    additive, path = (change_by_activation(results, cost) for cost in COSTS)
    return (
        f"With {held(results, 'additive')}, going from {protocol.depths[0]} to {protocol.depths[-1]} hidden "
        f"layers changed k_max by {additive}; with {held(results, 'path')}, by {path}."
    )


def how_sure(results: Results) -> str:
    protocol = results.protocol
    seeds = len(protocol.seeds)
    if seeds < MIN_SAMPLE:
        so_few = "one seed" if seeds == 1 else f"{seeds} seeds"
        return (
            f"These numbers come from {so_few}, so take them as a first look: another seed may differ, "
            f"and intervals and tests need at least {MIN_SAMPLE} (add --seeds 1 2 3)."
        )
    means = f"These numbers are geometric means over {seeds} seeds"
    if len(protocol.depths) == 1:
        return f"{means}, and the table of k_max gives their 95% intervals."
    verdicts = [finding.verdict for finding in findings(results).values()]
    undecided = verdicts.count(Verdict.INCONCLUSIVE)
    return (
        f"{means}, which are enough to decide {len(verdicts) - undecided} of the {len(verdicts)} claims "
        "in the last table, where each ratio has its 95% interval."
    )


def held(results: Results, cost: str) -> str:
    """As in "the path V held at 80"."""
    budgets = [f"{budget:g}" for budget in results.protocol.budgets(cost)]
    if len(budgets) == 1:
        return f"the {cost} V held at {budgets[0]}"
    return f"the {cost} V held fixed (averaging over V = {listed(budgets)})"


def change_by_activation(results: Results, cost: str) -> str:
    phrases = []
    for activation in results.protocol.activations:
        ratio = results.mean_depth_ratio(cost, activation, results.protocol.depths[-1])
        phrases.append(f"{percent_change(ratio)} for {named(activation)}")
    return listed(phrases)


def k_max_by_activation(results: Results, cost: str) -> str:
    protocol = results.protocol
    budget = protocol.budgets(cost)[0]
    phrases = []
    for activation in protocol.activations:
        log_k_max = results.log_k_max("budget", cost, budget, activation, protocol.depths[0])
        phrases.append(f"{text(log_k_max.estimate(interval=False))} for {named(activation)}")
    return f"{listed(phrases)} with the {cost} V held at {budget:g}"


def percent_change(log_ratio: Sample) -> str:
    """The mean ratio as a change, such as "+22%". A bound is rounded so that it stays true."""
    low, high = (100 * math.expm1(bound) for bound in log_ratio.mean)
    if low == high:
        return signed(round(low))
    if low > -100:
        return f"at least {signed(math.floor(low))}"
    if high < math.inf:
        return f"at most {signed(math.ceil(high))}"
    return "an unknown amount"


def signed(percent: int) -> str:
    if percent == 0:
        return "0%"
    return f"{percent:+}%".replace("-", "−")


def listed(words: Sequence[str]) -> str:
    """As in "a, b and c"."""
    if len(words) == 1:
        return words[0]
    return f"{', '.join(words[:-1])} and {words[-1]}"

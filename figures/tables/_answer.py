"""The sentences that end a run on a user's table. Which methods they compare is settled before any result."""

import numpy as np

from experiments.tables.protocol import ESTIMATOR, Method

from .._statistics import MIN_SEEDS, Claim, Verdict, describe
from ._results import (
    ADDITIVE,
    BOOSTING,
    CONSTANT,
    ESTIMATOR_L2,
    L2,
    LINEAR,
    NONE,
    PATH,
    PATH_REWEIGHTED,
    Results,
)
from ._words import TOO_FEW_SPLITS, measure

# Each opens a sentence, by the verdict on the claim that our method has the lower error.
PENALTY = {
    Verdict.SUPPORTED: "The penalty helped",
    Verdict.CONTRADICTED: "The penalty hurt",
    Verdict.INCONCLUSIVE: "The penalty made no clear difference",
}
CHOICE = {
    Verdict.SUPPORTED: "Prefer the estimator to boosting",
    Verdict.CONTRADICTED: "Prefer boosting",
    Verdict.INCONCLUSIVE: "There is no clear reason to prefer boosting or the estimator",
}
SIMPLER = {
    Verdict.CONTRADICTED: "A linear model did better than the estimator",
    Verdict.INCONCLUSIVE: "A linear model may be enough",
}
BESIDE = {
    Verdict.SUPPORTED: "clearly better than",
    Verdict.CONTRADICTED: "clearly worse than",
    Verdict.INCONCLUSIVE: "not clearly different from",
}


def beats(results: Results, method: Method, other: Method) -> Verdict:
    return Claim(results.ratio(results.clean, method, other), below=0).verdict()


def times_the_estimator(results: Results, method: Method) -> str:
    ratio = describe(results.ratio(results.clean, method, ESTIMATOR), logs=True)
    return f"{ratio} times the estimator's {measure(results.protocol)}"


def on_the_plain_network(results: Results) -> str | None:
    """Whether the penalty helped among the --arms, if the ones that show it were run."""
    penalties = [method for method in (PATH_REWEIGHTED, PATH, ADDITIVE) if results.has(method)]
    if not (penalties and results.has(NONE)):
        return None
    penalty = penalties[0]
    name = Method(penalty.name).label
    if penalty.reweighted:
        name = f"reweighted {name}"
    ratio = describe(results.ratio(results.clean, penalty, NONE), logs=True)
    sentence = (
        f"{PENALTY[beats(results, penalty, NONE)]} on the plain network, which is not the saved model: "
        f"the {name} had {ratio} times the test {measure(results.protocol)} of no regulariser"
    )
    if results.has(L2):
        sentence += f", and was {BESIDE[beats(results, penalty, L2)]} L2"
    return f"{sentence}."


def on_the_penalty(results: Results) -> str:
    if results.has(ESTIMATOR, ESTIMATOR_L2):
        opening = PENALTY[beats(results, ESTIMATOR, ESTIMATOR_L2)]
        return f"{opening}: the same recipe under L2 had {times_the_estimator(results, ESTIMATOR_L2)}."
    advice = "To learn whether the penalty helps, give --peers both estimator and estimator-l2."
    return on_the_plain_network(results) or advice


def comparisons(results: Results) -> list[str]:
    """Whether the penalty helped, and whether another kind of model is the better choice."""
    if results.protocol.splits < MIN_SEEDS:
        return [TOO_FEW_SPLITS]
    sentences = [on_the_penalty(results)]
    if results.has(ESTIMATOR, BOOSTING):
        opening = CHOICE[beats(results, ESTIMATOR, BOOSTING)]
        sentences.append(f"{opening}: boosting had {times_the_estimator(results, BOOSTING)}.")
    if results.has(ESTIMATOR, LINEAR):
        verdict = beats(results, ESTIMATOR, LINEAR)
        if verdict in SIMPLER:
            sentences.append(f"{SIMPLER[verdict]}: it had {times_the_estimator(results, LINEAR)}.")
    return sentences


def splits_won(results: Results, method: Method) -> np.ndarray:
    """For each split that the method ran on, whether it beat a constant."""
    errors = results.values(results.clean[0], method)
    return errors < results.values(results.clean[0], CONSTANT)[: len(errors)]


def doubts(results: Results) -> list[str]:
    """A warning if the estimator does not clearly beat a constant. A fit to noise has importances too."""
    if not results.has(ESTIMATOR, CONSTANT):
        return []
    if beats(results, ESTIMATOR, CONSTANT) in (Verdict.SUPPORTED, Verdict.NONE):
        return []
    won = splits_won(results, ESTIMATOR)
    if won.all():
        return [f"The estimator beat a constant on all {len(won)} splits, but by how much is uncertain."]
    doubt = f"But the estimator did not clearly beat a constant (it won {won.sum()} of {len(won)} splits)"
    for method in results.protocol.methods:
        if method == CONSTANT:
            continue
        if beats(results, method, CONSTANT) is Verdict.SUPPORTED or splits_won(results, method).all():
            return [f"{doubt}, though {method.label} did better. Do not rely on these columns."]
    return [f"{doubt}, nor did another method, so perhaps no column matters."]

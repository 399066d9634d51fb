"""The table study's claims, each that a ratio is below 1. docs/tables.md states them."""

from functools import partial

from experiments.tables.protocol import ESTIMATOR, PEERS, RECIPE_COSTS, Method

from .._comparison import Claim, Pair, Verdict, compare
from .analysis import BOOSTING, Results

L2 = Method("l2")
PATH = Method("path")
L2_REWEIGHTED = Method("l2", reweighted=True)
PATH_REWEIGHTED = Method("path", reweighted=True)
ESTIMATOR_L2 = Method("estimator-l2")

# The primary claims, where noise columns are added to the tables.
WITH_NOISE = [
    Pair("noisy", L2, Method("none")),
    Pair("noisy", Method("additive"), L2),
    Pair("noisy", PATH, L2),
    Pair("noisy", PATH, Method("lasso")),
    Pair("noisy", PATH_REWEIGHTED, PATH),
    Pair("noisy", PATH_REWEIGHTED, L2_REWEIGHTED),
    Pair("noisy", PATH_REWEIGHTED, Method("lasso", reweighted=True)),
    Pair("noisy", ESTIMATOR, BOOSTING),
]
# The primary claims across the unseen tables.
ACROSS_TABLES = [
    Pair("clean", ESTIMATOR, Method("catboost")),
    Pair("clean", ESTIMATOR, Method("catboost-bagged")),
    Pair("clean", ESTIMATOR, ESTIMATOR_L2),
    Pair("clean", ESTIMATOR, Method("estimator-lasso")),
    Pair("clean", ESTIMATOR, Method("estimator-additive")),
    Pair("harm", ESTIMATOR, ESTIMATOR_L2),
    Pair("harm", ESTIMATOR, Method("estimator-lasso")),
    Pair("harm", ESTIMATOR, Method("catboost-bagged")),
]


def primary(results: Results) -> list[Pair[Method]]:
    return ACROSS_TABLES if results.across_tables else WITH_NOISE


def lower(results: Results, pair: Pair[Method]) -> Claim:
    return Claim(results.sample(results.ratios(*pair)), below=0)


def verdicts(results: Results) -> dict[Pair[Method], Verdict]:
    """The primary claims, the same on clean tables, the estimator against boosting, and all against L2."""

    def under_l2(method: Method) -> Method:
        if method.name in RECIPE_COSTS:
            return ESTIMATOR_L2
        if method.reweighted and method.name != "l2" and results.has(L2_REWEIGHTED):
            return L2_REWEIGHTED
        return method if method.name in PEERS else L2

    exploratory = [pair._replace(measure="clean") for pair in WITH_NOISE]
    exploratory += [Pair(one, ESTIMATOR, Method("boosting-selecting")) for one in results.main_conditions]
    measured = dict.fromkeys(results.main_conditions, results.protocol.methods)
    if results.across_tables:
        measured["harm"] = results.harmed
    return compare(measured, partial(lower, results), primary(results), exploratory, under_l2)

"""The recipe: try dense and sparse uses of the columns, and average those that do best together.

The path V is a lasso on the inputs, so multiplying an input by a scale t divides its price by t.
Every step below proposes scales and a strength λ, and cross-validation judges them as a `Candidate`.
A fold's scales come from its own training rows, so that the candidates compete fairly.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..bounds import slope_bound
from ..network import Network
from ._effects import held_out_z_scores
from ._fitting import Candidate, Fitter, Plan
from .encoding import Encoding

GRID = (0.3, 0.1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6)
FIRST_LAM = 1e-2
MOST_INPUTS = 1000  # a wider table is screened down to so many
LEAST_SCALE = 0.03  # while λ falls, so that a weak column can still enter
WEAK = 0.01  # a column with less than this share of the largest weight loses its ramps while λ falls
IDLE = 0.003  # and with less than this share it is dropped without a test
LEAST_Z = 1.0  # the evidence that a column needs, to stay
FEW_COLUMNS = 1 / 3  # as a share of the rows
CLEAR_LEAD = 3.0  # in standard errors
LONG = 4  # the length of a long fit
FINAL_LENGTH = {1: 1, LONG: 2 * LONG}  # by the candidate's length: a long one gets longer still
MEMBERS = 10


class Fit(NamedTuple):
    networks: list[Network]
    candidates: list[Candidate]
    outputs: np.ndarray  # of the members' candidates together, on the held-out rows


def fit(fitter: Fitter, encoding: Encoding, lams: Sequence[float] | None) -> Fit:
    """The ensemble. λ comes from `lams`, or else from GRID."""
    grid = sorted(set(lams or GRID), reverse=True)
    first_lam = min(grid, key=lambda lam: abs(lam - FIRST_LAM))
    sources = encoding.sources
    is_ramp = ramps(encoding)

    # 1. Choose λ with all the columns, and see whether their ramps help.
    scales = screened(fitter, first_lam)
    if lams is None:
        candidates = search(fitter, "all columns", grid, first_lam, scales)
    else:
        candidates = [fitter.cross_validate("all columns", lam, scales) for lam in grid]
    if is_ramp.any():
        near = best(candidates).lam
        candidates += search(fitter, "no ramps", grid, near, scales * ~is_ramp)

    # 2. Favour the columns that are in use, and lower λ to let weaker ones in.
    descent = descend(fitter, grid, best(candidates), scales, encoding)
    candidates += descent

    # 3. Drop the columns that do not help on held-out rows, twice, and choose λ again.
    lam = best(descent).lam
    tested = [fitter.cross_validate("tested columns", lam, confirmed(fitter, descent[-1], sources))]
    tested += search(fitter, "tested columns", grid, lam, confirmed(fitter, tested[0], sources))
    # The test's networks saw the other folds' held-out rows. With many columns, that flatters the loss.
    few_columns = len(encoding.columns) < len(fitter.x) * FEW_COLUMNS
    if few_columns or fitter.lead(best(tested), best(candidates)) > CLEAR_LEAD:
        candidates += tested

    # 4. See whether the best so far gains from longer training, and if so, from a weaker penalty too.
    leader = best(candidates)
    for lam in grid[grid.index(leader.lam) :][:2]:
        candidates.append(fitter.cross_validate("longer training", lam, leader.scales, LONG))
        if best(candidates) is not candidates[-1]:
            break

    # 5. Train the ensemble on all the rows. Its members take the folds' scales in turn.
    chosen = mixture(fitter, candidates)
    plans = [
        Plan(one.lam, one.scales[member % len(one.scales)], FINAL_LENGTH[one.length], held_out=np.arange(0))
        for member, one in enumerate(chosen)
    ]
    fitter.say(f"fitting {MEMBERS} networks on all rows")
    networks = fitter.train_all(plans, fitter.widths)
    return Fit(networks, candidates, np.mean([one.outputs for one in chosen], axis=0))


def best(candidates: Sequence[Candidate]) -> Candidate:
    return min(candidates, key=lambda one: one.loss)


def ramps(encoding: Encoding) -> np.ndarray:
    return np.array([one.form == "ramp" for one in encoding.inputs])


def input_weights(net: Network) -> np.ndarray:
    """What each input is charged in the path V, as a share of the most that any is."""
    charges = slope_bound(net).sum(axis=0) + 1e-30
    return charges / charges.max()


def column_weights(net: Network, sources: np.ndarray) -> np.ndarray:
    """For each input, the weight of its whole column, as a share of the largest column's."""
    totals = np.bincount(sources, input_weights(net))
    return totals[sources] / totals.max()


def adaptive_scales(net: Network, sources: np.ndarray) -> np.ndarray:
    """The adaptive lasso's scales √w. An input's w is the geometric mean of its weight and its column's."""
    return (input_weights(net) * column_weights(net, sources)) ** 0.25


def erased(outputs: np.ndarray) -> bool:
    """Whether the penalty has left a network all but constant."""
    return bool(outputs.std(axis=0).max() < 0.01)


def screened(fitter: Fitter, lam: float) -> np.ndarray:
    """Scales of 1, except that on a very wide table each fold drops the inputs that it uses least."""
    scales = np.ones((len(fitter.folds), fitter.x.shape[1]))
    if fitter.x.shape[1] > MOST_INPUTS:
        for row, net in zip(scales, fitter.cross_validate("screening", lam, scales).networks, strict=True):
            row[np.argsort(-input_weights(net), kind="stable")[MOST_INPUTS:]] = 0
    return scales


def search(fitter: Fitter, step: str, grid: list[float], lam: float, scales: np.ndarray) -> list[Candidate]:
    """From `lam`, go down the grid while the held-out loss falls. If it does not fall at once, go up."""
    start = grid.index(lam)
    tried = [fitter.cross_validate(step, lam, scales)]
    for weaker in grid[start + 1 :]:
        tried.append(fitter.cross_validate(step, weaker, scales))
        if best(tried) is not tried[-1] and not erased(tried[-1].outputs[: len(fitter.folds[0])]):
            break
    if best(tried) is tried[0]:
        for stronger in reversed(grid[:start]):
            tried.append(fitter.cross_validate(step, stronger, scales))
            if best(tried) is not tried[-1]:
                break
    return tried


def descend(
    fitter: Fitter, grid: list[float], dense: Candidate, allowed: np.ndarray, encoding: Encoding
) -> list[Candidate]:
    """Reweight and lower λ by turns, until the networks overfit. The last one has let in too many columns."""
    sources = encoding.sources
    is_ramp = ramps(encoding)
    tried: list[Candidate] = []
    last = dense
    for lam in grid[grid.index(dense.lam) :]:
        scales = last.scales.copy()
        for fold, net in enumerate(last.networks):
            if not erased(fitter.outputs(net, fold)):
                scales[fold] = np.maximum(adaptive_scales(net, sources), LEAST_SCALE)
                scales[fold, is_ramp & (column_weights(net, sources) < WEAK)] = 0
        last = fitter.cross_validate("reweighted columns", lam, scales * allowed)
        tried.append(last)
        if len(tried) > 2 and last.loss > 1.02 * best(tried).loss:
            break
    return tried


def confirmed(fitter: Fitter, candidate: Candidate, sources: np.ndarray) -> np.ndarray:
    """Scales of 0 for the columns that the other folds' held-out rows give no reason to keep.

    The rest get milder scales than the adaptive lasso's, since they have nothing more to prove.
    """
    in_use = np.array([column_weights(net, sources) >= IDLE for net in candidate.networks])
    z = held_out_z_scores(fitter, candidate.networks, sources, np.unique(sources[in_use.any(axis=0)]))
    scales = np.zeros(in_use.shape)
    for fold, net in enumerate(candidate.networks):
        kept = in_use[fold] & (z[fold, sources] > LEAST_Z)
        if not kept.any():
            kept = column_weights(net, sources) == 1
        scales[fold, kept] = column_weights(net, sources)[kept] ** 0.25
    return scales


def mixture(fitter: Fitter, candidates: list[Candidate]) -> list[Candidate]:
    """A candidate for each member. Each in turn is the one that most lowers the loss of their mean."""
    chosen: list[Candidate] = []

    def loss_with(candidate: Candidate) -> float:
        return fitter.loss(np.mean([one.outputs for one in (*chosen, candidate)], axis=0))

    for _ in range(MEMBERS):
        chosen.append(min(candidates, key=loss_with))
    return chosen

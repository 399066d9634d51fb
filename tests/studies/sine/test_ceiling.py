"""The paper's bound on what a ReLU network can fit, at frequencies where 2k need not be whole."""

import numpy as np
import pytest
from scipy.optimize import nnls

from experiments.sine.search import LEARNED
from experiments.sine.targets import midpoints, wave
from figures.sine.analysis import ceiling, least_path_cost


def best_r2(k, budget):
    """The best R² of any f with N(f) ≤ 2·budget, which includes every ReLU network with that path V.

    The sine is odd, so the odd part of f fits it at least as well as f does, with no larger N.
    An odd f is a sum of ramps clip(x, −t, t), and its N is twice its coefficients' ℓ1 norm.
    So the best fit is the nearest point of a convex hull, found as in `convex_optimum`.
    """
    x = midpoints(600)
    y = wave(k, x)
    t = x[x > 0]
    ramps = np.clip(x[:, None], -t, t)
    corners = budget * np.hstack([ramps, -ramps])
    system = np.vstack([corners - y[:, None], np.ones(corners.shape[1])])
    weights = nnls(system, np.eye(len(system))[-1], maxiter=100 * corners.shape[1])[0]
    f = corners @ weights / weights.sum()
    return 1 - np.mean((f - y) ** 2) / y.var()


@pytest.mark.parametrize(("k", "budget"), [(1, 11.5), (2, 50), (4, 210)])
def test_the_best_fit_agrees_with_another_solver(k, budget):
    assert best_r2(k, budget) == pytest.approx(0.9, abs=0.002)


@pytest.mark.parametrize("k", [0.3, 0.6, 0.75, 0.9, 1.1, 1.24, 1.26, 1.4, 2.59, 3.85])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_the_bound_holds_at_any_frequency(k, share):
    omega = 2 * np.pi * k
    m = 1 - 1 / (4 * k)
    budget = share * m * omega**2 / 2
    assert 1 - best_r2(k, budget) >= (m - 2 * budget / omega**2) ** 2 / m


@pytest.mark.parametrize("budget", [80, 160, 320])
def test_the_ceiling_is_not_learned_and_is_nearly_tight(budget):
    k = ceiling(budget)
    assert least_path_cost(k) == pytest.approx(budget)
    assert best_r2(k, budget) < LEARNED < best_r2(0.95 * k, budget)


def test_the_inequality_in_one_variable_that_the_proof_uses():
    theta = np.linspace(1e-6, np.pi, 100_001)
    lost_to_the_mean = 2 * np.sin(theta) ** 2 / theta
    lost_to_the_ends = np.maximum(0, -np.sin(theta) * np.cos(theta))
    assert (lost_to_the_mean + lost_to_the_ends).max() < 1.45 < np.pi / 2

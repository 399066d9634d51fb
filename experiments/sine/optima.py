"""What no training can beat at a path budget: the best ReLU network of depth 1, and a ceiling for any depth.

Each is a least-squares fit over the convex hull of some points and their negatives.
"""

import numpy as np
from scipy.linalg import null_space, pinv
from scipy.optimize import nnls

# The weight on the equations that `certificate` solves as least squares. Any weight gives a true ceiling,
# and this one gives the lowest to about six decimals.
STIFFNESS = 100.0


def nearest_in_hull(points: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The point nearest to y in the convex hull of the columns of `points` and their negatives.

    That is a non-negative least-squares problem, whose solution is then scaled to sum to 1.
    """
    corners = np.hstack([points, -points])
    system = np.vstack([corners - y[:, None], np.ones(corners.shape[1])])
    weights = nnls(system, np.eye(len(system))[-1], maxiter=100 * corners.shape[1])[0]
    return corners @ weights / weights.sum()


def convex_optimum(x: np.ndarray, y: np.ndarray, budget: float) -> np.ndarray:
    """The best fit to y at x of any one-hidden-layer ReLU network, of any width, with path V ≤ budget.

    Kinks at x, 0 and ±1 suffice, since any other unit agrees at x with a mixture of its neighbours.
    """
    t = np.concatenate([x, [-1, 0, 1]])
    ramps = (x[:, None] - t) / (1 + np.abs(t))
    atoms = np.column_stack([np.maximum(ramps, 0), np.maximum(-ramps, 0), np.ones(len(x))])
    return nearest_in_hull(budget * atoms, y)


def charges(x: np.ndarray) -> np.ndarray:
    """A matrix D with ‖D f‖₁ ≤ V, where f holds the values at x of any ReLU network with path cost V.

    ‖D f‖₁ is `rv.least_variation(x, f)`, with the mean of its two sides in place of the larger. The two
    are equal for an odd or an even f. The points x rise, and at least two lie on each side of 0.
    """
    values = np.eye(len(x))
    slopes = np.diff(values, axis=0) / np.diff(x)[:, None]
    intercepts = values[:-1] - x[:-1, None] * slopes
    left = intercepts[x[1:] <= 0]
    right = intercepts[x[:-1] >= 0]

    # Where two chords meet, the intercept changes |x| times as much as the slope, so one row charges both.
    on_one_side = x[:-2] * x[2:] >= 0
    prices = 1 / 2 + on_one_side * np.abs(x[1:-1]) / 4
    bends = prices[:, None] * np.diff(slopes, axis=0)
    return np.vstack([bends, slopes[[0, -1]] / 2, left[[0, -1]] / 4, right[[0, -1]] / 4])


def certificate(x: np.ndarray, y: np.ndarray, budget: float) -> np.ndarray:
    """The z that gives the lowest `ceiling`. It solves the dual of fitting y under ‖D f‖₁ ≤ budget.

    The unknown is w = D f, whose ball is a convex hull. A w belongs to some f only if it is orthogonal to
    the null space of Dᵀ, which adds a few equations.
    """
    D = charges(x)
    system = np.vstack([pinv(D), STIFFNESS * null_space(D.T).T])
    wanted = np.pad(y, (0, len(system) - len(y)))
    return system.T @ (wanted - nearest_in_hull(budget * system, wanted))


def ceiling(x: np.ndarray, y: np.ndarray, budget: float, z: np.ndarray) -> float:
    """An R² on these points that no ReLU network with path V ≤ budget exceeds, at any depth or width.

    It is true for every z, so it does not rest on a solver. With v = Dᵀz, such a network has
    v·f = z·Df ≤ budget·max|z|. What is left of v·y is v·(y − f), which is at most ‖v‖‖y − f‖.
    """
    v = charges(x).T @ z
    left_over = v @ y - budget * np.abs(z).max()
    least_squared_error = left_over**2 / (v @ v) if left_over > 0 else 0.0
    return float(1 - least_squared_error / len(y) / y.var())

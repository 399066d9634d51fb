"""What each weight is worth on given inputs, and how the weights that remain make up for those that go.

On the inputs, a unit's g is a constant plus a term u_i (h_i − mean h_i) for each of its weights. When some
terms go, the others are rescaled by least squares, and the bias restores the mean. So neither the centre
nor the unit of a column matters, and large terms that cancel each other are judged together.

The readout counts as layer L + 1 here, with f as its g.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky

from .. import reference
from ..evaluation import require_finite
from ..network import Network
from ..reference import Arrays

# Least squares pays this share of the variance of g for each squared relative change in a weight.
DAMPING = 1e-4
# Each term's variance is raised by this share, so that rounding cannot make a covariance indefinite.
JITTER = 1e-10
LEAST_VARIANCE = 1e-100  # for a term that is constant on the inputs


def covariance_between(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Of each column of one with each column of the other."""
    return (one - one.mean(axis=0)).T @ (other - other.mean(axis=0)) / len(one)


def term_covariance(u: np.ndarray, h_covariance: np.ndarray, g_variance: float) -> np.ndarray:
    """The damped covariance of the terms of one unit, for those of its weights u that are not 0."""
    entries = np.flatnonzero(u)
    covariance = h_covariance[np.ix_(entries, entries)] * np.outer(u[entries], u[entries])
    ridge = DAMPING * g_variance + JITTER * covariance.diagonal() + LEAST_VARIANCE
    return covariance + np.diag(ridge)


def removal_costs(net: Network, values: Arrays) -> Arrays:
    """For each entry of u1, ..., uL and a, an estimate of the squared error in f if it goes.

    `values` is what `reference.layers` gives on the inputs. An entry that is 0 already has cost −1.
    """
    # With random signs, the mean of dg² is that of ‖∂f/∂g‖², in one pass for any number of outputs.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], size=values["f"].shape)
    _, per_sample = reference.layers_backward(net, values, signs)
    costs = {}
    for l in range(1, net.depth + 2):
        if l <= net.depth:
            key = f"u{l}"
            g = values[f"g{l}"]
            # The errors of n units can add up in step, to n times the sum of their squares.
            sensitivity = g.shape[1] * np.mean(per_sample[f"g{l}"] ** 2, axis=0)
        else:
            key = "a"
            g = values["f"]
            sensitivity = np.ones(net.n_out)
        h = values[f"h{l - 1}"]
        h_covariance = covariance_between(h, h)
        g_variance = g.var(axis=0)
        require_finite("the variance of a layer on x", net, h_covariance, g_variance, sensitivity)

        costs[key] = np.full(net.arrays[key].shape, -1.0)
        for j, u in enumerate(net.arrays[key]):
            if u.any():
                covariance = term_covariance(u, h_covariance, g_variance[j])
                costs[key][j, u != 0] = sensitivity[j] * lost_variances(covariance)
    return costs


def lost_variances(covariance: np.ndarray) -> np.ndarray:
    """For each term of a sum, the variance that is lost with it, once all easier terms have gone.

    A term is easy if the others explain most of it. Of two that can stand in for each other, only the
    first to go is cheap.
    """
    variance = covariance.diagonal()
    correlation = covariance / np.outer(np.sqrt(variance), np.sqrt(variance))
    unexplained = variance / np.linalg.inv(correlation).diagonal()
    hardest_first = np.argsort(-unexplained, kind="stable")
    # With covariance = C Cᵀ, the sum of column k of C, squared, is the variance of the sum that term k
    # explains beyond the terms before it.
    C = cholesky(covariance[np.ix_(hardest_first, hardest_first)], lower=True)
    explained = C.sum(axis=0) ** 2
    # The last term goes first, so none may be cheaper than one after it.
    lost = np.empty(len(variance))
    lost[hardest_first] = np.maximum.accumulate(explained[::-1])[::-1]
    return lost


def refit(net: Network, targets: Arrays) -> None:
    """Bring each layer's g, from the first up, near to its value in `targets`. Zeros stay 0."""
    w = net.arrays
    h = targets["h0"]
    for l in range(1, net.depth + 1):
        refit_layer(w[f"u{l}"], w[f"b{l}"], h, targets[f"g{l}"])
        g = h @ w[f"u{l}"].T + w[f"b{l}"]
        h = reference.ACTIVATIONS[net.activation].forward(g, targets[f"s{l}"])
    refit_layer(w["a"], w["b_out"], h, targets["f"])


def refit_layer(matrix: np.ndarray, bias: np.ndarray, h: np.ndarray, g: np.ndarray) -> None:
    """Change the matrix and the bias in place, so that they take h to about g."""
    h_covariance = covariance_between(h, h)
    g_variance = g.var(axis=0)
    residual_covariance = covariance_between(g - h @ matrix.T, h)
    for j, u in enumerate(matrix):
        entries = np.flatnonzero(u)
        if entries.size:
            factor = cho_factor(term_covariance(u, h_covariance, g_variance[j]))
            relative_change = cho_solve(factor, u[entries] * residual_covariance[j, entries])
            u[entries] *= 1 + relative_change
    bias[:] = g.mean(axis=0) - matrix @ h.mean(axis=0)

"""How much each column moves the prediction."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from ..evaluation import forward
from ..network import Network

MOST_ROWS = 2000
FEWEST_ROWS = 200
MOST_CELLS = 40_000  # rows times columns, which keeps a wide table quick


def effects(
    networks: Sequence[Network], x: np.ndarray, weights: np.ndarray, sources: np.ndarray, classifies: bool
) -> np.ndarray:
    """For each column, the mean squared change in the ensemble's prediction when that column is shuffled.

    This is twice Sobol's total effect. `sources` gives the column of each input in x.
    """
    columns = np.unique(sources)
    count = min(MOST_ROWS, max(FEWEST_ROWS, MOST_CELLS // len(columns)))
    rows = evenly_drawn(weights, count)
    x = x[rows]
    shuffled = np.random.default_rng(0).permutation(x)

    # A column enters through the first layer's product alone, so only its own part is computed again.
    first = [net.arrays["u1"] for net in networks]
    rest = [
        Network(net.arrays | {"u1": np.eye(net.widths[0], dtype=net.dtype)}, net.activation)
        for net in networks
    ]
    products = [x @ u.T for u in first]

    def predict(inputs: np.ndarray) -> np.ndarray:
        change = shuffled[:, inputs] - x[:, inputs]
        outputs = [
            forward(net, product + change @ u[:, inputs].T, "numba")
            for net, product, u in zip(rest, products, first, strict=True)
        ]
        mean = np.mean(outputs, axis=0, dtype=np.float64)
        return softmax(mean, axis=1) if classifies else mean

    before = predict(np.arange(0))
    result = np.zeros(sources.max() + 1)
    for column in columns:
        result[column] = np.mean((predict(np.flatnonzero(sources == column)) - before) ** 2)
    return result


def evenly_drawn(weights: np.ndarray, count: int) -> np.ndarray:
    """`count` rows, each as often as its weight says, to the nearest whole number."""
    edges = np.cumsum(weights)
    return np.searchsorted(edges, (np.arange(count) + 0.5) / count * edges[-1])

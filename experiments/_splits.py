"""The order in which the studies take a labelled set's rows."""

import numpy as np


def stratified_order(y: np.ndarray, seed: int) -> np.ndarray:
    """A shuffle in which every stretch holds the classes in proportion, and one of each comes first."""
    shuffled = np.random.default_rng([seed, 1]).permutation(len(y))
    place = np.empty(len(y))  # how far each row is through its own class, from 0 to 1
    for label in np.unique(y):
        members = y[shuffled] == label
        place[members] = np.arange(members.sum()) / members.sum()
    return shuffled[np.argsort(place, kind="stable")]

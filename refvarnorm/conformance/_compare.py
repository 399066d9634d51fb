"""Reading a port's answers, and finding where they part from a set of values."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from .. import _checks as check
from ..reference import Arrays
from ._cases import Case, expected

TOLERANCES = {"float64": 1e-10, "float32": 1e-4}
GROUPS = {"grads", "trained"}  # these hold an array for each parameter


class Broken(Exception):
    """The port gave nothing that can be compared. The case fails."""


class Declined(Exception):
    """The port failed on a case that it need not support. The case is unchecked."""


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """One dict with keys such as "grads/u1". Values of None are left out."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}/")
        elif value is not None:
            flat[f"{prefix}{key}"] = value
    return flat


def kind(name: str) -> str:
    """A quantity's name without its layer or its array: "h" for "h2", and "grads" for "grads/u1"."""
    return re.sub(r"\d+$|/.*", "", name)


class Answer:
    """What a port returned for one case.

    `truth` has every quantity under its flat name, in the order of computing them. `values` has copies of
    those that the port returned, `omitted` the kinds of the others, and `other_keys` what else it returned.
    """

    def __init__(self, case: Case, reply: object) -> None:
        if not isinstance(reply, Mapping):
            raise Broken(f"the port returned a {type(reply).__name__}; expected a dict or None")
        returned = flatten(reply)
        groups = GROUPS & {kind(str(name)) for name in reply if reply[name] is not None}
        self.case = case
        self.truth = flatten(expected(case))
        self.other_keys = returned.keys() - self.truth.keys()
        self.values = {}
        self.omitted = set()
        for name in self.truth:
            if name in returned:
                try:
                    self.values[name] = check.as_array(name, returned[name]).copy()
                except (ValueError, RuntimeError) as error:  # the latter from a tensor that holds no data
                    raise Broken(error) from None
            elif kind(name) not in groups:
                self.omitted.add(kind(name))
            elif name.startswith("grads/r"):  # PyTorch has no gradient for a parameter that has no effect.
                self.values[name] = np.zeros(self.truth[name].shape, int)
            elif not (case.activation == "relu" and "/r" in name):  # ReLU has no use for r
                raise Broken(f"{name} is missing; expected a dict with the keys of case.arrays")
        if not self.values:
            raise Broken(f"nothing to check among the keys {list(returned)[:6]}")


def precision(answers: Collection[Answer]) -> str:
    """The precision in which the port seems to compute.

    It is float32 if any array has that type. Python's floats and JSON lose the type, so it is also
    float32 if most of the numbers are float32 ones, or have at most the nine digits that those need.
    """
    arrays = [array for answer in answers for array in answer.values.values() if array.dtype.kind == "f"]
    if any(array.itemsize < 8 for array in arrays):
        return "float32"
    sample = [float(z) for array in arrays for z in array.flat[:8] if 1e-30 < abs(z) < 1e30]
    short = sum(z in (float(np.float32(z)), float(f"{z:.9g}")) for z in sample)
    return "float32" if short > len(sample) / 2 else "float64"


@np.errstate(all="ignore")
def relative_error(name: str, got: Arrays, want: Arrays) -> float:
    """The largest difference, relative to the array's largest entry. Infinite for a NaN or a wrong shape."""
    if got[name].shape != np.shape(want[name]):
        return math.inf
    largest = np.abs(want[name]).max()
    if name.startswith("grads/r"):
        # A port that computes σ(s g)/s gets the gradient of r as a difference of terms the size of u's.
        largest = max(largest, np.abs(want[name.replace("/r", "/u")]).max())
    error = np.abs(got[name] - want[name]).max() / (largest or 1e-30)
    return math.inf if math.isnan(error) else error


def first_wrong(got: Arrays, want: Arrays, tolerance: float) -> str | None:
    """The name of the first quantity that is out of tolerance, or None if they all agree."""
    return next((name for name in got if relative_error(name, got, want) > tolerance), None)


@np.errstate(all="ignore")
def divergence(got: Arrays, want: Arrays, tolerance: float) -> str | None:
    """The worst entry of the first quantity that is out of tolerance, in words. None if they all agree."""
    name = first_wrong(got, want, tolerance)
    if name is None:
        return None
    wrong = got[name]
    right = np.asarray(want[name])
    if wrong.shape != right.shape:
        return f"{label(name)} has shape {wrong.shape}; expected {right.shape}"
    # argmax takes a NaN for the largest.
    worst = np.unravel_index(np.abs(wrong - right).argmax(), right.shape)
    text = f"{label(name, worst)} is {wrong[worst]:.13g}; expected {right[worst]:.13g}"
    error = relative_error(name, got, want)
    return f"{text} (relative error {error:.1e})" if error < math.inf else text


def label(name: str, index: tuple = ()) -> str:
    """A quantity as the port's author would write it, with its place: grads["u2"][0, 1] (layer 2)."""
    group, _, key = name.rpartition("/")
    text = f'{group}["{key}"]' if group else name
    if index:
        text += str([int(i) for i in index])
    if key[1:].isdigit():
        text += f" (layer {key[1:]})"
    elif group:
        text += " (readout)"
    return text

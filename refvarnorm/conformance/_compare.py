"""Reading a port's answers, and finding where they part from a set of values."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _checks as check
from ..reference import Arrays

TOLERANCES = {"float64": 1e-10, "float32": 1e-4}
# These hold an array for each parameter. In flat form their entries are named "grads/u1" and so on.
GROUPS = ("grads", "trained")


@dataclass(frozen=True)
class Broken:
    """In place of an answer that cannot be compared. The case fails."""

    reason: str

    def __str__(self) -> str:
        return self.reason


@dataclass(frozen=True)
class Declined:
    """In place of an answer that the port need not give. The case is unchecked."""

    reason: str


@dataclass(frozen=True)
class Divergence:
    """The worst entry of a quantity that is out of tolerance."""

    name: str
    index: tuple[int, ...]
    got: float
    want: float
    error: float

    def __str__(self) -> str:
        text = f"{label(self.name, self.index)} is {self.got:.13g}; expected {self.want:.13g}"
        if self.error < math.inf:
            text += f" (relative error {self.error:.1e})"
        return text


def label(name: str, index: tuple[int, ...] = ()) -> str:
    """A quantity as the port's author would write it, with its place: grads["u2"][0, 1] (layer 2)."""
    group, _, key = name.rpartition("/")
    text = f'{group}["{key}"]' if group else name
    if index:
        text += str(list(index))
    layer = key[1:]
    if layer.isdigit():
        text += f" (layer {layer})"
    elif group:
        text += " (readout)"
    return text


def read_answer(answer: Any) -> Arrays | Broken | None:
    """Copies of the port's values under flat names, such as "grads/u1". A value of None is left out."""
    if answer is None:
        return None
    if not isinstance(answer, Mapping):
        return Broken(f"the port returned a {type(answer).__name__}; expected a dict or None")

    flat: dict[str, Any] = {}
    for name, value in answer.items():
        if name in GROUPS and value is not None:
            if not isinstance(value, Mapping) or all(array is None for array in value.values()):
                return Broken(f"{name} holds no arrays; expected a dict with the keys of case.arrays")
            flat |= {f"{name}/{key}": array for key, array in value.items()}
        else:
            flat[str(name)] = value
    try:
        return {name: check.as_array(name, value).copy() for name, value in flat.items() if value is not None}
    except ValueError as error:
        return Broken(str(error))


def precision(answers: Iterable[Arrays]) -> str:
    """The precision in which the port seems to compute.

    It is float32 if any array has that type. Python's floats and JSON lose the type, so it is also
    float32 if most of the numbers have no more digits than that holds.
    """
    sample = []
    for answer in answers:
        for array in answer.values():
            if array.dtype.kind != "f":
                continue
            if array.itemsize < 8:
                return "float32"
            sample += [float(value) for value in array.flat[:8] if 1e-30 < abs(value) < 1e30]
    short = sum(map(could_be_float32, sample))
    return "float32" if short > len(sample) / 2 else "float64"


def could_be_float32(value: float) -> bool:
    """Whether it is a float32 number exactly, or has at most the nine digits that one needs."""
    return float(np.float32(value)) == value or float(f"{value:.9g}") == value


@np.errstate(all="ignore")
def relative_error(name: str, got: np.ndarray, want: Arrays) -> float:
    """The largest difference, relative to the array's largest entry. Infinite for a NaN or a wrong shape."""
    if got.shape != want[name].shape:
        return math.inf
    largest = float(np.abs(want[name]).max())
    if name.startswith("grads/r"):
        # A port that computes σ(s g)/s gets the gradient of r as a difference of terms the size of u's.
        largest = max(largest, float(np.abs(want[name.replace("/r", "/u")]).max()))
    error = float(np.abs(got - want[name]).max()) / (largest or 1e-30)
    return math.inf if math.isnan(error) else error


def first_wrong(answer: Arrays, want: Arrays, tolerance: float) -> str | None:
    """The name of the answer's first quantity that is out of tolerance, or None if they all agree."""
    for name, got in answer.items():
        if relative_error(name, got, want) > tolerance:
            return name
    return None


@np.errstate(all="ignore")
def divergence(answer: Arrays, want: Arrays, tolerance: float) -> Divergence | Broken | None:
    """The worst entry of the first quantity that is out of tolerance, or None if they all agree."""
    name = first_wrong(answer, want, tolerance)
    if name is None:
        return None
    got = answer[name]
    if got.shape != want[name].shape:
        return Broken(f"{label(name)} has shape {got.shape}; expected {want[name].shape}")
    worst = np.abs(got - want[name]).argmax()  # argmax takes a NaN for the largest
    index = tuple(int(i) for i in np.unravel_index(worst, got.shape))
    return Divergence(
        name, index, float(got[index]), float(want[name][index]), relative_error(name, got, want)
    )

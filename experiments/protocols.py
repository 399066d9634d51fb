"""The base classes of a protocol, which says what an experiment does. Each has its own in its protocol.py.

A protocol is a frozen dataclass. A field made by `flag` can be set on the command line.
"""

import argparse
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import MISSING, asdict, dataclass, field, fields
from typing import Any, Self

from refvarnorm.network import MAX_DEPTH, MAX_UNITS
from refvarnorm.reference import ACTIVATIONS

from .arms import ARMS
from .studies import Json


def number(kind: type, accepts: Callable[[Any], bool], expected: str) -> Callable[[str], Any]:
    """A flag's type, for an int or a float that `accepts` allows. `expected` says which those are."""

    def convert(text: str) -> Any:
        with suppress(ValueError):
            if accepts(kind(text)):
                return kind(text)
        raise argparse.ArgumentTypeError(f"got {text!r}; expected {expected}")

    return convert


def whole(low: int, high: int = 10**9) -> Callable[[str], int]:
    """A flag's type, for a whole number from `low` to `high`."""
    return number(int, lambda n: low <= n <= high, f"a whole number from {low} to {high:,}")


positive = number(float, lambda x: 0 < x < math.inf, "a number above 0")


def flag(type: Any, metavar: str | None, help: str | None = None, default: Any = MISSING, **more: Any) -> Any:
    """Make a field of a protocol that is also a command-line flag.

    Parameters
    ----------
    type : callable
        Converts one word of the command line. A field that is a tuple takes one word or more.
    metavar, help : str or None
        What --help shows.
    default : object, optional
        The field's default.
    **more
        Further arguments of `ArgumentParser.add_argument`, such as `choices`.

    Returns
    -------
    dataclasses.Field
    """
    return field(default=default, metadata={"type": type, "metavar": metavar, "help": help} | more)


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """What every experiment's protocol has.

    A field that is added later needs a default, which is what stored studies are taken to have.

    Parameters
    ----------
    preset : str
        The name by which --preset chooses it.
    arms : tuple of str
        The regularisers to compare, by their names in `arms.ARMS`.
    grids : mapping
        Strengths to try in place of the arms' own, under the name of each arm's grid.
    """

    preset: str
    arms: tuple[str, ...] = flag(str, None, default=("none", "additive", "adamw", "l2"), choices=ARMS)
    grids: Mapping[str, tuple[float, ...]] = field(default_factory=dict)

    def strengths(self, arm: str) -> tuple[float, ...]:
        """The strengths at which this arm is run."""
        return self.grids.get(ARMS[arm].grid, ARMS[arm].strengths)

    def stored(self) -> Json:
        """The protocol as a study stores it: its fields, and the grid of each arm that it runs."""
        stored = asdict(self)
        del stored["grids"]
        for arm in self.arms:
            if ARMS[arm].grid:
                stored[ARMS[arm].grid] = self.strengths(arm)
        return stored

    @classmethod
    def load(cls, stored: Json) -> Self:
        """The inverse of `stored`. It raises a ValueError if the study has an unknown arm."""
        given: Json = {name: tuple(one) if isinstance(one, list) else one for name, one in stored.items()}
        unknown = sorted(set(given.get("arms", ())) - ARMS.keys())
        if unknown:
            raise ValueError(f"the study has the arm {unknown[0]!r}, which this release of refvarnorm lacks")
        given["grids"] = {arm.grid: given[arm.grid] for arm in ARMS.values() if arm.grid in given}
        return cls(**{one.name: given[one.name] for one in fields(cls) if one.name in given})


@dataclass(frozen=True, kw_only=True)
class DepthProtocol(Protocol):
    """A protocol that trains a network for each activation, depth and seed."""

    activations: tuple[str, ...] = flag(str, None, choices=ACTIVATIONS)
    depths: tuple[int, ...] = flag(whole(1, MAX_DEPTH), "L", "numbers of hidden layers")
    width: int = flag(whole(1, MAX_UNITS), "N")
    seeds: tuple[int, ...] = flag(whole(0, 2**32), "SEED", "the seeds themselves, not a count")
    steps: int = flag(whole(1), "N", "optimiser steps in each run")
    batch_size: int | None = flag(whole(1), "N")
    lr: float = flag(positive, "X", "the peak learning rate")

"""What a user may say about how a CSV file is read, in Python or as flags."""

import argparse
from dataclasses import dataclass, field, fields
from typing import Any, Self

from .column import listed
from .numbers import MARKS


def flag(help: str, default: Any = "", **keywords: Any) -> Any:
    """A field whose metadata are the keywords of its flag, for argparse."""
    return field(default=default, metadata={"help": help, **keywords})


@dataclass(frozen=True)
class Options:
    """How to read a file. Each field is the flag of its name, and an empty one was not given."""

    target: str = flag("the column to predict", metavar="COLUMN")
    task: str = flag(
        "default: classification for text or two numbers, else regression",
        choices=("regression", "classification"),
    )
    ignore: tuple[str, ...] = flag("columns to leave out", (), metavar="COLUMN", action="extend")
    text: tuple[str, ...] = flag("columns to read as categories", (), metavar="COLUMN", action="extend")
    missing: str = flag("drop rows with missing cells, or fill them (default)", choices=("drop", "fill"))
    decimal: str = flag("the decimal mark, where it is in doubt", choices=tuple(MARKS))
    encoding: str = flag("such as cp1250 or shift_jis (default: UTF-8, UTF-16 or cp1252)", metavar="NAME")
    groups: str = flag("rows that share a value here are held out together", metavar="COLUMN")

    def __post_init__(self) -> None:
        for one in fields(Options):
            value = getattr(self, one.name)
            choices = one.metadata.get("choices")
            if value and choices and value not in choices:
                raise ValueError(f"{one.name} is {value!r}; expected one of {listed(choices)}")

    @classmethod
    def from_arguments(cls, arguments: object) -> Self:
        """The options among the attributes of `arguments`, such as the flags that argparse has parsed."""
        given: dict[str, Any] = {}
        for one in fields(Options):
            value = getattr(arguments, one.name, None)
            if value:
                given[one.name] = tuple(value) if isinstance(value, list) else value
        return cls(**given)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each field of `Options`. One that is not given is parsed as None."""
    group = parser.add_argument_group("how the file is read")
    for one in fields(Options):
        several: dict[str, Any] = {"nargs": "+"} if one.default == () else {}
        group.add_argument(f"--{one.name}", **one.metadata, **several)

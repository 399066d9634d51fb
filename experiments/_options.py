"""An experiment's command line: a preset, flags that override it, and where the runs go."""

import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import Field, dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar, get_origin

from refvarnorm.commands import Parser

from .arms import ARMS
from .protocols import Protocol, positive, whole

P = TypeVar("P", bound=Protocol)


@dataclass(frozen=True)
class Command:
    """What the command line says besides the protocol."""

    text: str
    given: frozenset[str]  # the protocol's fields that a flag set
    out: Path | None
    jobs: int | None
    scheduler: str | None
    save_networks: bool
    reads: tuple[str, ...] = ()  # the files that its flags name


def parse(name: str, about: str | None, presets: Sequence[P], argv: list[str] | None) -> tuple[P, Command]:
    """The chosen preset with the flags' changes, and the rest. The first preset is the default."""
    if argv is None:
        argv = sys.argv[1:]
    parser = make_parser(name, about, presets)
    args = parser.parse_args(argv)
    given = {key: tidied(value) for key, value in vars(args).items() if value is not None}

    preset = next(one for one in presets if one.preset == args.preset)
    changes = {one.name: given[one.name] for one in flag_fields(preset) if one.name in given}
    grids = {grid: given[grid] for grid in grid_labels() if grid in given}
    protocol = replace(preset, grids={**preset.grids, **grids}, **changes)

    text = f"{parser.prog} {shlex.join(argv)}".strip()
    paths = [os.path.expanduser(value) for value in changes.values() if isinstance(value, str)]
    reads = tuple(filter(os.path.isfile, paths))
    return protocol, Command(
        text, frozenset(changes), args.out, args.jobs, args.scheduler, args.save_networks, reads
    )


def make_parser(name: str, about: str | None, presets: Sequence[Protocol]) -> Parser:
    parser = Parser(f"python -m experiments.{name}", description=about)
    add = parser.add_argument
    names = [one.preset for one in presets]
    add("--preset", choices=names, default=names[0], help="the grid that other flags override")
    add("--out", type=Path, metavar="DIR", help="where results go (default: a folder under results/)")
    add("--jobs", type=whole(1, 1024), metavar="N", help="worker processes (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers instead")
    add("--save-networks", action="store_true", help="save the chosen settings' networks in DIR/networks")
    for one in flag_fields(presets[0]):
        takes_several = get_origin(one.type) is tuple
        add(flag_name(one.name), nargs="+" if takes_several else None, **one.metadata)
    for grid, label in grid_labels().items():
        add(flag_name(grid), nargs="+", type=positive, metavar="X", help=f"strengths of {label}")
    return parser


def flag_fields(protocol: Protocol) -> list[Field]:
    """The fields that `protocols.flag` made."""
    return [one for one in fields(protocol) if one.metadata]


def flag_name(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")


def grid_labels() -> dict[str, str]:
    """Each grid of strengths, with the label of the first arm that uses it."""
    labels: dict[str, str] = {}
    for arm in ARMS.values():
        if arm.grid:
            labels.setdefault(arm.grid, arm.label)
    return labels


def tidied(value: Any) -> Any:
    """In a list, repeats count once. Names keep their order, and numbers are sorted."""
    if not isinstance(value, list):
        return value
    if isinstance(value[0], str):
        return tuple(dict.fromkeys(value))
    return tuple(sorted(set(value)))

"""An experiment's command line: a preset, flags that override it, and where the runs go."""

import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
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
    given: set[str]  # the protocol's fields that a flag set
    reads: list[str]  # the files that its flags name
    out: Path | None
    jobs: int | None
    scheduler: str | None
    save_networks: bool


def parse(name: str, about: str | None, presets: Sequence[P], argv: list[str] | None) -> tuple[P, Command]:
    """The chosen preset with the flags' changes, and the rest. The first preset is the default."""
    by_name = {one.preset: one for one in presets}
    flags = [one for one in fields(presets[0]) if one.metadata]  # the fields that `protocols.flag` made
    labels = {arm.grid: arm.label for arm in reversed(ARMS.values()) if arm.grid}  # of each grid's first arm

    parser = Parser(f"python -m experiments.{name}", description=about)
    add = parser.add_argument
    add("--preset", choices=by_name, default=presets[0].preset, help="the grid that other flags override")
    add("--out", type=Path, metavar="DIR", help="where results go (default: a folder under results/)")
    add("--jobs", type=whole(1, 1024), metavar="N", help="worker processes (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers instead")
    add("--save-networks", action="store_true", help="save the chosen settings' networks in DIR/networks")
    for one in flags:
        add(flag_name(one.name), nargs="+" if get_origin(one.type) is tuple else None, **one.metadata)
    for grid in sorted(labels):
        add(flag_name(grid), nargs="+", type=positive, metavar="X", help=f"strengths of {labels[grid]}")

    if argv is None:
        argv = sys.argv[1:]
    args = parser.parse_args(argv)
    given = {key: tidied(value) for key, value in vars(args).items() if value is not None}
    changes = {one.name: given[one.name] for one in flags if one.name in given}
    grids = {grid: given[grid] for grid in labels if grid in given}
    preset = by_name[args.preset]
    protocol = replace(preset, grids={**preset.grids, **grids}, **changes)

    text = f"{parser.prog} {shlex.join(argv)}".strip()
    paths = [os.path.expanduser(value) for value in changes.values() if isinstance(value, str)]
    reads = list(filter(os.path.isfile, paths))
    return protocol, Command(
        text, set(changes), reads, args.out, args.jobs, args.scheduler, args.save_networks
    )


def flag_name(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")


def tidied(value: Any) -> Any:
    """In a list, repeats count once. Names keep their order, and numbers are sorted."""
    if not isinstance(value, list):
        return value
    if isinstance(value[0], str):
        return tuple(dict.fromkeys(value))
    return tuple(sorted(set(value)))

"""The refvarnorm command."""

import argparse
import importlib
import math
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from .. import __version__
from ..bounds import slope_bound
from ..commands import Parser, guarded
from ..conformance import _vectors
from ..diagnostics import costs, layer_summary
from ..network import Network
from ..pruning import path_parts
from ..storage import load

CARRIED = 0.99  # inspect counts the units that carry this share of V
SHOWN = 10  # the most inputs that it lists

# These only dispatch, and their modules parse their own flags.
ELSEWHERE = {
    "fit": ("refvarnorm._cli.fit", "fit a model to a CSV file"),
    "predict": ("refvarnorm._cli.predict", "predict the rows of a CSV file with a saved model"),
    "sine": ("experiments.sine.__main__", "run the sine experiment"),
    "mnist": ("experiments.mnist.__main__", "run the image experiment"),
    "tables": ("experiments.tables.__main__", "run the table experiment, on public tables or your own"),
    "figures": ("figures.__main__", "draw figures and tables from results"),
}


def vectors(args: argparse.Namespace) -> int:
    print(f"Wrote {_vectors.write(args.folder)} cases to {args.folder}.")
    print(f"Put the port's answers in {args.folder / 'answers'}, then run: refvarnorm check {args.folder}")
    return 0


def check(args: argparse.Namespace) -> int:
    report = _vectors.check(args.folder, args.answers or args.folder / "answers", args.dtype)
    print(report)
    return 0 if report.ok else 1


def inspect(args: argparse.Namespace) -> int:
    net = load(args.file)
    print_shape(net)
    net = net.astype("float64")
    print_costs(net)
    print_paths(net)
    print(f"Lipschitz bound in the maximum norm: {slope_bound(net).sum(axis=1).max():.6g}")
    return 0


def print_shape(net: Network) -> None:
    if len(set(net.widths)) == 1:
        widths = f"width {net.width}"
    else:
        widths = "widths " + ", ".join(map(str, net.widths))
    parameters = sum(array.size for array in net.arrays.values())
    print(f"{net.n_in} inputs, {net.depth} hidden layers of {widths}, {net.n_out} outputs")
    print(f"{net.activation}, {net.dtype}, {parameters:,} parameters")


def print_costs(net: Network) -> None:
    for name, V in costs(net).items():
        value = "needs one width" if math.isnan(V) else f"= {V:.6g}"
        print(f"{name.removeprefix('V_')} V {value}")
    print("\nlayer" + "".join(f"{name:>12}" for name in ("l1 norm", "l2 norm", "s min", "s median", "s max")))
    for layer, summary in layer_summary(net).items():
        print(f"{layer:<5}" + "".join(f"{value:>12.5g}" for value in summary.values()))


def print_paths(net: Network) -> None:
    """Which units and inputs the path V runs through."""
    first, *later = path_parts(net).values()
    print(f"\nUnits that carry {CARRIED:.0%} of the path V through each layer:")
    for l, outgoing in enumerate(later, 1):
        # Take the units from the largest down, until those before have carried enough.
        through = np.sort(outgoing.sum(axis=0))[::-1]
        carried_before = through.cumsum() - through
        carrying = np.sum(carried_before < CARRIED * through.sum())
        print(f"  layer {l}: {carrying} of {len(through)}")

    print("Inputs with the largest share of the path V that starts at an input:")
    inputs = first.sum(axis=0)
    largest_first = np.argsort(-inputs, kind="stable")
    for i in largest_first[: min(SHOWN, np.count_nonzero(inputs))]:
        name = net.columns[i] if net.columns else f"input {i}"
        print(f"  {name}: {inputs[i] / inputs.sum():.1%}")


def run(argv: list[str]) -> int | None:
    if argv and argv[0] in ("fit", "predict") and not (find_spec("sklearn") and find_spec("pandas")):
        raise ValueError(
            "this needs scikit-learn and pandas: in the refvarnorm folder, run pip install '.[tables]'"
        )
    if argv and argv[0] in ELSEWHERE:
        module, _ = ELSEWHERE[argv[0]]
        return importlib.import_module(module).main(argv[1:])
    parser = Parser("refvarnorm", description="Recursive variation-norm regularisation for MLPs.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module, summary) in ELSEWHERE.items():
        if not module.startswith("refvarnorm."):
            summary += f", as python -m {module.removesuffix('.__main__')}"
        commands.add_parser(name, help=summary)

    command = commands.add_parser("vectors", help="write the cross-check's cases as JSON and .npz")
    command.add_argument("folder", type=Path, metavar="DIR")
    command.set_defaults(function=vectors)

    command = commands.add_parser("check", help="judge a port's answers; exits 0 if they pass, 1 if not")
    command.add_argument("folder", type=Path, metavar="DIR", help="the folder that vectors wrote")
    command.add_argument("answers", type=Path, nargs="?", metavar="ANSWERS", help="default: DIR/answers")
    command.add_argument("--dtype", choices=["float32", "float64"], help="default: that of the answers")
    command.set_defaults(function=check)

    command = commands.add_parser(
        "inspect", help="print a saved network's shape, costs, units in use and bound"
    )
    command.add_argument("file", type=Path, metavar="FILE")
    command.set_defaults(function=inspect)

    args = parser.parse_args(argv)
    return args.function(args)


def main(argv: list[str] | None = None) -> int:
    return guarded(lambda: run(sys.argv[1:] if argv is None else argv))

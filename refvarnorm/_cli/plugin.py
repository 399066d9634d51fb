"""--plugin, for the commands that read a model whose activation is the user's own."""

import argparse
import runpy

from ..commands import users_code
from ..files import existing_file


def add_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin", metavar="FILE", help="a Python file that registers the model's activation"
    )


def run(args: argparse.Namespace) -> None:
    if args.plugin:
        path = existing_file(args.plugin)
        with users_code(f"--plugin: {path.name}", path.parent):
            runpy.run_path(str(path))

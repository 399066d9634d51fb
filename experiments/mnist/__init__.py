"""The image study: the V penalty against AdamW and L2, on MNIST, Fashion-MNIST or your own images.

docs/images.md describes the study. Its code is in these files:

- `_protocol.py` says what is run: the settings of one run, the flags and the presets.
- `_preparation.py` fits a protocol to the data.
- `_training.py` trains and scores one network.
- `_search.py` extends each grid of strengths until it brackets its optimum.
- `_study.py` runs a whole study and writes its results.
- `__main__.py` is the command, which also draws them.

An *arm* is one of the methods that are compared, such as L2 or the additive penalty.
A *cell* is one architecture: an activation at a depth.
"""

import refvarnorm  # noqa: F401  (it comes first, so that Ctrl-C during the imports prints one line)

# isort: split
import importlib
from pathlib import Path

from .._options import Command
from .._splits import stratified_order
from ._preparation import CLEAN, NOISY, fingerprint, fitted, with_search
from ._protocol import (
    CONTROLS,
    EVERY_ARM,
    PAPER,
    PAPER_NOISY,
    PROPOSED,
    QUICK,
    QUICK_NOISY,
    Cell,
    Protocol,
    Settings,
    share,
    unregularised,
)
from ._search import MATCHED, search
from ._study import history_rows
from ._training import LOSS, RECORDS, classes, diagnostics, fit, labels, network, run

__all__ = [
    "CLEAN",
    "CONTROLS",
    "EVERY_ARM",
    "LOSS",
    "MATCHED",
    "NOISY",
    "PAPER",
    "PAPER_NOISY",
    "PROPOSED",
    "QUICK",
    "QUICK_NOISY",
    "RECORDS",
    "Cell",
    "Protocol",
    "Settings",
    "classes",
    "conduct",
    "diagnostics",
    "fingerprint",
    "fit",
    "fitted",
    "history_rows",
    "labels",
    "main",
    "network",
    "run",
    "search",
    "share",
    "stratified_order",
    "unregularised",
    "with_search",
]


def conduct(protocol: Protocol, command: Command, out: Path | None) -> Path:
    """Run one study, draw its figures and print its tables.

    Parameters
    ----------
    protocol : Protocol
        What to run.
    command : Command
        The command line's other options, such as the number of workers.
    out : Path or None
        Where the results go. None stands for results/DATA-PRESET.

    Returns
    -------
    Path
        The folder that holds the results.
    """
    return importlib.import_module("experiments.mnist.__main__").conduct(protocol, command, out)


def main(argv: list[str] | None = None) -> None:
    """Run the command `python -m experiments.mnist`.

    Parameters
    ----------
    argv : list of str, optional
        The flags. By default they are those of the command line.
    """
    importlib.import_module("experiments.mnist.__main__").main(argv)

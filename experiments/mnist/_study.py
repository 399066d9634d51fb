"""A whole image study: search for the best strengths, score those on the test set, and write the results."""

from pathlib import Path

from refvarnorm import datasets

from .._options import Command
from .._sweep import save_networks, sweeping
from ..runner.folder import write_csv
from ..studies import Json, Run, Study, best_strength
from ._preparation import fitted
from ._protocol import Protocol, Settings
from ._search import search
from ._training import network, run
from .brackets import val_error


def run_study(protocol: Protocol, command: Command, out: Path | None) -> tuple[Study, Path]:
    """The finished study, and the folder to which it was written."""
    data = datasets.load(protocol.data)
    protocol = fitted(protocol, data, command.given)
    folder = out or Path("results", f"{protocol.data}-{protocol.preset}")

    with sweeping("images", protocol, command, folder, run, data) as sweep:
        chosen = []
        for (cell, arm), sweep_runs in search(protocol, sweep).items():
            chosen += protocol.runs("test", cell, arm, best_strength(sweep_runs, val_error))
        test_runs = sweep.run(chosen)

    write_csv(folder / "history.csv", history_rows(sweep.study))
    if command.save_networks:
        save_networks(network_names(test_runs), command, folder, network, data)
    return sweep.study, folder


def network_names(runs: list[Run[Settings]]) -> dict[Settings, str]:
    """A file name for the network of each run that did not diverge."""
    names = {}
    for settings, result in runs:
        if result["status"] != "diverged":
            architecture = f"{settings.activation}-depth{settings.depth}"
            names[settings] = f"{architecture}-{settings.arm}-{settings.strength:g}-seed{settings.seed}"
    return names


def history_rows(study: Study) -> list[Json]:
    """The rows of history.csv: one for each time that a test run was measured."""
    rows = []
    for record in study.rows():
        which_run = {name: record[name] for name in ("arm", "strength", "activation", "depth", "seed")}
        history = record.get("history", {})
        for values in zip(*history.values(), strict=True):
            rows.append(which_run | dict(zip(history, values, strict=True)))
    return rows

"""The V penalty against AdamW and L2, on MNIST, Fashion-MNIST or your own images."""

import sys
from pathlib import Path

from ..runner import starting

if __name__ == "__main__":
    starting.end_at_once_on_ctrl_c()

from figures import output
from refvarnorm import datasets
from refvarnorm.commands import guarded

from .. import _options
from .._sweep import save_networks, sweeping
from ..runner.folder import write_csv
from ..studies import Json, Run, Study, best_strength
from ._preparation import fitted
from ._search import search
from ._training import network, run
from .brackets import val_error
from .protocol import PAPER, PAPER_NOISY, QUICK, QUICK_NOISY, ImageProtocol, ImageSettings


def run_study(protocol: ImageProtocol, command: _options.Command, out: Path | None) -> Path:
    """Search for the best strengths, score those on the test set, and draw the study. Return its folder."""
    data = datasets.load(protocol.data)
    protocol = fitted(protocol, data, command.given)
    folder = out or Path("results", f"{protocol.data}-{protocol.preset}")

    with sweeping("images", protocol, command, folder, run, data, writes=["history.csv"]) as sweep:
        chosen = []
        for (cell, arm), sweep_runs in search(protocol, sweep).items():
            chosen += protocol.runs("test", cell, arm, best_strength(sweep_runs, val_error))
        test_runs = sweep.run(chosen)

    write_csv(folder / "history.csv", history_rows(sweep.study))
    if command.save_networks:
        save_networks(network_names(test_runs), command, folder, network, data)
    output.publish(sweep.study, folder)
    return folder


def network_names(runs: list[Run[ImageSettings]]) -> dict[ImageSettings, str]:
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


def main(argv: list[str] | None = None) -> None:
    presets = [QUICK, QUICK_NOISY, PAPER, PAPER_NOISY]
    protocol, command = _options.parse("mnist", __doc__, presets, argv)
    folder = run_study(protocol, command, command.out)
    # Short runs on clean labels leave little to regularise, so the default command shows noisy ones too.
    if protocol == QUICK:
        print(f"\nNext, a setting that overfits: {QUICK_NOISY.label_noise:.0%} of the labels are redrawn.\n")
        run_study(QUICK_NOISY, command, folder / "noisy")


if __name__ == "__main__":
    sys.exit(guarded(main))

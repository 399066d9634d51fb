"""The command `python -m experiments.sine`: run the study, and draw it."""

import sys
from dataclasses import replace
from pathlib import Path

from ..runner import starting

if __name__ == "__main__":
    starting.end_at_once_on_ctrl_c()

from figures import output
from refvarnorm.commands import guarded
from refvarnorm.network import shapes

from .. import _options
from .._sweep import save_networks, sweeping
from . import _runs, search
from .protocol import PAPER, QUICK
from .targets import hashed, load, sample, wave

ABOUT = (
    "The largest frequency that a network learns at a fixed V, by depth and activation. "
    "Each network's learning rate is --lr divided by its depth."
)


def main(argv: list[str] | None = None) -> None:
    protocol, command = _options.parse("sine", ABOUT, [QUICK, PAPER], argv)
    shapes(1, 1, protocol.width, protocol.depths[-1])  # This refuses a network that is too large.

    frequencies = search.reachable(protocol)
    if "target" in command.given:
        target = load(protocol.target)
        targets = {k: sample(target, k) for k in frequencies}
        hashes = {k: hashed(values) for k, values in targets.items()}
        function_name = protocol.target.rpartition(":")[2]
        name = f"sine-{function_name}"
        # The study records the file's name, and not where it was on this machine.
        protocol = replace(protocol, target=Path(protocol.target).name)
    else:
        targets = {k: sample(wave, k) for k in frequencies}
        hashes = {}
        name = "sine"

    folder = command.out or Path("results", f"{name}-{protocol.preset}")
    with sweeping("sine", protocol, command, folder, _runs.run, targets) as sweep:
        found = search.run_searches(sweep, protocol, hashes)
    if command.save_networks:
        save_networks(search.networks_to_save(found), command, folder, _runs.network, targets)
    output.publish(sweep.study, folder)


if __name__ == "__main__":
    sys.exit(guarded(main))

"""The V penalty against AdamW and L2, on MNIST, Fashion-MNIST or your own images."""

import sys
from pathlib import Path

from figures import output
from refvarnorm.commands import guarded

from .. import _options
from ._protocol import PAPER, PAPER_NOISY, QUICK, QUICK_NOISY, Protocol
from ._study import run_study


def conduct(protocol: Protocol, command: _options.Command, out: Path | None) -> Path:
    """Run and publish one study, and return its folder."""
    study, folder = run_study(protocol, command, out)
    output.publish(study, folder)
    return folder


def main(argv: list[str] | None = None) -> None:
    presets = [QUICK, QUICK_NOISY, PAPER, PAPER_NOISY]
    protocol, command = _options.parse("mnist", __doc__, presets, argv)
    folder = conduct(protocol, command, command.out)
    # Short runs on clean labels leave little to regularise, so the default command shows noisy ones too.
    if protocol == QUICK:
        print(f"\nNext, a setting that overfits: {QUICK_NOISY.label_noise:.0%} of the labels are redrawn.\n")
        conduct(QUICK_NOISY, command, folder / "noisy")


if __name__ == "__main__":
    sys.exit(guarded(main))

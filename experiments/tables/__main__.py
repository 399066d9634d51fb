"""Does a variation penalty help on a table? On five public ones, or on yours with --data and --target."""

import sys
from pathlib import Path

from figures.output import publish
from refvarnorm.commands import guarded

from .. import _options
from .._folder import write_csv
from .._sweep import save_networks, sweeping
from ._preparation import prepared
from ._protocol import PAPER, QUICK, Protocol
from ._runs import compare, network, run


def default_folder(protocol: Protocol) -> Path:
    subject = f"{Path(protocol.data).stem}-table" if protocol.data else "tables"
    return Path("results", f"{subject}-{protocol.preset}")


def main(argv: list[str] | None = None) -> None:
    asked, command = _options.parse("tables", __doc__, [QUICK, PAPER], argv)
    p, tables = prepared(asked, command.given)
    folder = command.out or default_folder(p)
    with sweeping("tables", p, command, folder, run, tables) as sweep:
        compare(sweep, p, p.cases)
        compare(sweep, p, p.side_cases)
        kept = sweep.run([p.kept(p.data)] if p.data else [])
    (folder / "columns.csv").unlink(missing_ok=True)
    for _, result in kept:
        shares = zip(tables[p.data].columns, result["importances"], strict=True)
        write_csv(folder / "columns.csv", [{"column": name, "importance": share} for name, share in shares])
    if p.data or command.save_networks:
        names = {p.kept(name): f"{'estimator' if p.data else name}-seed0" for name in p.tables}
        save_networks(names, command, folder, network, tables)
    publish(sweep.study, folder)


if __name__ == "__main__":
    sys.exit(guarded(main))

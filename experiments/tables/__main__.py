"""Does a variation penalty help on a table? On public ones, or on yours with --data and --target."""

import shlex
import sys
from pathlib import Path

from ..runner import starting

if __name__ == "__main__":
    starting.end_at_once_on_ctrl_c()

from figures.output import publish
from refvarnorm.commands import guarded

from .. import _options
from .._sweep import save_networks, sweeping
from ..runner import ledger
from .preparation import prepared
from .protocol import PAPER, QUICK, UNSEEN
from .runs import compare, run


def main(argv: list[str] | None = None) -> None:
    asked, command = _options.parse("tables", __doc__, [QUICK, PAPER, UNSEEN], argv)
    p, tables = prepared(asked, command.given)
    from . import _final_fit  # it needs scikit-learn, which `prepared` has found by now

    name = f"{Path(p.data).stem}-table" if p.data else "tables"
    folder = command.out or Path("results", f"{name}-{p.preset}")
    writes = _final_fit.WRITES if p.data else ()
    with sweeping("tables", p, command, folder, run, tables, writes) as sweep:
        if p.data:
            fitted_file = _final_fit.run_here(sweep, p.kept(p.data), tables[p.data], command.jobs or -1)
            p = _final_fit.for_forecasts(p, tables[p.data], fitted_file)
            sweep.study.config = p.stored()
        compare(sweep, p, p.cases)
        compare(sweep, p, p.side_cases)
    if p.data:
        _final_fit.write_files(fitted_file, folder)
    else:
        ledger.write(folder, {}, stale=r"columns\.csv")  # of a user's table, whose study this one replaced
        if command.save_networks:
            names = {p.kept(table): f"{table}-seed0" for table in p.tables}
            save_networks(names, command, folder, _final_fit.network, tables)
    publish(sweep.study, folder)
    if p.data:
        model_file = shlex.quote(str(folder / _final_fit.MODEL_FILE))
        print(f"To predict with the saved model, run: refvarnorm predict {model_file} NEW.csv")


if __name__ == "__main__":
    sys.exit(guarded(main))

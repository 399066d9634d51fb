"""One run of the table study, and the order in which the runs are made.

What needs scikit-learn is imported where it is used, because a stored study is drawn without it.
"""

import time
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from importlib.metadata import version
from typing import Any

from .._sweep import Sweep
from ..arms import ARMS
from ..studies import Json
from ._networks import Trainer
from .protocol import PACKAGES, Case, TableProtocol, TableSettings


def run(s: TableSettings, tables: Mapping[str, Any]) -> Json:
    """Tune, fit and test one method on one split.

    Parameters
    ----------
    s : TableSettings
        As `TableProtocol.run` gives them.
    tables : dict
        As `prepared` gives them.

    Returns
    -------
    dict
        The run's result, whose entries docs/tables.md lists.
    """
    from . import _peers

    split = tables[s.table].split(s)
    if s.arm in PACKAGES:
        import_module(PACKAGES[s.arm])  # which takes seconds, and is no part of a fit
    start = time.process_time()
    if s.arm in ARMS:
        trainer = Trainer(split, ARMS[s.arm], s.width, s.steps, s.batch_size, s.lr)
        grid = [float(strength) for strength in s.grid.split()]
        result = trainer.run(grid, s.rounds, s.strength)
    else:
        result = _peers.run(s.arm, split, s.width, s.steps, s.batch_size)
    result["seconds"] = round(time.process_time() - start, 3)
    if s.arm not in ARMS:
        result["scikit-learn"] = version("scikit-learn")
    if s.arm in PACKAGES:
        result[PACKAGES[s.arm]] = version(PACKAGES[s.arm])
    return result


def compare(sweep: Sweep, p: TableProtocol, cases: list[Case]) -> None:
    """Run every method on these cases. A reweighted run comes later, as it starts from the plain one."""
    plain = []
    for case in cases:
        for method in p.methods:
            if not method.reweighted:
                plain += [p.run(case, method.name, split) for split in range(p.split_count(case, method))]
    later_work = sum(replace(one, rounds=p.rounds).work for one in plain if one.arm in p.reweighted)
    reweighted = []
    for settings, result in sweep.run(plain, later_work):
        if settings.arm in p.reweighted:
            reweighted.append(replace(settings, rounds=p.rounds, strength=result["chosen"]))
    sweep.run(reweighted)

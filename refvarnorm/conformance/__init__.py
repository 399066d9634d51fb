"""Cross-check a port of the method against the ground truth. docs/cross-check.md walks through it."""

import copy
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..network import Network
from ._cases import Case, cases
from ._compare import Broken, Declined
from ._report import Report, judge

__all__ = ["Case", "Report", "check"]


def check(port: Callable[[Case], Mapping[str, Any] | None], dtype: str | None = None) -> Report:
    """Call a port on every case, and judge what it returns.

    Parameters
    ----------
    port : callable
        Takes a `Case`, and returns None if it does not support that case. Otherwise it returns a dict
        with any of "output", "loss", "V", "objective", "grads", "trained" and, for each layer, "s1",
        "g1", "h1", "q1", and so on. If it raises an exception, the case fails. But a port may assume
        one width, so a case whose hidden layers have unequal widths is then listed as unchecked.
    dtype : {"float32", "float64"}, optional
        The precision to judge at. By default it is that of the answers.

    Returns
    -------
    Report
        True if the port passed. Printed, it gives the first divergence and any known mistake behind it.

    Raises
    ------
    ValueError
        If `port` is not callable, or `dtype` is neither precision.

    Examples
    --------
    >>> import refvarnorm as rv
    >>> def port(case):
    ...     net = rv.Network(case.arrays, case.activation)
    ...     return {"output": rv.forward(net, case.x)}
    >>> check(port).ok
    True
    """
    if not callable(port):
        raise ValueError(f"port is of type {type(port).__name__}; expected a function of one case")

    def ask(case: Case) -> object:
        try:
            # The port gets a copy, so that it cannot change the case by which it is judged.
            return port(copy.deepcopy(case))
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            reason = f"the port raised {error!r} at {Path(frame.filename).name}, line {frame.lineno}"
            has_one_width = len(set(Network(case.arrays).widths)) == 1
            raise (Broken(reason) if has_one_width else Declined(reason)) from error

    return judge(cases(), ask, dtype)

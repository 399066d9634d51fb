"""The table study's report and figures."""

from experiments.studies import Study

from .._report import Report
from . import _own, _public
from ._plots import draw
from ._results import Results

__all__ = ["analyse", "draw"]


def analyse(study: Study) -> Report:
    """The printed tables, and the numbers that a text may quote."""
    results = Results(study)
    if results.protocol.data:
        return _own.analyse(results)
    return _public.analyse(results, study)

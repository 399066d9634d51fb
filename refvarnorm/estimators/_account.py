"""Words for what a column holds, in the account of a file that was read."""

from collections import Counter

import numpy as np
import pandas as pd

from ._cells import BLANKS, listed
from ._sheet import folded


def span(values: np.ndarray) -> str:
    return f"from {values.min():.10g} to {values.max():.10g}"


def category_remarks(levels: list[str]) -> str:
    """Warnings about categories that may not be what the user meant."""
    spellings = Counter(map(folded, levels))
    alike = [level for level in levels if spellings[folded(level)] > 1]
    blank = [level for level in levels if level.lower() in BLANKS]
    remarks = ""
    if alike:
        remarks += f"; {listed(alike, 4)} are kept apart"
    if blank:
        remarks += f"; {listed(blank)} is not taken as missing"
    return remarks


def describe(values: np.ndarray) -> str:
    missing = pd.isna(values)
    if missing.all():
        return "missing in every row that is used"
    if values.dtype == float:
        line = f"numbers {span(values[~missing])}"
        if (np.diff(values) == 1).all():
            line += "; it counts the rows, so consider --ignore"
    elif values.dtype.kind == "M":
        days = values[~missing].astype("datetime64[D]")
        line = f"dates from {days.min()} to {days.max()}"
    else:
        levels = sorted(set(values[~missing]))
        line = f"text: {listed(levels, 8)}{category_remarks(levels)}"
    if missing.any():
        line += f"; {missing.sum():,} missing"
    return line

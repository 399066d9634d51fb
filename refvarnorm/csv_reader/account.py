"""Words for what a column holds, in the account of a file that was read."""

from collections import Counter

import numpy as np
import pandas as pd

from .column import BLANKS, listed
from .sheet import folded


def span(values: np.ndarray | pd.Series) -> str:
    return f"from {values.min():.10g} to {values.max():.10g}"


def category_remarks(levels: list[str]) -> str:
    """Warnings about categories that may not be what the user meant."""
    spellings = Counter(map(folded, levels))
    alike = [level for level in levels if spellings[folded(level)] > 1]
    blank = [level for level in levels if level in BLANKS]
    remarks = ""
    if alike:
        remarks += f"; {listed(alike, 4)} are kept apart"
    if blank:
        remarks += f"; {listed(blank)} is not taken as missing"
    return remarks


def describe(values: pd.Series) -> str:
    if values.dtype == "category":
        levels = sorted(values.dropna().unique())
        line = f"text: {listed(levels, 8)}{category_remarks(levels)}"
    elif values.dtype == float:
        line = f"numbers {span(values)}"
        if (np.diff(values) == 1).all():
            line += "; it counts the rows, so consider --ignore"
    else:
        line = f"dates from {values.min().date()} to {values.max().date()}"
    if values.hasnans:
        line += f"; {values.isna().sum():,} missing"
    return line

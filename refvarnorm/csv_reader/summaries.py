"""Rows of totals, subtotals and averages, which must not be trained on.

A word alone is no proof, since "Average" or "Total" may be a category. The row's numbers must show it too.
"""

import math
import re
from collections.abc import Callable, Collection

import numpy as np

from .column import Column

TOTAL = re.compile(r"\b((sub)?totaa?l[esi]?|sum|suma|\w*summe|gesamt\w*|ergebnis)\b", re.IGNORECASE)
LABEL = re.compile(TOTAL.pattern + r"|\b(average|avg|mean|median|mittelwert|moyenne)\b", re.IGNORECASE)
AT_AN_END = 3  # the most rows of totals and averages that may open or close a table
ROUNDING = 1e-3  # how far a sum that has no label may be from the exact one, as a share of it


def summary_rows(
    columns: dict[str, Column], target: str, numeric: Collection[str], numbers: Callable[[str], np.ndarray]
) -> np.ndarray:
    """Which rows sum up others. `numbers` gives the values of any of the `numeric` columns."""
    n_rows = len(columns[target].rows)
    y = numbers(target) if target in numeric else np.zeros(n_rows)
    found, labelled, says_total, has_lone_gap = np.zeros((4, n_rows), bool)
    n_filled = np.zeros(n_rows, int)
    for name, column in columns.items():
        filled = column.where(bool)
        n_filled += filled
        if np.sum(~filled) <= AT_AN_END:
            has_lone_gap |= ~filled
        # Searching only the distinct words is many times faster, above all in a column of numbers.
        if any(LABEL.search(" ".join(set(re.findall("[A-Za-z][A-Za-z]+", text)))) for text in column.packed):
            labels = column.where(LABEL.search)
            labelled |= labels
            says_total |= column.where(TOTAL.fullmatch)
            if name in numeric:  # among numbers, the word is no category
                found |= labels

    opening = [np.arange(n_rows) < count for count in range(1, AT_AN_END + 1)]
    closing = [rows[::-1] for rows in opening]
    for chosen in [labelled, *opening, *closing]:
        is_sum, is_mean = compare(y, chosen, found)
        suspect = labelled[chosen] | is_sum | is_mean
        if suspect.any():
            n_agreeing = sum(np.logical_or(*compare(numbers(name), chosen, found)) for name in numeric)
            mostly_agrees = n_agreeing + labelled[chosen] > n_filled[chosen] / 2
            proven = (suspect & mostly_agrees) | (labelled[chosen] & is_sum)
            if proven.mean() > 0.5:  # or else they are real rows, of which some agree by chance
                found[chosen] |= proven

    # A total that is out of date still stands at an end, and is unlike the rows of data.
    y = np.nan_to_num(y)
    is_huge = y > 2 * np.abs(y[~labelled]).max(initial=0)
    found |= says_total & (opening[-1] | closing[-1]) & (has_lone_gap | is_huge)

    # Where no target is negative, a sum hardly comes about by chance, so it needs no label.
    if y.min() >= 0:
        y[found] = 0
        largest = y.argmax()
        # The grand total is half of the whole column, or a third if there are subtotals too.
        if np.count_nonzero(y) > 10 and np.isclose(y.sum() / y[largest], [2, 3], rtol=ROUNDING).any():
            found[largest] = True
            y[largest] = 0
        found |= subtotals(y) | subtotals(y[::-1])[::-1]
    return found


def compare(values: np.ndarray, chosen: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each chosen row, whether its value is within 1% of the sum of others, and whether of their mean.

    The others are the rows since the chosen one above, those up to the next, or all that are not chosen.
    Rows that were already `found` to be summaries are never among them.
    """
    own = values[chosen]
    is_other = ~chosen & ~found & ~np.isnan(values)
    others = values[is_other]
    stretches = np.cumsum(chosen)[is_other]

    def three_sums(terms: np.ndarray) -> np.ndarray:
        sums = np.bincount(stretches, terms, len(own) + 1)
        return np.array([sums[:-1], sums[1:], np.full(len(own), sums.sum())])

    sums = three_sums(others)
    is_sum = (np.abs(own - sums) < np.abs(sums) / 100) & (three_sums(others != 0) > 1)
    counts = three_sums(np.ones_like(others))
    spread = np.abs(others - others.mean()).mean() if others.size else 0
    is_mean = (np.abs(own * counts - sums) < spread * counts / 100) & (counts > 1)
    is_mean &= ~np.isin(own, others)  # a value that other rows have too is merely typical
    return is_sum.any(axis=0), is_mean.any(axis=0)


def subtotals(y: np.ndarray) -> np.ndarray:
    """The rows that hold the sum since the last such row, if they divide up the whole table."""
    found = np.zeros(len(y), bool)
    total = 0.0
    n_terms = 0
    for i, value in enumerate(y):
        if n_terms > 1 and math.isclose(value, total, rel_tol=ROUNDING):
            found[i] = True
            total = n_terms = 0
        elif value:
            total += value
            n_terms += 1
    return found & (found.sum() > 1 and found[-AT_AN_END - 1 :].any())

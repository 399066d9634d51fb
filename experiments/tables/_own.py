"""A user's own table: its raw columns, and its splits for cross-validation."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from refvarnorm.estimators import reading
from refvarnorm.estimators.encoding import Encoding

from ._data import irrelevant_columns, standardised
from ._splitting import Rows, Split, in_fold
from .protocol import FOLDS, Described, TableSettings


@dataclass(frozen=True, eq=False)
class OwnTable:
    """A file as the reader gave it, with text and gaps."""

    read: reading.Table
    y: np.ndarray  # numbers, or indices into the classes
    blocks: np.ndarray  # a number for each row. The rows of one block are on one side of every split.
    account: str  # what was read, for the user

    @classmethod
    def of(cls, read: reading.Table) -> "OwnTable":
        y = np.unique(read.y, return_inverse=True)[1] if read.classes else read.y
        groups = np.arange(len(y)) if read.groups is None else read.groups
        count = len(np.unique(groups))
        if count < FOLDS:
            raise ValueError(f"--groups makes {count} groups; expected at least {FOLDS}, one for each fold")

        account = read.account
        originals = first_copies(read.frame, y)
        copies = np.count_nonzero(originals != np.arange(len(y)))
        blocks = joined(groups, originals)
        sizes = np.bincount(blocks)
        if copies and (len(sizes) < 2 * FOLDS or sizes.max() > len(y) / 2):
            blocks = groups
            account += f"\n{copies:,} rows repeat another. They are split freely, as too few rows differ."
        elif copies:
            account += f"\n{copies:,} rows repeat another, and stay on its side of every split."
        return cls(read, y, blocks, account)

    @property
    def described(self) -> Described:
        """The digest covers all that a run, or the saved model, depends on."""
        read = self.read
        columns = list(read.frame.columns)
        content = hashlib.sha256(json.dumps([columns, read.classes, read.csv_format]).encode())
        content.update(pd.util.hash_pandas_object(read.frame, index=False).to_numpy().tobytes())
        for numbers in (self.y, self.blocks, read.groups):
            if numbers is not None:
                content.update(numbers.tobytes())
        return Described(content.hexdigest()[:24], len(self.y), read.target, columns, list(read.classes))

    def period_starts(self, column: str, most: int) -> tuple[np.ndarray, list[float]]:
        """Each row's time, and the starts of at most so many periods that cover the later half of them.

        A block's time is its first. A row with no date comes before all others, and so always trains,
        as does the first block of each class.
        """
        dates = pd.Series(as_numbers(self.read.frame[column])).fillna(-np.inf)
        times = dates.groupby(self.blocks).transform("min")
        if self.read.classes:
            first_rows = times.groupby(self.y).idxmin()
            times[np.isin(self.blocks, self.blocks[first_rows])] = -np.inf
        distinct = np.unique(times[times > -np.inf])
        later = distinct[(len(distinct) + 1) // 2 :]
        return times.to_numpy(), [period[0] for period in np.array_split(later, most) if len(period)]

    def rows(
        self, split: int, folds: int, time_column: str = ""
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The inner, held-out and test rows. With a time column, each split tests a later period."""
        labels = self.y if self.read.classes else np.zeros(len(self.y), int)
        if time_column:
            times, starts = self.period_starts(time_column, folds)
            period = np.digitize(times, starts) - 1
            is_test = period == split
            train = np.flatnonzero(period < split)
        else:
            shuffle, fold = divmod(split, folds)  # after each `folds` splits, the rows are shuffled anew
            is_test = in_fold(labels, self.blocks, fold, folds, shuffle)
            train = np.flatnonzero(~is_test)
        is_held_out = in_fold(labels[train], self.blocks[train], 0, FOLDS, split)
        return train[~is_held_out], train[is_held_out], np.flatnonzero(is_test)

    def split(self, s: TableSettings) -> Split:
        """Fills, scales and categories are learned from the training rows alone."""
        frame = widened(self.read.frame, s.kind, s.added, s.split)
        inner, held_out, test = self.rows(s.split, s.folds, s.time_column)
        train = np.sort(np.concatenate([inner, held_out]))
        encoding = Encoding.of(frame.iloc[train], ramps=False)
        x = encoding.transform(frame)
        if self.read.classes:
            y = self.y
            spread = np.ones(())
        else:
            y, spread = standardised(self.y, train)

        def part(rows: np.ndarray) -> Rows:
            groups = None if self.read.groups is None else self.read.groups[rows]
            return Rows(x[rows], y[rows], frame.iloc[rows], groups, self.blocks[rows])

        return Split(
            train=part(train),
            inner=part(inner),
            held_out=part(held_out),
            test=part(test),
            sources=encoding.sources,
            classes=len(self.read.classes),
            spread=float(spread),
            seed=s.split,
        )


def first_copies(frame: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    """For each row, the first row that is identical to it, which is most often itself.

    Inputs that also occur with another target repeat by chance, as in a table of a few categories. Such rows
    are no copies: testing on all that have one target, after training on the others, would mislead.
    """
    inputs = pd.util.hash_pandas_object(frame, index=False).to_numpy()
    _, first, same_inputs = np.unique(inputs, return_index=True, return_inverse=True)
    originals = first[same_inputs]
    by_chance = np.isin(originals, originals[y != y[originals]])
    return np.where(by_chance, np.arange(len(y)), originals)


def joined(groups: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """Each row's group, after the groups that hold copies of one row are made one."""
    count = groups.max() + 1
    links = coo_array((np.ones(len(groups)), (groups, groups[originals])), shape=(count, count))
    _, components = connected_components(links, directed=False)
    return np.unique(components[groups], return_inverse=True)[1]


def as_numbers(column: pd.Series) -> np.ndarray:
    """A category's code, a date's year with its fraction, or the number itself. A gap is NaN."""
    if column.dtype == "category":
        return np.where(column.isna(), np.nan, column.cat.codes)
    if column.dtype.kind == "M":
        days = (column - pd.Timestamp(0, unit="s", tz=column.dt.tz)) / pd.Timedelta(days=1)
        return 1970 + days.to_numpy(float) / 365.2425
    return column.to_numpy(float)


def widened(frame: pd.DataFrame, kind: str, count: int, seed: int) -> pd.DataFrame:
    """The frame with `count` irrelevant columns of numbers after its own."""
    if not count:
        return frame
    numbers = pd.DataFrame({name: as_numbers(column) for name, column in frame.items()})
    complete = numbers.fillna(numbers.median()).fillna(0).to_numpy()
    added = pd.DataFrame(irrelevant_columns(complete, kind, count, seed))
    # The reader strips a name of its spaces, so these cannot be the user's.
    return pd.concat([frame, added.add_prefix(" irrelevant ")], axis=1)

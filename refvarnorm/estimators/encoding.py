"""How the columns of a table become the inputs of a network. docs/estimators.md gives the reasons."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from ._table import Kind, Table

RAMPS = 4  # for each column of numbers
MOST_COLUMNS_WITH_RAMPS = 500
MOST_CELLS_WITH_RAMPS = 50_000_000
CODE_DISTANCE = 5  # from the other values, as a multiple of their range
MOST_LEVELS = 100  # of one text column
FEWEST_ROWS_IN_A_LEVEL = 2
MOST_CELLS = 2_000_000_000  # rows times inputs, which are held in memory as float32


@dataclass(frozen=True)
class Column:
    """A column of the table."""

    name: str
    kind: Kind
    median: float | None = None  # what fills a gap among numbers or dates
    code: float | None = None  # a number such as −999, which is taken to mean "missing"
    clip_near_code: float = 0.0
    levels: tuple[str, ...] | None = None  # every value of a text column, unless some were too rare to keep


@dataclass(frozen=True)
class Input:
    """One input of the network, which is (value − mean)/spread. Its value depends on `form`:

    - "whole" and "ramp": the column's number, clipped to [low, high], with the median in its gaps.
    - "gap": 1 where the number is missing, and else 0.
    - "level": 1 where the text equals `level`, and else 0.
    - "zero": 0, whatever the column holds.
    """

    column: int
    form: Literal["whole", "ramp", "gap", "level", "zero"]
    low: float = 0.0
    high: float = 1.0
    level: str = ""
    mean: float = 0.0
    spread: float = 1.0


NO_INPUT = Input(0, "zero", high=0.0)  # for a network that uses no column, as it must have one input


@dataclass(frozen=True)
class Encoding:
    """What was learned from a training table, to turn it and later ones into standardised numbers.

    Attributes
    ----------
    columns : tuple of Column
        The table's columns, in order.
    inputs : tuple of Input
        The inputs that are made of them. A column that has none is never read.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"size": [1, 2, None, 4], "town": ["Ely", "Rye", "Ely", "Rye"]})
    >>> encoding = Encoding.of(frame, ramps=False)
    >>> encoding.names
    ['size', 'size is missing', 'town=Ely', 'town=Rye']
    >>> encoding.transform(frame).shape
    (4, 4)
    """

    columns: tuple[Column, ...]
    inputs: tuple[Input, ...]

    @classmethod
    def of(cls, X: Any, ramps: bool = True) -> "Encoding":
        """Learn the encoding of a table.

        Parameters
        ----------
        X : data frame, array or sparse matrix
            The training rows.
        ramps : bool
            Whether a column of numbers also gets an input for each stretch between its quantiles.

        Examples
        --------
        >>> len(Encoding.of(np.arange(100)[:, None], ramps=False).inputs)
        1
        """
        table = as_table(X)
        require_room(table.n_rows, table.n_columns)
        kinds = [table.kind(j) for j in range(table.n_columns)]
        numeric = len(kinds) - kinds.count("text")
        if numeric > MOST_COLUMNS_WITH_RAMPS or numeric * table.n_rows > MOST_CELLS_WITH_RAMPS:
            ramps = False
        columns = []
        inputs = []
        for j, kind in enumerate(kinds):
            values = table.column(j, kind)
            if kind == "text":
                column, made = encode_text(j, table.names[j], values)
            else:
                column, made = encode_numbers(j, Column(table.names[j], kind), values, ramps)
            columns.append(column)
            inputs += made
        require_room(table.n_rows, len(inputs))
        return cls(tuple(columns), tuple(inputs) or (NO_INPUT,))

    @property
    def sources(self) -> np.ndarray:
        """For each input, the index of its column."""
        return np.array([one.column for one in self.inputs])

    @property
    def names(self) -> list[str]:
        """A name for each input."""
        return [input_name(one, self.columns[one.column].name) for one in self.inputs]

    def transform(self, X: Any, dtype: DTypeLike = np.float32) -> np.ndarray:
        """The inputs for the rows of a table that has the training table's columns, in their order.

        Examples
        --------
        >>> Encoding.of([[0], [1]]).transform([[1], [0]]).ravel()
        array([ 1., -1.], dtype=float32)
        """
        table = as_table(X)
        if table.n_columns != len(self.columns):
            raise ValueError(f"X has {table.n_columns} columns; expected {len(self.columns)}")
        x = np.zeros((table.n_rows, len(self.inputs)), dtype)
        if self.inputs == (NO_INPUT,):
            return x
        for i, values in enumerate(self._values(table)):
            x[:, i] = (values - self.inputs[i].mean) / self.inputs[i].spread
        return x

    def _values(self, table: Table) -> Iterator[np.ndarray]:
        """Each input in turn, before it is standardised."""
        for j, inputs in groupby(self.inputs, lambda one: one.column):
            column = self.columns[j]
            values = table.column(j, column.kind)
            if column.kind == "text":
                yield from text_values(column, list(inputs), values)
            else:
                yield from (number_values(column, one, values) for one in inputs)


def as_table(X: Any) -> Table:
    return X if isinstance(X, Table) else Table(X)


def require_room(rows: int, inputs: int) -> None:
    if rows * inputs > MOST_CELLS:
        raise ValueError(
            f"X has {rows:,} rows and makes at least {inputs:,} inputs, which are held as a dense array; "
            f"the limit is {MOST_CELLS:,} numbers"
        )


def input_name(one: Input, column: str) -> str:
    if one.form == "level" and one.level:
        return f"{column}={one.level}"
    if one.form in ("gap", "level"):
        return f"{column} is missing"
    if one.form == "ramp":
        return f"{column} from {one.low!r} to {one.high!r}"
    return column


# Numbers.


def encode_numbers(j: int, column: Column, values: np.ndarray, ramps: bool) -> tuple[Column, list[Input]]:
    known = np.sort(values[np.isfinite(values)])
    if not known.size:
        return replace(column, median=0.0), []
    code = missing_code(np.unique(known))
    known = known[known != code]
    low, high = plausible_range(np.unique(known))
    column = replace(column, median=float(known[(len(known) - 1) // 2]))
    if code is not None:
        column = replace(column, code=code, clip_near_code=low if code < low else high)
    inputs = [Input(j, "whole", low, high)]
    if ramps:
        quantiles = known[len(known) * np.arange(1, RAMPS) // RAMPS]
        inside = (max(low, known[0]) < quantiles) & (quantiles < min(high, known[-1]))
        if inside.any():
            knots = [low, *np.unique(quantiles[inside]).tolist(), high]
            inputs += [Input(j, "ramp", start, end) for start, end in pairwise(knots)]
    if code is not None or np.isnan(values).any():
        inputs.append(Input(j, "gap"))
    inputs = [standardised(one, number_values(column, one, values)) for one in inputs]
    return column, [one for one in inputs if one.spread > 0]


def missing_code(distinct: np.ndarray) -> float | None:
    """The smallest or the largest of these sorted values, if it lies as far from the rest as −999 would."""
    if len(distinct) < 3:
        return None
    if distinct[1] - distinct[0] > CODE_DISTANCE * (distinct[-1] - distinct[1]):
        return float(distinct[0])
    if distinct[-1] - distinct[-2] > CODE_DISTANCE * (distinct[-2] - distinct[0]):
        return float(distinct[-1])
    return None


def plausible_range(distinct: np.ndarray) -> tuple[float, float]:
    """Where a column is clipped. Its sorted distinct values decide, so that a common value counts once."""
    if len(distinct) <= 2:
        return float(distinct[0]), float(distinct[-1])
    last = len(distinct) - 1
    skipped = round(0.02 * last)
    low, high = distinct[skipped], distinct[last - skipped]
    margin = (high - low) / 2
    first_quartile, third_quartile = distinct[last // 4], distinct[last - last // 4]
    fence = 10 * (third_quartile - first_quartile)
    return float(max(low - margin, first_quartile - fence)), float(min(high + margin, third_quartile + fence))


def number_values(column: Column, one: Input, values: np.ndarray) -> np.ndarray:
    """A number counts as missing by degrees, from the clip to a code, so that every input is continuous."""
    missing = np.isnan(values).astype(np.float64)
    if column.median is None:
        if not np.isfinite(values).all():
            raise ValueError(f"X has NaN or inf in column {column.name!r}, which release 0.2's models refuse")
        return values
    values = np.where(missing, column.median, values)
    if column.code is not None:
        missing += np.clip((values - column.clip_near_code) / (column.code - column.clip_near_code), 0, 1)
    if one.form == "gap":
        return missing
    clipped = np.clip(values, one.low, one.high)
    filled = min(max(column.median, one.low), one.high)
    return clipped + missing * (filled - clipped)


def standardised(one: Input, values: np.ndarray) -> Input:
    """The input with its mean and spread. The spread is 0 if it varies by no more than rounding."""
    smallest, largest = values.min(), values.max()
    extent = largest - smallest
    if extent <= 1e-15 * max(abs(smallest), abs(largest)):
        return replace(one, spread=0.0)
    unit = (values - smallest) / extent  # from 0 to 1, so that no square overflows
    two_valued = np.all((unit == 0) | (unit == 1))
    # Dividing a rare flag by its standard deviation would make it huge, and so nearly free of the penalty.
    spread = 0.5 if two_valued else unit.std()
    return replace(one, mean=float(smallest + extent * unit.mean()), spread=float(extent * spread))


# Text.


def encode_text(j: int, name: str, values: np.ndarray) -> tuple[Column, list[Input]]:
    """An input for each common value. The rare values are pooled: all inputs are 0 for them."""
    counts = Counter(values.tolist())
    common = sorted(
        level for level, count in counts.most_common(MOST_LEVELS) if count >= FEWEST_ROWS_IN_A_LEVEL
    )
    column = Column(name, "text", levels=tuple(common) if len(common) == len(counts) else None)
    if len(counts) == 1:
        return column, []
    return column, [
        Input(j, "level", level=one, mean=counts[one] / len(values), spread=0.5) for one in common
    ]


def text_values(column: Column, inputs: list[Input], values: np.ndarray) -> Iterator[np.ndarray]:
    """A new value joins the pool of rare ones. If training had none, it gets each input's mean."""
    levels = column.levels or [one.level for one in inputs]
    place = {level: i for i, level in enumerate(levels)}
    codes = np.array([place.get(value, -1) for value in values])
    for one in inputs:
        flags = (codes == place[one.level]).astype(np.float64)
        if column.levels:
            flags[codes < 0] = one.mean
        yield flags

"""A user's table, column by column: numbers with NaN in the gaps, or text with "" in the gaps."""

import numbers
import re
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import narwhals
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

Kind = Literal["number", "date", "text"]

ISO_DATE = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?"
OTHER_DATE = r"(\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d{4}[/.]\d\d?[/.]\d\d?)([ T]\d\d?:\d\d.*)?"
NUMBER = r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*"
ZONE = r"(:\d\d(?:\.\d+)?) ?(?:Z|[-+]\d\d:?(?:\d\d)?)$"  # with the end of the time before it
MINUTES_IN_A_DAY = 1440
DIGITS_OF_A_FLOAT = 15
NUMERIC_OBJECTS = ("boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float")


class Frame:
    """A data frame of any library, an array or a sparse matrix, behind one interface."""

    def __init__(self, data: Any, names: list[str]) -> None:
        self.data = data  # a pandas frame, or an array or sparse matrix of numbers
        self.names = names
        self.is_pandas = hasattr(data, "iloc")
        self.n_rows, self.n_columns = data.shape

    @classmethod
    def of(cls, X: Any) -> "Frame":
        if isinstance(X, Frame):
            return X
        data = as_pandas_or_array(X)
        if 0 in data.shape:
            raise ValueError(f"X has shape {data.shape}; expected at least one row and one column")
        labels = getattr(data, "columns", range(data.shape[1]))
        return cls(data, [label if isinstance(label, str) else f"x{j}" for j, label in enumerate(labels)])

    def rows(self, which: slice | np.ndarray) -> "Frame":
        return Frame(self.data.iloc[which] if self.is_pandas else self.data[which], self.names)

    @cached_property
    def kinds(self) -> list[Kind]:
        """What each column holds, to judge by its type and its values."""
        if not self.is_pandas:
            return ["number"] * self.n_columns
        return [kind_of(self.data.iloc[:, j], name) for j, name in enumerate(self.names)]

    def column(self, j: int, kind: Kind) -> np.ndarray:
        """Column j, read as this kind. A date is a number of days, in UTC if it has a time zone."""
        if self.is_pandas:
            return READERS[kind](self.data.iloc[:, j], self.names[j])
        values = self.data[:, [j]].toarray()[:, 0] if sparse.issparse(self.data) else self.data[:, j]
        if kind == "number":
            return values.astype(np.float64)
        import pandas as pd

        return READERS[kind](pd.Series(values), self.names[j])

    def utc_offset(self, j: int) -> float | None:
        """How many days the local times of a column of dates are ahead of UTC, or None if they have no zone.

        It is the offset of summer time, by which a date that is midnight in winter keeps its weekday too.
        """
        dates = self.data.iloc[:, j].dropna()
        if dates.dtype.kind == "M" and dates.dt.tz is None:
            return None
        texts = dates.drop_duplicates().astype(str).str.strip()
        texts = texts[texts != ""]
        local = texts.str.replace(ZONE, r"\1", regex=True)
        has_zone = local != texts
        if not has_zone.any():
            return None
        if not has_zone.all():
            raise ValueError(
                f"X's column {self.names[j]!r} has times with a zone, and also {texts[~has_zone].iloc[0]!r}"
            )
        offsets = read_dates(local, self.names[j]) - read_dates(texts, self.names[j])
        return round(offsets.max() * MINUTES_IN_A_DAY) / MINUTES_IN_A_DAY


def as_pandas_or_array(X: Any) -> Any:
    """Bare numbers stay an array. Anything else becomes a pandas frame, whose columns can differ in kind."""
    if hasattr(X, "iloc") and X.ndim == 2:
        return X
    if narwhals.dependencies.is_into_dataframe(X):
        return as_pandas(narwhals.from_native(X, eager_only=True))
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, object)  # or NumPy would turn the numbers in these rows into text too
    array = check_array(X, accept_sparse="csc", dtype=None, ensure_all_finite=False, input_name="X")
    if array.dtype.kind in "biuf":
        return array
    import pandas as pd

    return pd.DataFrame(array)


def as_pandas(frame: narwhals.DataFrame) -> Any:
    """A polars or Arrow frame. It goes through Python's own values, since `to_pandas` needs pyarrow."""
    import pandas as pd

    columns = {}
    for series in frame.iter_columns():
        is_plain = series.dtype.is_integer() or series.dtype.is_float()
        is_category = series.dtype in (narwhals.Categorical, narwhals.Enum)
        values = series.to_numpy() if is_plain else series.to_list()
        columns[series.name] = pd.Series(values, dtype="category" if is_category else None)
    return pd.DataFrame(columns)


def kind_of(series: Any, name: str) -> Kind:
    from pandas.api.types import infer_dtype

    content = infer_dtype(series.dropna())
    if content == "categorical":
        return "text"
    if content in NUMERIC_OBJECTS:
        return "number"
    if content in ("date", "datetime", "datetime64"):
        return "date"
    if content in ("complex", "period", "time", "timedelta", "timedelta64"):
        raise ValueError(f"X's column {name!r} holds {content} values; turn them into numbers first")

    values = sorted({as_text(value) for value in series.dropna().tolist()} - {""})
    if values and all(re.fullmatch(ISO_DATE, value) for value in values):
        return "date"
    if sum(bool(re.fullmatch(f"{ISO_DATE}|{OTHER_DATE}", value)) for value in values) > len(values) / 2:
        odd = next(value for value in values if not re.fullmatch(ISO_DATE, value))
        raise ValueError(
            f"X's column {name!r} holds dates, and {odd!r} is not written as 2024-12-31; "
            "convert the column with pandas.to_datetime, or leave it out"
        )
    words = [value for value in values if not re.fullmatch(NUMBER, value)]
    if len(words) < len(values) / 10:
        cause = f"it holds {words[0]!r}" if words else "its numbers are stored as text"
        warnings.warn(
            f"X's column {name!r} is read as categories, because {cause}. "
            "For numbers, convert it with pandas.to_numeric",
            stacklevel=2,
        )
    return "text"


def as_text(value: Any) -> str:
    """A category's name. 7.0 is "7", because one gap makes pandas store whole numbers as floats."""
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral) and value % 1 == 0:
        return str(int(float(value)))
    return str(value).strip()


def loosely(text: str) -> float | str:
    """What stays of a category when a program takes it for a number."""
    return float(text) if re.fullmatch(NUMBER, text) and len(text) <= DIGITS_OF_A_FLOAT else text


def level_numbers(values: np.ndarray, levels: Sequence[str]) -> np.ndarray:
    """Each value's place among the levels, or −1. A value may match one level loosely, as 2139 does 02139."""
    place = {level: i for i, level in enumerate(levels)}
    unknown = set(values) - place.keys()
    if unknown:
        loose: dict[float | str, int] = {}
        for i, key in enumerate(map(loosely, levels)):
            loose[key] = -1 if key in loose else i
        place |= {value: loose.get(loosely(value), -1) for value in unknown}
    return np.array([place[value] for value in values])


def read_text(series: Any, name: str) -> np.ndarray:
    cells = zip(series.tolist(), series.isna().tolist(), strict=True)
    return np.array(["" if missing else as_text(value) for value, missing in cells], object)


def read_numbers(series: Any, name: str) -> np.ndarray:
    if series.dtype.kind in "Mm":
        raise ValueError(f"X's column {name!r} holds dates or times, but it held numbers in training")
    if series.dtype.kind in "biuf":
        return series.to_numpy(np.float64, na_value=np.nan)
    try:
        return series.astype(object).where(series.notna(), np.nan).to_numpy().astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"X's column {name!r} held numbers in training, but now: {error}") from None


def read_dates(series: Any, name: str) -> np.ndarray:
    import pandas as pd

    if series.dtype.kind in "biuf" and series.notna().any():
        raise ValueError(f"X's column {name!r} holds numbers, but it held dates in training")
    dates = pd.to_datetime(series, format="ISO8601", utc=True, errors="coerce")
    unread = [text for text in read_text(series[dates.isna().to_numpy()], name) if text]
    if unread:
        raise ValueError(f"X's column {name!r} holds {unread[0]!r}; expected a date such as 2024-12-31")
    days = (dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
    return days.to_numpy(np.float64, na_value=np.nan)


READERS = {"number": read_numbers, "date": read_dates, "text": read_text}

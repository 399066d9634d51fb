"""A user's table, column by column: numbers with NaN in the gaps, or text with "" in the gaps."""

import numbers
import re
import warnings
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

Kind = Literal["number", "date", "text"]

ISO_DATE = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?"
OTHER_DATE = r"(\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d{4}[/.]\d\d?[/.]\d\d?)([ T]\d\d?:\d\d.*)?"
NUMBER = r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*"
NUMERIC_OBJECTS = ("boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float")


class Table:
    """A data frame, an array or a sparse matrix, behind one interface."""

    def __init__(self, X: Any) -> None:
        self.data = X if hasattr(X, "iloc") and X.ndim == 2 else as_array_or_frame(X)
        self.is_frame = hasattr(self.data, "iloc")
        self.n_rows, self.n_columns = self.data.shape
        if not self.n_rows or not self.n_columns:
            raise ValueError(f"X has shape {self.data.shape}; expected at least one row and one column")
        labels = getattr(X, "columns", range(self.n_columns))
        self.names = [label if isinstance(label, str) else f"x{j}" for j, label in enumerate(labels)]

    def rows(self, which: slice | np.ndarray) -> "Table":
        some = Table(self.data.iloc[which] if self.is_frame else self.data[which])
        some.names = self.names
        return some

    def kind(self, j: int) -> Kind:
        """What column j holds, to judge by its type and its values."""
        return kind_of(self.data.iloc[:, j], self.names[j]) if self.is_frame else "number"

    def column(self, j: int, kind: Kind) -> np.ndarray:
        """Column j, read as this kind. A date is a number of days."""
        if self.is_frame:
            return READERS[kind](self.data.iloc[:, j], self.names[j])
        values = self.data[:, [j]].toarray()[:, 0] if sparse.issparse(self.data) else self.data[:, j]
        if kind == "text":
            return np.array(["" if np.isnan(value) else as_text(value) for value in values], object)
        return values.astype(np.float64)


def as_array_or_frame(X: Any) -> Any:
    """Numbers stay an array. Anything else becomes a frame, whose columns can differ in kind."""
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, object)  # or NumPy would turn the numbers in these rows into text too
    array = check_array(X, accept_sparse="csc", dtype=None, ensure_all_finite=False, input_name="X")
    if array.dtype.kind in "biuf":
        return array
    import pandas as pd

    return pd.DataFrame(array)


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

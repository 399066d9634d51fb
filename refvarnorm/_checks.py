"""Argument checks. Each returns the value in clean form, or raises a ValueError that names it."""

import math
import numbers
from collections.abc import Collection
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

T = TypeVar("T")


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} is {value!r}; expected one of {', '.join(map(repr, options))}")
    return str(value)


def instance(name: str, value: Any, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise ValueError(f"{name} is of type {type(value).__name__}; expected {kind.__name__}")
    return value


def integer(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        bounds = f"of at least {low}" if high == math.inf else f"from {low} to the limit of {high:,}"
        raise ValueError(f"{name} is {value!r}; expected an integer {bounds}")
    return int(value)


def real(name: str, value: Any, low: float = 0.0, below: float = math.inf, strict: bool = False) -> float:
    """A finite number in [low, below), or in (low, below) if `strict`."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not low <= value < below or (strict and value == low):
        bounds = f"{'>' if strict else '>='} {low:g}" + (f" and < {below:g}" if below < math.inf else "")
        raise ValueError(f"{name} is {value!r}; expected a finite number {bounds}")
    return float(value)


def smoothing(value: Any) -> float:
    eps = real("eps", value)
    if 0 < eps < 1e-30:
        raise ValueError(f"eps is {value!r}; expected 0 or at least 1e-30, so that float32 can hold it")
    return eps


def as_array(name: str, value: Any) -> np.ndarray:
    """Real numbers from a list or from a NumPy, torch or JAX array."""
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; expected a value in every place")
    try:
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} holds {array.dtype} values; expected real numbers")
    return array


def finite(name: str, array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """A C-ordered array of this dtype, with no NaN or infinity. It is copied only if it has to be."""
    with np.errstate(over="ignore"):
        clean = np.require(array, dtype, ["C", "A", "E"])
    if clean.size and not (np.isfinite(clean.min()) and np.isfinite(clean.max())):
        where = np.argwhere(~np.isfinite(clean))[0].tolist()
        raise ValueError(f"{name}{where} is {array[tuple(where)]}; expected a finite {clean.dtype} number")
    return clean


def inputs(x: Any, n_in: int, dtype: DTypeLike, name: str = "x") -> np.ndarray:
    x = as_array(name, x)
    if x.ndim > 0 and len(x) == 0:
        raise ValueError(f"{name} has no rows; expected at least one")
    if x.ndim == 1 and n_in == 1:
        x = x[:, None]
    if x.ndim != 2 or x.shape[1] != n_in:
        raise ValueError(f"{name} has shape {x.shape}; expected (n, {n_in}), a row for each sample")
    return finite(name, x, dtype)


def targets(y: Any, n: int, n_out: int, loss: str, dtype: DTypeLike, name: str = "y") -> np.ndarray:
    """Targets of shape (n, n_out) for MSE, or int64 labels of shape (n,) for cross-entropy."""
    y = as_array(name, y)
    if y.ndim > 0 and len(y) != n:
        raise ValueError(f"{name} has {len(y)} rows; expected {n}, one for each row of x")
    if loss == "mse":
        if y.shape != (n, n_out) and (y.shape, n_out) != ((n,), 1):
            raise ValueError(f"{name} has shape {y.shape}; expected ({n}, {n_out}) targets for loss='mse'")
        return finite(name, y.reshape(n, n_out), dtype)
    if y.shape not in ((n,), (n, 1)):
        raise ValueError(f"{name} has shape {y.shape}; expected ({n},) integer labels for cross-entropy")
    labels = finite(name, y.reshape(n), np.float64)
    bad = np.flatnonzero((labels < 0) | (labels >= n_out) | (labels != np.floor(labels)))
    if bad.size:
        raise ValueError(
            f"{name}[{bad[0]}] is {labels[bad[0]]:g}; expected an integer label from 0 to {n_out - 1}"
        )
    return labels.astype(np.int64)

"""A user's target function. It is sampled here, so workers get its values and never its file."""

import runpy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

Target = Callable[[float, np.ndarray], np.ndarray]  # (k, x) -> y


def load(spec: str) -> Target:
    """FILE.py:FUNCTION, as a function that checks the values that it returns."""
    file, _, name = spec.rpartition(":")
    if not file or not name.isidentifier():
        raise ValueError(f"--target is {spec!r}; expected FILE.py:FUNCTION")
    if not (path := Path(file).expanduser()).is_file():
        raise FileNotFoundError(f"--target: there is no file {path}")
    with users_code(f"--target: {path}", path.parent):
        function = runpy.run_path(str(path)).get(name)
    if not callable(function):
        raise ValueError(f"--target: {path} has no function {name}")

    def target(k: float, x: np.ndarray) -> np.ndarray:
        call = f"--target: {name}(x, {k:g})"
        with users_code(call, path.parent):
            y = np.array(function(x.copy(), k))
        if y.shape != x.shape or y.dtype.kind not in "biuf":
            raise ValueError(
                f"{call} gave {y.dtype} values of shape {y.shape}; expected {len(x)} real numbers"
            )
        y = y.astype(np.float64)
        if (bad := np.flatnonzero(~(np.abs(y) <= np.finfo(np.float32).max))).size:
            raise ValueError(f"{call} is {y[bad[0]]} at x = {x[bad[0]]:g}; expected a finite float32 number")
        if y.std() <= 1e-7 * np.abs(y).max():
            raise ValueError(f"{call} is constant, so it has no R²")
        return y

    return target


@contextmanager
def users_code(what: str, folder: Path) -> Iterator[None]:
    """It can import its neighbours, and whatever it raises becomes one line."""
    sys.path.insert(0, str(folder))
    try:
        with np.errstate(all="ignore"):
            yield
    except (Exception, SystemExit) as error:
        raise ValueError(f"{what} raised {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(str(folder))

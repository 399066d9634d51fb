"""How the kernels are compiled and cached."""

import functools
import hashlib
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba.extending

# Never full fastmath: it assumes that there are no NaNs, which would hide a divergence.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
INNER: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

# `inner` functions can be called only from compiled code. `summing` ones may also reorder a sum.
inner: Any = numba.njit(**INNER)
REORDERING: dict[str, Any] = INNER | {"fastmath": {"contract", "reassoc"}}
summing: Any = numba.njit(**REORDERING)

# Untyped, because what these wrap is called with other arguments than it is written with.
intrinsic: Any = numba.extending.intrinsic
overload: Any = numba.extending.overload


@functools.cache
def entry(function: Callable[..., Any], dtype: str) -> Callable[..., Any]:
    """`function`, compiled for one dtype on its first call and cached on disk if there is room.

    Numba names a cache after the function, and watches only that function's own file. So the name
    here carries a digest of this whole folder, which keeps edits to callees from leaving it stale,
    and the dtype, which keeps processes that start together from writing different code to one file.
    """
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    named = types.FunctionType(function.__code__, function.__globals__)
    named.__qualname__ = f"{function.__name__}_{dtype}_{hashlib.sha256(sources).hexdigest()[:16]}"
    try:
        return numba.njit(named, cache=True, nogil=True, **OPTIONS)
    except RuntimeError:  # neither the package folder nor the user's cache folder is writable
        return numba.njit(named, nogil=True, **OPTIONS)

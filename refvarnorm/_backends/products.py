"""Matrix products for the kernels.

At width 128, BLAS spends much of its time repacking matrices that already lie in cache. A register
tile that reads them in place is faster. It is sized for AVX2 and AVX-512 alone, so other processors,
and products too thin to hold one tile, go to BLAS.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from .jit import inner, intrinsic

FEATURES = binding.get_host_cpu_features()
TILED = bool(FEATURES.get("avx2") and FEATURES.get("fma"))
ROWS, ROW_BYTES = (8, 128) if FEATURES.get("avx512f") else (6, 64)  # two registers to a row
MAX_TILED_BYTES = 2**19  # past this, b leaves the cache and repacking pays


@intrinsic
def tile(_: Any, a: Any, b: Any, c: Any, i: Any, j: Any) -> Any:
    """c[i:i+ROWS, j:j+lanes] = a[i:i+ROWS] @ b[:, j:j+lanes], as a sum of outer products in registers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kinds, (i, j) = signature.args[:3], args[3:]
        arrays = [context.make_array(kind)(context, builder, args[n]) for n, kind in enumerate(kinds)]
        size = c.dtype.bitwidth // 8
        vector = ir.VectorType(context.get_data_type(c.dtype), ROW_BYTES // size)
        first_lane = ir.VectorType(ir.IntType(32), vector.count)(None)

        def address(n: int, row: Any, column: Any, of: Any) -> Any:
            pointer = cgutils.get_item_pointer(context, builder, kinds[n], arrays[n], [row, column])
            return builder.bitcast(pointer, of.as_pointer())

        rows = [builder.add(i, i.type(offset)) for offset in range(ROWS)]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        with cgutils.for_range(builder, builder.extract_value(arrays[1].shape, 0)) as k:
            b_row = builder.load(address(1, k.index, j, vector), align=size)
            for row, total in zip(rows, sums, strict=True):
                a_entry = builder.load(address(0, row, k.index, vector.element))
                spread = builder.insert_element(vector(None), a_entry, ir.IntType(32)(0))
                spread = builder.shuffle_vector(spread, spread, first_lane)
                term = builder.fmul(spread, b_row, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for row, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), address(2, row, j, vector), align=size)
        return context.get_dummy_value()

    return types.void(a, b, c, types.intp, types.intp), generate


@inner
def tiled_product(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    """c = a @ b, if c holds a tile. At a ragged edge, the last tile overlaps its neighbour."""
    (rows, columns), lanes = c.shape, ROW_BYTES // c.itemsize
    for i in range(0, rows, ROWS):
        for j in range(0, columns, lanes):
            tile(a, b, c, min(i, rows - ROWS), min(j, columns - lanes))


@inner
def product(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> None:
    """c = a @ b. b and c are C-ordered; a may be a transposed view."""
    holds_tile = c.shape[0] >= ROWS and c.shape[1] * c.itemsize >= ROW_BYTES
    if TILED and holds_tile and b.size * b.itemsize <= MAX_TILED_BYTES:
        tiled_product(a, b, c)
    else:
        np.dot(a, b, c)


@inner
def transpose(a: np.ndarray, out: np.ndarray) -> None:
    """out = a.T, four rows at a time. At a ragged edge, the last row is copied again."""
    last = a.shape[0] - 1
    for start in range(0, last + 1, 4):
        for j in range(a.shape[1]):
            for offset in range(4):
                i = np.uint64(min(start + offset, last))
                out[j, i] = a[i, j]

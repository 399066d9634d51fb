"""Scalar mathematics for the kernels: the C library in float64, and polynomials in float32.

LLVM cannot vectorise a call to exp or erf, but it can vectorise a polynomial. Both polynomials are
minimax fits for relative error, and tests/test_scalars.py holds them to mpmath.
"""

import math
import platform
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .jit import OPTIONS, intrinsic, overload

f32 = np.float32
INV_SQRT_2PI = 1 / math.sqrt(2 * math.pi)
X86 = platform.machine().lower() in ("x86_64", "amd64")
FLUSH_SUBNORMALS = 0x9FC0  # MXCSR's default, with flush-to-zero and denormals-are-zero set


def exp_negative(x: Any) -> Any:
    """exp(x) for x ≤ 0."""
    return math.exp(x)


def exp_negative32(x: Any) -> Any:
    """2ⁿ·2ᶠ for an integer n and |f| ≤ ½. At n = −127 the bits of 2ⁿ are those of 0."""
    t = x * f32(1.4426950408889634)
    t = t if t > f32(-127) else f32(-127)
    shifted = t + f32(12583039)  # 1.5·2²³ + 127: the sum rounds, and its low bits are n + 127
    f = t - (shifted - f32(12583039))
    p = f32(0.0013276495) * f + f32(0.009675541)
    p = (p * f + f32(0.055507132)) * f + f32(0.2402211974)
    p = (p * f + f32(0.6931469671)) * f + f32(1)
    return p * np.int32(f32(shifted).view(np.int32) << 23).view(f32)


def normal(z: Any) -> tuple[Any, Any]:
    """The normal distribution function Φ(z), and its density φ(z)."""
    return math.erfc(-z / math.sqrt(2)) / 2, math.exp(-z * z / 2) * INV_SQRT_2PI


def normal32(z: Any) -> tuple[Any, Any]:
    """Φ(−|z|) = exp(−z²/2)·p(t), with t = 1/(1 + 0.31|z|), so Φ and φ share one exponential."""
    e = exp_negative(f32(-0.5) * z * z)
    t = f32(1) / (f32(1) + f32(0.31) * abs(z))
    p = (f32(-0.0739307666) * t + f32(0.1804551048)) * t + f32(0.0157394768)
    p = ((p * t + f32(0.133432468)) * t + f32(0.1204406398)) * t + f32(0.1238607577)
    tail = e * t * p
    return (f32(1) - tail if z > f32(0) else tail), e * f32(INV_SQRT_2PI)


def logistic(z: Any) -> tuple[Any, Any]:
    """sigmoid(z) and its slope, from an exponential that cannot overflow."""
    e = exp_negative(-abs(z))
    upper = f32(1) / (f32(1) + e)
    lower = e * upper
    return (upper if z > f32(0) else lower), upper * lower


def implement(function: Any, in_float32: Any) -> None:
    """Make `function` callable from kernels, with its own body in float64 and the other in float32."""

    def select(x: Any) -> Any:
        return in_float32 if x == types.float32 else function

    overload(function, jit_options=OPTIONS | {"forceinline": True}, strict=False)(select)


implement(exp_negative, exp_negative32)
implement(normal, normal32)
implement(logistic, logistic)


@intrinsic
def swap_float_mode(_: Any, mode: Any) -> Any:
    """Set this thread's x86 control register and return its old value. Elsewhere, do nothing.

    Adam's moments for a dead unit decay into the subnormal range, where x86 arithmetic is slow.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not X86:
            return args[0]
        slot = cgutils.alloca_once(builder, ir.IntType(32))
        pointer = builder.bitcast(slot, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse.stmxcsr"), [pointer])
        old = builder.load(slot)
        builder.store(args[0], slot)
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse.ldmxcsr"), [pointer])
        return old

    return types.uint32(types.uint32), generate

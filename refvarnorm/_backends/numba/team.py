"""How the threads in a kernel share a step, and wait for each other. threads.py starts them.

All run the same code, each on its own samples or weights. No sum is split, so their number changes no bit.
"""

import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .jit import X86, inner, intrinsic
from .vectors import i32

SHORT_SPINS = 1_000  # after which a thread with no patience offers its core to the others
GRAIN = 16  # Shares are multiples of this, so that no vector and no cache line is split.

# The threads talk through a board of integers. It has a row for each, which fills cache lines of its own.
WIDTH = 16
ARRIVALS = 0  # how many times it has come to `meet`
PATIENCE = 1  # the spins that it waits before it calls that a stall. With 0, it never does.
STALLED = 2  # whether it has seen a stall
VOTE = 3  # what it said at the end of the last step
START = 4  # for the first thread alone: 1 once it has begun, and −1 if it never will

# A vote is the sum of these.
DIVERGED = 1
CROWDED = 2

Team = tuple[np.ndarray, int]  # the board, and which thread this is


@intrinsic
def read(typing: Any, row: Any, place: Any) -> Any:
    """An entry of the board. All that its writer did before writing it is then visible."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(row)(context, builder, args[0]).data
        return builder.load_atomic(builder.gep(data, [args[1]]), "acquire", 8)

    return types.int64(row, types.intp), generate


@intrinsic
def publish(typing: Any, row: Any, place: Any, value: Any) -> Any:
    """Write an entry of the board, after all that this thread has written so far."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(row)(context, builder, args[0]).data
        builder.store_atomic(args[2], builder.gep(data, [args[1]]), "release", 8)

    return types.void(row, types.intp, types.int64), generate


def procedure(name: str, returns: Any) -> Any:
    """A function of LLVM or of the operating system that takes nothing, and whose result is ignored."""

    @intrinsic
    def call(typing: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(returns, []), name)
            builder.call(function, [])

        return types.void(), generate

    return call


pause = procedure("llvm.x86.sse2.pause" if X86 else "llvm.donothing", ir.VoidType())
offer_core = procedure("SwitchToThread" if sys.platform == "win32" else "sched_yield", i32)


@inner
def has_others(team: Team) -> bool:
    board, _ = team
    return len(board) > 1


@inner
def share(team: Team, count: int) -> tuple[int, int]:
    """The first of this thread's items, and the one after its last, when so many are shared out."""
    board, me = team
    grains = (count + GRAIN - 1) // GRAIN
    first = grains * me // len(board) * GRAIN
    end = grains * (me + 1) // len(board) * GRAIN
    return first, min(end, count)


@inner
def begin(team: Team) -> bool:
    """Wait for the first thread. Returns False if it will not come, as after Ctrl-C."""
    board, me = team
    if me == 0:
        publish(board[0], START, 1)
    while read(board[0], START) == 0:
        offer_core()
    return read(board[0], START) == 1


@inner
def meet(team: Team) -> None:
    """Wait until every thread has come this far."""
    board, me = team
    mine = board[me]
    arrivals = mine[ARRIVALS] + 1
    publish(mine, ARRIVALS, arrivals)
    spins = 0
    for other in range(len(board)):
        while read(board[other], ARRIVALS) < arrivals:
            spins += 1
            if spins == mine[PATIENCE]:
                mine[STALLED] = True
            if spins > SHORT_SPINS and not mine[PATIENCE]:
                offer_core()
            else:
                pause()


@inner
def vote(team: Team, is_finite: bool) -> int:
    """Meet, and return all the threads' reasons to stop. They must meet once more before the next vote."""
    board, me = team
    board[me, VOTE] = DIVERGED * (not is_finite) + CROWDED * board[me, STALLED]
    meet(team)
    reasons = 0
    for other in range(len(board)):
        reasons |= board[other, VOTE]
    return reasons

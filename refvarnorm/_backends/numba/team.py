"""The threads of one training run: how many there are, how they share a step, and how they wait.

All run the same kernel, each on its own rows or weights. No sum is ever split, so their number changes no bit.

They are plain Python threads that last for one call of the kernel. So nothing is left to go wrong after a
fork, and two runs share nothing. Numba's own threading layers are safe in both respects only with TBB.
"""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

import joblib
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .jit import X86, inner, intrinsic
from .vectors import i32

# Work is counted in multiply-adds of the forward pass. These sizes are measured rules of thumb.
WORK_PER_THREAD = 400_000  # in a step. With less, a thread's waits cost more than it saves.
WORK_PER_START = 10_000_000  # in a call of the kernel. With less, starting the threads does.
SPINS = 40_000  # A wait of so many spins, about a millisecond, shows that some thread has lost its core.
SHORT_SPINS = 1_000  # after which a thread offers its core to others, once it has seen such a wait

C_LIBRARY: Any = ctypes.CDLL(None) if sys.platform == "linux" else None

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
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(row)(context, builder, args[0]).data
        builder.store_atomic(args[2], builder.gep(data, [args[1]]), "release", 8)

    return types.void(row, types.intp, types.int64), generate


def procedure(name: str, returns: Any) -> Any:
    """A function of LLVM or of the operating system that takes nothing, and whose result is ignored."""

    @intrinsic
    def call(typing: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            builder.call(
                cgutils.get_or_insert_function(builder.module, ir.FunctionType(returns, []), name), []
            )

        return types.void(), generate

    return call


pause = procedure("llvm.x86.sse2.pause" if X86 else "llvm.donothing", ir.VoidType())
offer_core = procedure("SwitchToThread" if sys.platform == "win32" else "sched_yield", i32)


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
            if spins > SHORT_SPINS and (mine[STALLED] or not mine[PATIENCE]):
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


def usable_cores() -> int:
    """Those that the process's affinity, its container and OMP_NUM_THREADS allow."""
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(joblib.cpu_count(), int(limit) or 1) if limit.isdecimal() else joblib.cpu_count()


def other_cores() -> list[int]:
    """The cores that this thread may use and is not on now. They are known only on Linux."""
    if sys.platform != "linux":
        return []
    return sorted(os.sched_getaffinity(0) - {C_LIBRARY.sched_getcpu()})


class Crowding:
    """After a stall, the cores are taken to be busy for a while, and for longer if the next try stalls too."""

    FIRST: ClassVar = 0.02  # seconds
    LONGEST: ClassVar = 5.0

    def __init__(self) -> None:
        self.until = 0.0
        self.seconds = self.FIRST

    def note(self, stalled: bool) -> None:
        if stalled:
            self.until = time.monotonic() + self.seconds
        self.seconds = min(4 * self.seconds, self.LONGEST) if stalled else self.FIRST

    def is_over(self) -> bool:
        return time.monotonic() >= self.until


crowding = Crowding()


def run(kernel: Callable[[Team], int], size: int, patience: int) -> tuple[int, int]:
    """Call the kernel in so many threads, of which this is the first. Returns its result and the last vote."""
    board = np.zeros((size, WIDTH), np.int64)
    board[:, PATIENCE] = patience
    cores = other_cores() if size > 1 else []

    def help_out(me: int) -> None:
        # Linux may leave a new thread on its parent's core for a tenth of a second, while others are idle.
        if len(cores) >= size - 1:
            with suppress(OSError):
                os.sched_setaffinity(0, cores[me - 1 :: size - 1])  # which binds this thread alone
        kernel((board, me))

    helpers = [threading.Thread(target=help_out, args=[me], daemon=True) for me in range(1, size)]
    try:
        for helper in helpers:
            helper.start()
        result = kernel((board, 0))
    finally:
        if not board[0, START]:
            board[0, START] = -1
    for helper in helpers:
        helper.join()
    return result, int(np.bitwise_or.reduce(board[:, VOTE]))


def advance(kernel: Callable[..., int], steps: int, work: int, threads: int, may_shrink: bool) -> int:
    """Take so many steps by calling kernel(team, first step). Returns how many stayed finite.

    If `may_shrink`, one thread takes them wherever more would not help.
    """
    done = 0
    while done < steps:
        size = threads
        if may_shrink and (work * (steps - done) < WORK_PER_START or not crowding.is_over()):
            size = 1
        patience = SPINS + work // 1000 if may_shrink else 0  # Larger shares differ by more.
        done, reasons = run(partial(kernel, first=done), size, patience)
        if size > 1:
            crowding.note(stalled=bool(reasons & CROWDED))
        if reasons & DIVERGED:
            break
    return done

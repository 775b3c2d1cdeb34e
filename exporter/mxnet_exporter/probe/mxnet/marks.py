"""Empty engine operations. One that reads an array runs once that array is written."""

from __future__ import annotations

import ctypes
import time
from collections import deque
from typing import TYPE_CHECKING, Any, Sequence

from ...model.window import SPAN_MARK

if TYPE_CHECKING:
    from ..timer.timer import Timer

Handle = ctypes.c_void_p
_CPU_0 = (ctypes.c_int * 2)(1, 0)
_LIBC = ctypes.CDLL(None)
_LONGEST_SLEEP_SECONDS = 0.05  # a semaphore's timeout is on the wall clock, which may jump


class Fence:
    """Unlike MXNet's own waits it gives up in time, and leaves an operator's error for the script to meet."""

    unfinished: set[Fence] = set()  # the engine will write to their semaphores, so they must stay allocated

    def __init__(self) -> None:
        self.semaphore = (ctypes.c_int64 * 8)()
        _LIBC.sem_init(self.semaphore, 0, 0)

    def wait(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self in Fence.unfinished:
            left = deadline - time.monotonic()
            until = divmod(time.time_ns() + int(1e9 * min(max(left, 0), _LONGEST_SLEEP_SECONDS)), 10**9)
            if not _LIBC.sem_timedwait(self.semaphore, (ctypes.c_long * 2)(*until)):
                Fence.unfinished.discard(self)
            elif left <= 0:
                return False
        return True


class Marks:
    """The timer's marks have no name, so the script's own profile does not show them."""

    def __init__(self, mx: Any, timer: Timer | None = None) -> None:
        self._timer = timer
        self._push = mx.base._LIB["MXEnginePushSyncND"]
        self._check = mx.base.check_call
        # Any C function that ignores its arguments will do; a Python one would need the GIL.
        self._nothing = ctypes.cast(_LIBC.getpid, ctypes.c_void_p)
        self._post = ctypes.cast(_LIBC.sem_post, ctypes.c_void_p)
        # Before 1.9 the engine keeps our pointer to the name, not a copy.
        borrowed = mx.__version__.startswith(("1.6", "1.7", "1.8"))
        self._names: deque[bytes] = deque(maxlen=1 << 16 if borrowed else 0)

    def push(self, number: int, arrays: Sequence[Handle]) -> None:
        """The mark of a span."""
        if self._timer:
            self._queue(None, arrays, self._timer.mark, Handle(number), None)
        else:
            self._queue(f"{SPAN_MARK}{number}", arrays, self._nothing, None, None)

    def fence(self, arrays: Sequence[Handle]) -> Fence:
        """One that is passed once these arrays are written."""
        if len(Fence.unfinished) > 8:
            for earlier in list(Fence.unfinished):
                earlier.wait(0)
        fence = Fence()
        Fence.unfinished.add(fence)
        self._queue(None, arrays, self._nothing, fence.semaphore, self._post)
        return fence

    def stamp(self, number: int | None, arrays: Sequence[Handle], writer: Any, slot: Handle) -> None:
        """Has `writer` called with the slot. With a number, which the slot holds too, it is also a span's mark."""
        if number and self._timer:
            self._queue(None, arrays, self._timer.mark_stamp, slot, writer)
        else:
            self._queue(f"{SPAN_MARK}{number}" if number else None, arrays, self._nothing, slot, writer)

    def _queue(self, name: str | None, reads: Sequence[Handle], work: Any, argument: Any, deleter: Any) -> None:
        """The deleter runs even if the work is skipped. With no name, the profiler records nothing of it."""
        encoded = name.encode() if name else None
        if encoded:
            self._names.append(encoded)
        listed = (Handle * len(reads))(*reads) if reads else None
        self._check(self._push(work, argument, deleter, _CPU_0, listed, len(reads), None, 0, None, 0, encoded))

"""Empty engine operations. One that reads an array runs once that array is written, and shows in the trace."""

from __future__ import annotations

import ctypes
import time
from collections import deque
from typing import Any, Sequence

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
    def __init__(self, mx: Any) -> None:
        self._push = mx.base._LIB["MXEnginePushSyncND"]
        self._check = mx.base.check_call
        # Any C function that ignores its arguments will do; a Python one would need the GIL.
        self._nothing = ctypes.cast(_LIBC.getpid, ctypes.c_void_p)
        self._post = ctypes.cast(_LIBC.sem_post, ctypes.c_void_p)
        # Before 1.9 the engine keeps our pointer to the name, not a copy.
        borrowed = mx.__version__.startswith(("1.6", "1.7", "1.8"))
        self._names: deque[bytes] = deque(maxlen=1 << 16 if borrowed else 0)

    def push(self, name: str, reads: Sequence[Handle], write: Handle | None = None, work: Any = None) -> None:
        """One array to write, at most: naming two views of the same memory would hang the engine."""
        self._queue(name, reads, [write] if write else [], work or self._nothing, None, None)

    def fence(self, arrays: Sequence[Handle]) -> Fence:
        """One that is passed once these arrays are written."""
        if len(Fence.unfinished) > 8:
            for earlier in list(Fence.unfinished):
                earlier.wait(0)
        fence = Fence()
        Fence.unfinished.add(fence)
        self.then(None, arrays, self._post, fence.semaphore)
        return fence

    def then(self, name: str | None, arrays: Sequence[Handle], function: Any, argument: Any) -> None:
        """Has a C function called once the arrays are written. With no name, the profiler records nothing of it."""
        self._queue(name, arrays, (), self._nothing, argument, function)  # a deleter runs even if the work is skipped

    def _queue(self, name: str | None, reads: Sequence[Handle], writes: Sequence[Handle], *functions: Any) -> None:
        encoded = name.encode() if name else None
        if encoded:
            self._names.append(encoded)
        arrays = (_listed(reads), len(reads), _listed(writes), len(writes))
        self._check(self._push(*functions, _CPU_0, *arrays, None, 0, encoded))


def _listed(handles: Sequence[Handle]) -> Any:
    return (Handle * len(handles))(*handles) if handles else None

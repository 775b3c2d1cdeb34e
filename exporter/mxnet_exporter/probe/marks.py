"""Empty engine operations. One that reads an array runs once that array is written, and shows in the trace."""

from __future__ import annotations

import ctypes
import time
from collections import deque
from typing import Any, Sequence

from ..window import OWN_PREFIX

_CPU_0 = (ctypes.c_int * 2)(1, 0)
_unfinished: dict[int, ctypes.c_int64] = {}  # the engine will write to these, so they must stay allocated


class Marks:
    def __init__(self, mx: Any) -> None:
        self._push = mx.base._LIB["MXEnginePushSyncND"]
        self._check = mx.base.check_call
        # Any C function that ignores its arguments will do; a Python one would need the GIL.
        self._nothing = ctypes.cast(ctypes.CDLL(None).getpid, ctypes.c_void_p)
        self._write_time = ctypes.cast(ctypes.CDLL(None).time, ctypes.c_void_p)
        # Before 1.9 the engine keeps our pointer to the name, not a copy.
        borrowed = mx.__version__.startswith(("1.6", "1.7", "1.8"))
        self._names: deque[bytes] = deque(maxlen=1 << 16 if borrowed else 0)

    def push(self, name: str, reads: Sequence[Any], writes: Sequence[Any] = (), work: Any = None) -> None:
        self._queue(name, reads, writes, work or self._nothing, None, None)

    def wait_for(self, arrays: Sequence[Any], seconds: float) -> bool:
        """Unlike MXNet's own waits it gives up in time, and leaves an operator's error for the script to meet."""
        done = ctypes.c_int64(0)
        _unfinished[id(done)] = done
        # The engine calls an operation's deleter even if it skips the work, and time() writes through its argument.
        self._queue(OWN_PREFIX + "fence", arrays, (), self._nothing, ctypes.byref(done), self._write_time)
        deadline = time.monotonic() + seconds
        while not done.value and time.monotonic() < deadline:
            time.sleep(1e-5)
        if done.value:
            _unfinished.pop(id(done), None)
        return bool(done.value)

    def _queue(self, name: str, reads: Sequence[Any], writes: Sequence[Any], *functions: Any) -> None:
        encoded = name.encode()
        self._names.append(encoded)
        arrays = (_handles(reads), len(reads), _handles(writes), len(writes))
        self._check(self._push(*functions, _CPU_0, *arrays, None, 0, encoded))


def _handles(arrays: Sequence[Any]) -> Any:
    return (ctypes.c_void_p * len(arrays))(*[array.handle for array in arrays]) if arrays else None

"""Empty engine operations. One that reads an array runs once that array is written, and nothing waits for it."""

import ctypes
from collections import deque
from typing import Any, Deque, Optional, Sequence

Handle = ctypes.c_void_p
NAME_PREFIX = "mxnet_exporter:span:"  # and its number, in the profiler's tables and traces

_CPU_0 = (ctypes.c_int * 2)(1, 0)


class Marks:
    def __init__(self, mx: Any, library: Any) -> None:
        self._push, self._check = mx.base._LIB["MXEnginePushSyncND"], mx.base.check_call
        # Without our library, any C function that ignores its arguments will do. A Python one would need the GIL.
        work = library.timer_mark if library else ctypes.CDLL(None).getpid
        self._stamp: Any = library.timer_stamp if library else None
        self._work, self.has_stamps = ctypes.cast(work, ctypes.c_void_p), bool(library)
        # Before 1.9 the engine keeps our pointer to the name, not a copy.
        self._names: Deque[bytes] = deque(maxlen=1 << 16 if mx.__version__.startswith(("1.6", "1.7", "1.8")) else 0)

    def push(self, number: int, arrays: Sequence[Handle], is_named: bool = False) -> None:
        """With no name, the profiler records nothing of it."""
        name: Optional[bytes] = None
        if is_named:
            name = f"{NAME_PREFIX}{number}".encode()
            self._names.append(name)
        elif not self._stamp:
            return
        count = len(arrays)
        listed = (Handle * count)(*arrays) if count else None
        if self._push(self._work, Handle(number), self._stamp, _CPU_0, listed, count, None, 0, None, 0, name):
            self._check(-1)

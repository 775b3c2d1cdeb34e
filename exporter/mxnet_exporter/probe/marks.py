"""Empty engine operations. One that reads an array runs once that array is written, and shows in the trace."""

from __future__ import annotations

import ctypes
from collections import deque
from typing import Any, Sequence

_CPU_0 = (ctypes.c_int * 2)(1, 0)


class Marks:
    def __init__(self, mx: Any) -> None:
        self._push = mx.base._LIB["MXEnginePushSyncND"]
        self._check = mx.base.check_call
        # Any C function that ignores its arguments will do; a Python one would need the GIL.
        self._nothing = ctypes.cast(ctypes.CDLL(None).getpid, ctypes.c_void_p)
        # Before 1.9 the engine keeps our pointer to the name, not a copy.
        borrowed = mx.__version__.startswith(("1.6", "1.7", "1.8"))
        self._names: deque[bytes] = deque(maxlen=1 << 16 if borrowed else 0)

    def push(self, name: str, reads: Sequence[Any], writes: Sequence[Any] = (), work: Any = None) -> None:
        encoded = name.encode()
        self._names.append(encoded)
        read, written = _handles(reads), _handles(writes)
        self._check(
            self._push(
                work or self._nothing, None, None, _CPU_0, read, len(reads), written, len(writes), None, 0, encoded
            )
        )


def _handles(arrays: Sequence[Any]) -> Any:
    return (ctypes.c_void_p * len(arrays))(*[array.handle for array in arrays]) if arrays else None

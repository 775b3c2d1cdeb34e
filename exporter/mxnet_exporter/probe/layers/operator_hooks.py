"""Hooks on cached operators. Autograd may keep an operator long after its step, and call its hook then."""

from __future__ import annotations

import ctypes
from typing import Any, Callable

Handler = Callable[[bytes, bytes, int], None]
_HOOK = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)


class _Slot:
    """A C function that is never freed. With no handler it only frees the array that it is given."""

    def __init__(self, mx: Any) -> None:
        self.handler: Handler | None = None
        self._free = mx.base._LIB.MXNDArrayFree
        self.function = _HOOK(self._call)

    def _call(self, name: bytes, operator: bytes, handle: int) -> None:
        if self.handler:
            self.handler(name, operator, handle)
        else:
            self._free(ctypes.c_void_p(handle))


_idle: list[_Slot] = []


class OperatorHooks:
    def __init__(self) -> None:
        self._slots: list[_Slot] = []

    def attach(self, mx: Any, cached_op: Any, handler: Handler) -> None:
        slot = _idle.pop(0) if _idle else _Slot(mx)
        slot.handler = handler
        self._slots.append(slot)
        mx.base.check_call(mx.base._LIB.MXCachedOpRegisterOpHook(cached_op, slot.function, 0))

    def close(self) -> None:
        while self._slots:
            slot = self._slots.pop()
            slot.handler = None
            _idle.append(slot)

"""The moment at which some arrays were complete, as the engine itself writes it down. Nothing waits for it."""

from __future__ import annotations

import ctypes
import itertools
from typing import Sequence

from .marks import Handle, Marks
from .native import clock_writer

_SLOTS = 1 << 16
_SLOT_BYTES = 24  # a timespec, and the number of a mark
_UNWRITTEN = -1


class Stamps:
    def __init__(self) -> None:
        allocate = ctypes.CDLL(None).calloc  # never freed: the engine may write after we have stopped
        allocate.restype = ctypes.c_void_p
        self._address = allocate(_SLOTS, _SLOT_BYTES)
        self._writer = clock_writer() if self._address else None
        self._fields = ctypes.cast(self._address, ctypes.POINTER(ctypes.c_int64))
        self._free: list[int] = []
        self._unused = itertools.count()

    def order(self, marks: Marks, number: int | None, arrays: Sequence[Handle]) -> int | None:
        """Queues a mark behind the arrays. Returns the slot of its stamp, if it can have one."""
        try:
            slot = self._free.pop()
        except IndexError:
            slot = next(self._unused)
        if self._writer is None or slot >= _SLOTS:
            if number:
                marks.push(number, arrays)
            return None
        self._fields[3 * slot] = self._fields[3 * slot + 1] = _UNWRITTEN
        self._fields[3 * slot + 2] = number or 0
        marks.stamp(number, arrays, self._writer, ctypes.c_void_p(self._address + _SLOT_BYTES * slot))
        return slot

    def read(self, slot: int) -> float | None:
        seconds, nanoseconds = self._fields[3 * slot], self._fields[3 * slot + 1]
        return None if _UNWRITTEN in (seconds, nanoseconds) else float(seconds + nanoseconds / 1e9)

    def release(self, slot: int) -> None:
        self._free.append(slot)

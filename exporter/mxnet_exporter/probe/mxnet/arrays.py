"""What an NDArray says of itself, without a wait for its values."""

from __future__ import annotations

import ctypes
from math import prod
from typing import Any, Sequence

from .marks import Handle

DEVICE_TYPES = {1: "cpu", 2: "gpu", 3: "cpu_pinned", 5: "cpu_shared"}
_ITEM_BYTES = {0: 4, 1: 8, 2: 2, 3: 1, 4: 4, 5: 1, 6: 8, 7: 1, 12: 2}  # by MXNet's number for the type
_DENSE = 0


class Arrays:
    """Reads by handle. MXNet's own properties take several times as long, and some refuse sparse arrays."""

    def __init__(self, mx: Any) -> None:
        self._lib, self._check = mx.base._LIB, mx.base.check_call

    def device(self, handle: Handle) -> str:
        kind, number = ctypes.c_int(), ctypes.c_int()
        self._check(self._lib.MXNDArrayGetContext(handle, ctypes.byref(kind), ctypes.byref(number)))
        return f"{DEVICE_TYPES.get(kind.value)}/{number.value}"

    def exists(self, handle: Handle) -> bool:
        """False for an array that was never given a value. The engine would crash on it."""
        storage = ctypes.c_int()
        return not self._lib.MXNDArrayGetStorageType(handle, ctypes.byref(storage)) and storage.value >= _DENSE

    def shape(self, handle: Handle) -> list[int] | None:
        """For MXNet 1 only. None until an operator whose output depends on its values has run."""
        rank, sizes = ctypes.c_int(), ctypes.POINTER(ctypes.c_int)()
        known = not self._lib.MXNDArrayGetShapeEx(handle, ctypes.byref(rank), ctypes.byref(sizes)) and rank.value >= 0
        shape: list[int] = sizes[: rank.value] if known else []
        return shape if known and min(shape, default=0) >= 0 else None

    def bytes(self, handle: Handle, shape: Sequence[int] | None) -> int | None:
        """None for a sparse array, whose size is known only once its values are."""
        storage, kind = ctypes.c_int(), ctypes.c_int()
        self._check(self._lib.MXNDArrayGetStorageType(handle, ctypes.byref(storage)))
        self._check(self._lib.MXNDArrayGetDType(handle, ctypes.byref(kind)))
        known = shape is not None and storage.value == _DENSE and kind.value in _ITEM_BYTES
        return prod(shape or ()) * _ITEM_BYTES[kind.value] if known else None

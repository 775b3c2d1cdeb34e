"""What an NDArray says of itself, without a wait for its values.

It reads by handle. MXNet's own properties take several times as long, give up the GIL, and may refuse a sparse array.
"""

import ctypes
from _thread import _local
from functools import reduce
from operator import mul
from typing import Any, List, Optional, Sequence, Tuple

from .marks import Handle

Shape = Tuple[int, ...]

_DEVICE_TYPES = {1: "cpu", 2: "gpu", 3: "cpu_pinned", 5: "cpu_shared"}
_ITEM_BYTES = {0: 4, 1: 8, 2: 2, 3: 1, 4: 4, 5: 1, 6: 8, 7: 1, 12: 2}  # by MXNet's number for the type
_DENSE = 0


def elements_in(shape: Sequence[int]) -> int:
    return reduce(mul, shape, 1)


class _Answers(_local):
    def __init__(self) -> None:
        values: Tuple[Any, ...] = (ctypes.c_int(), ctypes.c_int(), ctypes.c_bool(), ctypes.POINTER(ctypes.c_int)())
        self.all: Tuple[Any, ...] = (*values, *map(ctypes.byref, values))


class Arrays:
    def __init__(self, mx: Any) -> None:
        library, self._answers = ctypes.PyDLL(None, handle=mx.base._LIB._handle), _Answers()
        self._context, self._check = library.MXNDArrayGetContext, mx.base.check_call
        self._storage, self._type = library.MXNDArrayGetStorageType, library.MXNDArrayGetDType
        self._is_recording, self._is_training = library.MXAutogradIsRecording, library.MXAutogradIsTraining
        has_short_sizes = mx.__version__.startswith("1") and not mx.runtime.Features().is_enabled("INT64_TENSOR_SIZE")
        self._shape = library.MXNDArrayGetShapeEx if has_short_sizes else None

    def facts(self, arrays: List[Any]) -> Tuple[Tuple[Shape, ...], int, bool, bool]:
        """Their shapes, a number for the first one's device, and whether autograd records and is in training mode."""
        first, second, flag, sizes, to_first, to_second, to_flag, to_sizes = self._answers.all
        shapes = []
        for array in arrays:
            is_known = self._shape and not self._shape(array.handle, to_first, to_sizes) and first.value > 0
            shapes.append(tuple(sizes[: first.value]) if is_known else array.shape)
        if self._context(arrays[0].handle, to_first, to_second):
            self._check(-1)
        self._is_recording(to_flag)
        recording = flag.value
        self._is_training(to_flag)
        return tuple(shapes), second.value * 8 + first.value, recording, flag.value

    def device(self, handle: Handle) -> str:
        kind, number = ctypes.c_int(), ctypes.c_int()
        self._check(self._context(handle, ctypes.byref(kind), ctypes.byref(number)))
        return f"{_DEVICE_TYPES.get(kind.value)}/{number.value}"

    def exists(self, handle: Handle) -> bool:
        """False for an array that was never given a value. The engine would crash on it."""
        answers = self._answers.all
        return not self._storage(handle, answers[4]) and answers[0].value >= _DENSE

    def shape(self, handle: Handle) -> Optional[Shape]:
        """None until an operator whose output depends on its values has run."""
        rank, sizes = ctypes.c_int(), ctypes.POINTER(ctypes.c_int)()
        is_known = self._shape and not self._shape(handle, ctypes.byref(rank), ctypes.byref(sizes)) and rank.value >= 0
        shape = tuple(sizes[: rank.value]) if is_known else ()
        return shape if is_known and min(shape, default=0) >= 0 else None

    def bytes(self, handle: Handle, shape: Optional[Shape]) -> Optional[int]:
        """None for a sparse array, whose size is known only once its values are."""
        storage, kind = ctypes.c_int(), ctypes.c_int()
        self._check(self._storage(handle, ctypes.byref(storage)))
        self._check(self._type(handle, ctypes.byref(kind)))
        is_known = shape is not None and storage.value == _DENSE and kind.value in _ITEM_BYTES
        return elements_in(shape or ()) * _ITEM_BYTES[kind.value] if is_known else None

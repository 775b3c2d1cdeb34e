"""The tape's layout, as c/tape.h gives and explains it."""

from __future__ import annotations

import ctypes
import struct
from ctypes import Structure, c_char, c_int64, c_uint16, c_uint32, c_uint64
from math import prod
from typing import Any, NamedTuple

from ...model.ring import CALL_BYTES

OPERATORS, SITES, INPUTS, DEVICES, RING, HEAP = 1024, 1 << 14, 1 << 15, 128, 1 << 17, 6 << 20
DIRECTIONS = ("cpu_to_cpu", "cpu_to_gpu", "gpu_to_cpu", "within_gpu", "gpu_to_gpu")
_ARRAY = struct.Struct("QIbbbB")
_UNKNOWN_AXES = 255
_DEVICE_NAMES = {1: "cpu/{}", 2: "gpu/{}", 3: "cpu pinned", 5: "cpu shared"}
_DTYPES = (  # by MXNet's number, with the bytes of an item
    *(("float32", 4), ("float64", 8), ("float16", 2), ("uint8", 1), ("int32", 4), ("int8", 1), ("int64", 8)),
    *(("bool", 1), ("int16", 2), ("uint16", 2), ("uint32", 4), ("uint64", 8), ("bfloat16", 2)),
)


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Operator(Structure):
    _fields_ = [*_fields(c_uint64, "nanoseconds longest"), *_fields(c_uint32, "name device"), ("bins", c_uint32 * 256)]


class SlowCall(Structure):
    _fields_ = [("start", c_uint64), *_fields(c_uint32, "microseconds input")]


class Site(Structure):
    _fields_ = [
        *_fields(c_uint64, "calls nanoseconds"),
        ("bins", c_uint32 * 24),
        *_fields(c_uint32, "operator name block ordinal origin pass_ attributes members denormal slow_calls"),
        ("slow", SlowCall * 2),
        ("unused", c_uint64),
    ]


class Input(Structure):
    _fields_ = [
        *_fields(c_uint64, "calls nanoseconds"),
        *_fields(c_uint32, "site arrays edges"),
        *_fields(c_uint16, "inputs outputs"),
    ]


class Device(Structure):
    _fields_ = [*_fields(c_int64, "used peak"), *_fields(c_uint32, "context unused")]


class Array(NamedTuple):
    identity: int
    producer: int
    dtype: str | None
    shape: list[int] | None
    is_sparse: bool
    is_written: bool
    bytes: int | None  # unknown for a sparse one


class Tape(Structure):
    _fields_ = [
        *_fields(c_uint32, "operator_count site_count input_count device_count"),
        *_fields(c_uint64, "ring_count mark calls_without_site calls_without_input unseen_calls"),
        *_fields(c_uint64, "gpu_events gpu_estimates gpu_captures gpu_errors"),
        ("unused", c_uint64 * 5),
        ("copied", c_uint64 * 16 * len(DIRECTIONS)),
        ("devices", Device * DEVICES),
        ("operators", Operator * OPERATORS),
        ("sites", Site * SITES),
        ("inputs", Input * INPUTS),
        ("ring", ctypes.c_ubyte * (CALL_BYTES * RING)),
        ("heap", c_char * HEAP),
    ]

    def _in_heap(self, offset: int, size: int) -> bytes:
        return ctypes.string_at(ctypes.addressof(self) + Tape.heap.offset + offset, max(min(size, HEAP - offset), 0))

    def text(self, offset: int, longest: int = 512) -> str:
        return self._in_heap(offset, longest).partition(b"\0")[0].decode(errors="replace") if offset else ""

    def device_name(self, index: int) -> str:
        context = self.devices[index].context
        return _DEVICE_NAMES.get(context >> 16, "").format(context & 0xFFFF)

    def arrays(self, of: Input) -> tuple[list[Array], list[Array]]:
        """Its inputs, and its outputs."""
        data, at, arrays = self._in_heap(of.arrays, 80 * (of.inputs + of.outputs)), 0, []
        for _ in range(of.inputs + of.outputs):
            identity, producer, dtype, storage, is_written, axes = _ARRAY.unpack_from(data, at)
            sizes = list(struct.unpack_from(f"{axes}q", data, at + _ARRAY.size)) if axes != _UNKNOWN_AXES else None
            at += _ARRAY.size + 8 * len(sizes or ())
            shape = None if sizes is None or min(sizes, default=0) < 0 else sizes
            name, item = _DTYPES[dtype] if 0 <= dtype < len(_DTYPES) else (None, 0)
            size = prod(shape) * item if shape is not None and item and storage <= 0 else None
            arrays.append(Array(identity, producer, name, shape, storage > 0, bool(is_written), size))
        return arrays[: of.inputs], arrays[of.inputs :]

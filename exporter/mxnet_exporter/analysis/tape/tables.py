"""The reader's copy of the timer's tables. job/c/tape.h explains their records."""

from __future__ import annotations

import mmap
import struct
from ctypes import Structure, c_uint8, c_uint16, c_uint32, c_uint64
from math import prod
from typing import Any, NamedTuple

from ...job.layout import Counts, Sizes, fields
from .reading import Reading

CALL = struct.Struct("QqIIIHH")  # start, bytes in use, microseconds, site, own time or a mark, thread, input
SLOW_CALL = struct.Struct("QQIHH")  # start, own time, mark, input, whether it was the first
MARK = 2**32 - 1  # instead of a site
STAMP = struct.Struct("QQ")

_ARRAY = struct.Struct("QIbbbB")
_UNKNOWN_AXES, _MADE_DENSE = 255, 4
_DEVICE_NAMES = {1: "cpu/{}", 2: "gpu/{}", 3: "cpu pinned", 5: "cpu shared"}
_DTYPES = (  # by MXNet's number, with the bytes of an item
    *(("float32", 4), ("float64", 8), ("float16", 2), ("uint8", 1), ("int32", 4), ("int8", 1), ("int64", 8)),
    *(("bool", 1), ("int16", 2), ("uint16", 2), ("uint32", 4), ("uint64", 8), ("bfloat16", 2)),
)


class Operator(Structure):
    _fields_ = [*fields(c_uint64, "nanoseconds longest"), *fields(c_uint32, "name device"), ("bins", c_uint32 * 256)]


class Site(Structure):
    _fields_ = [
        *fields(c_uint64, "calls nanoseconds"),
        ("bins", c_uint32 * 24),
        *fields(c_uint32, "operator name block ordinal origin pass_ attributes members denormal is_python"),
    ]


class Input(Structure):
    _fields_ = [
        *fields(c_uint64, "calls nanoseconds"),
        *fields(c_uint32, "site arrays edges"),
        *fields(c_uint16, "inputs outputs"),
    ]


class Pace(Structure):
    _fields_ = [
        *fields(c_uint64, "calls own usual"),
        *fields(c_uint32, "latest"),
        *fields(c_uint8, "is_unclocked watched"),
        *fields(c_uint16, "in_doubt"),
    ]


class Array(NamedTuple):
    identity: int
    producer: int
    dtype: str | None
    shape: list[int] | None
    is_sparse: bool
    is_written: bool
    bytes: int | None  # unknown for a sparse one
    is_made_dense: bool = False


class Tables:
    def __init__(self, sizes: Sizes) -> None:
        self.sizes, places = sizes, sizes.places()
        self._memory = mmap.mmap(-1, places["events"][0], mmap.MAP_PRIVATE)  # only what is written becomes resident
        self.counts = Counts.from_buffer(self._memory, places["counts"][0])
        self.operators: Any = (Operator * sizes.operators).from_buffer(self._memory, places["operators"][0])
        self.sites: Any = (Site * sizes.sites).from_buffer(self._memory, places["sites"][0])
        self.inputs: Any = (Input * sizes.inputs).from_buffer(self._memory, places["inputs"][0])
        self.paces: Any = (Pace * sizes.paces).from_buffer(self._memory, places["paces"][0])
        self.ring, self.slow_calls, self._heap = (
            memoryview(self._memory)[slice(*places[name])] for name in ("ring", "slow_calls", "heap")
        )
        self.ring_from = 0  # the number of the oldest call that is here

    def update(self, reading: Reading) -> None:
        for offset, data in reading.tables:
            self._memory[offset : offset + len(data)] = data
        self.ring_from = max(self.ring_from, reading.ring_from, self.counts.ring_count - self.sizes.ring)

    def whole_mark(self, low_bits: int) -> int:
        return int(self.counts.mark + (low_bits - self.counts.mark + 2**31) % 2**32 - 2**31)

    def _in_heap(self, offset: int, size: int) -> bytes:
        return bytes(self._heap[offset : offset + size])

    def text(self, offset: int, longest: int = 512) -> str:
        return self._in_heap(offset, longest).partition(b"\0")[0].decode(errors="replace") if offset else ""

    def device_name(self, index: int) -> str:
        context = self.counts.devices[index].context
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
            is_sparse, is_made_dense = storage > 0, storage > _MADE_DENSE
            arrays.append(Array(identity, producer, name, shape, is_sparse, bool(is_written), size, is_made_dense))
        return arrays[: of.inputs], arrays[of.inputs :]

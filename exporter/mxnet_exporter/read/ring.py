"""The timer's trace."""

from __future__ import annotations

import struct
from typing import Iterable, Iterator

import msgspec

from ..model.records import UNDECODABLE, Call, TraceBatch
from ..model.ring import CALL, CALL_BYTES, MARK, TimedCalls
from ..model.window import SPAN_MARK

_BYTES_AT_ONCE = 1000 * CALL_BYTES


class TimedCallsReader:
    def __init__(self) -> None:
        self.damaged = 0

    def read(self, chunks: Iterable[bytes]) -> Iterator[TraceBatch]:
        try:
            data = b"".join(chunks)
            timed = msgspec.msgpack.decode(data, type=TimedCalls) if data else TimedCalls(b"", {}, 0)
            yield TraceBatch(ranges=timed.ranges)
            for start in range(0, len(timed.records), _BYTES_AT_ONCE):
                yield _batch(timed, timed.records[start : start + _BYTES_AT_ONCE])
        except (*UNDECODABLE, KeyError, struct.error):
            self.damaged += 1


def _batch(timed: TimedCalls, records: bytes) -> TraceBatch:
    batch, offset, sites = TraceBatch(), timed.clock_offset, timed.sites
    latest: dict[str, int] = {}
    for nanoseconds, used, duration, site, mark, thread in CALL.iter_unpack(records):
        start = (nanoseconds + offset) // 1000
        if site == MARK:
            batch.calls.append(Call(start, 0, f"{SPAN_MARK}{mark}", "", thread))
            continue
        name, device, layer, output_bytes = sites[site]
        batch.calls.append(Call(start, duration, name, device, thread, layer, output_bytes))
        if latest.get(device) != used:
            latest[device] = used
            batch.memory.setdefault(device, []).append((start + duration, used))
    return batch

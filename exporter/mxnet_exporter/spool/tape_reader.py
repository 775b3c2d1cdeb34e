"""Copies what is new on a tape into a reading. It writes nothing there, and a file that is cut short cannot harm it."""

from __future__ import annotations

import struct
import time
from ctypes import sizeof
from typing import Any, Callable, Iterator

import msgspec

from ..analysis.tape.reading import Cells, Reading, Status
from ..errors import InputError
from ..job import layout
from ..job.events import CELL
from ..job.layout import RECORD_BYTES, Counts, Header, Sizes
from ..job.tape import status_in
from ..model.records import UNDECODABLE
from .checkpoint import DamagedFile

_SEGMENTS_AT_ONCE = 4
_TRIES = 3  # an engine that never pauses for so long has calls too short to matter


class TapeReader:
    def __init__(self, name: str, read: Callable[[int, int], bytes]) -> None:
        """`read` takes a size and an offset."""
        self._read_some, header = read, read(sizeof(Header), 0).ljust(sizeof(Header), b"\0")
        found = Header.from_buffer_copy(header)
        self.sizes = sizes = Sizes(*found.sizes)
        if found.magic == layout.MAGIC and found.version > layout.VERSION:
            raise InputError(
                f"{name} has format {found.version}, and this release reads up to {layout.VERSION}. "
                "Upgrade mxnet-exporter."
            )
        is_sound = (
            all(0 < size <= most for size, most in zip(sizes, layout.LARGEST)) and sizes.segment_bytes % CELL.size == 0
        )
        if found.magic != layout.MAGIC or not is_sound or sizes.sites < sizes.operators:
            raise DamagedFile("it does not begin as a tape does")
        self._places, self._cells = sizes.places(), sizes.segment_bytes // CELL.size
        self._next_number, self._heap_read, self._calls_read, self._stamps_read = self._cells, 0, 0, 0
        self._slow_calls_read = 0

    def go_back_to(self, serial: int) -> None:
        self._next_number = serial * self._cells

    def _read(self, name: str, start: int = 0, end: int | None = None) -> bytes:
        first, last = self._places[name]
        size = (last - first if end is None else min(end, last - first)) - start
        data = self._read_some(size, first + start) if size > 0 else b""
        if len(data) < size:
            raise DamagedFile("it is cut short")
        return data

    def header(self) -> Header:
        return Header.from_buffer_copy(self._read("header"))

    def counts(self) -> Counts:
        return Counts.from_buffer_copy(self._read("counts"))

    def status(self) -> tuple[Status, dict[str, Any]]:
        """Also as plain data, for the host."""
        for tries_left in range(_TRIES, -1, -1):
            try:
                plain = status_in(self._read("status"))
                return msgspec.convert(plain, Status), plain
            except (*UNDECODABLE, TypeError) as error:
                if not tries_left:
                    raise DamagedFile(error) from None
                time.sleep(0.001)  # we may have met the writer in both copies
        raise AssertionError

    def read(self, status: Status, has_ended: bool) -> Reading:
        """The tables come before the events, so that each mark in them has its span."""
        reading = Reading(time.monotonic(), time.time(), self.sizes, status)
        is_behind = sum(serial >= self._next_number // self._cells for serial in self._serials()) > _SEGMENTS_AT_ONCE
        counts = self.counts() if is_behind else self._read_tables(reading)
        reading.stamps = b"".join(data for _, data in self._latest("stamps", self._stamps_read, counts.stamp_count))
        self._stamps_read, reading.cells = counts.stamp_count, list(self._read_cells(is_behind))
        reading.is_over = has_ended and not is_behind
        return reading

    def _read_tables(self, reading: Reading) -> Counts:
        def table(name: str, first: int, end: int) -> tuple[int, bytes]:
            size = RECORD_BYTES[name]
            return self._places[name][0] + first * size, self._read(name, first * size, end * size)

        for _ in range(_TRIES):  # so that the sites' totals hold exactly the calls of the ring
            counts = self.counts()
            sites = [table("sites", 0, counts.operator_count), table("sites", self.sizes.operators, counts.site_count)]
            paces = table("paces", 0, counts.input_count)
            if self.counts().ring_count == counts.ring_count:
                break
        others = table("operators", 0, counts.operator_count), table("inputs", 0, counts.input_count)
        heap_size = self.counts().heap_size  # what these records name may have been stored after the first counts
        reading.tables = [
            (self._places["counts"][0], bytes(counts)),
            *sites,
            *others,
            paces,
            table("heap", self._heap_read, heap_size),
        ]
        reading.tables += self._latest("ring", self._calls_read, counts.ring_count)
        reading.tables += self._latest("slow_calls", self._slow_calls_read, counts.slow_count)
        self._heap_read, self._calls_read, self._slow_calls_read = heap_size, counts.ring_count, counts.slow_count
        reading.ring_from = max(self.counts().ring_count + 1 - self.sizes.ring, 0)
        return counts

    def _latest(self, ring: str, first: int, end: int) -> Iterator[tuple[int, bytes]]:
        room, size = getattr(self.sizes, ring), RECORD_BYTES[ring]
        first = max(first, end - room)
        while first < end:
            count = min(end - first, room - first % room)
            yield (
                self._places[ring][0] + first % room * size,
                self._read(ring, first % room * size, (first % room + count) * size),
            )
            first += count

    def _serials(self) -> tuple[int, ...]:
        return struct.unpack(f"{self.sizes.segments}I", self._read("serials"))

    def _read_cells(self, is_behind: bool) -> Iterator[Cells]:
        serials = self._serials()
        wanted = sorted(serial for serial in set(serials) if serial >= self._next_number // self._cells)
        for serial in wanted[: _SEGMENTS_AT_ONCE if is_behind else None]:
            first, place = max(self._next_number, serial * self._cells), serials.index(serial)
            start = place * self.sizes.segment_bytes + first % self._cells * CELL.size
            end = (place + 1) * self.sizes.segment_bytes
            if serial == wanted[-1]:  # a cell that had its key before we began to copy it is whole
                end = start + CELL.size * _cells_with_a_key(self._read("events", start, end))
            data = self._read("events", start, end)
            if self._serials()[place] == serial:  # or else it has been written over meanwhile
                self._next_number = first + len(data) // CELL.size
                yield Cells(first, data)


def _cells_with_a_key(data: bytes) -> int:
    low, high = 0, len(data) // CELL.size
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if CELL.unpack_from(data, middle * CELL.size)[-1] else (low, middle)
    return low

"""The tape as its writer sees it: one stretch of memory, which may be a mapped file."""

import ctypes
import fcntl
import json
import os
import struct
import zlib
from contextlib import suppress
from typing import Any, Dict, Optional, Tuple

from . import layout
from .faults import suppress_ours
from .files import open_regular
from .native import Portable

STATUS = struct.Struct("II")  # its checksum and its length, before its JSON

_FIRST_SEGMENTS = 4


class Tape:
    """One serves a process, and its forks, for good: the timer's indexes lead into it."""

    def __init__(self, native: Portable, limit: float) -> None:
        self.sizes = layout.sizes_within(limit)
        self._native, self._places = native, self.sizes.places()
        start = native.reserve_tape(self.sizes)
        self.memory = memoryview((ctypes.c_char * self._places["events"][1]).from_address(start)).cast("B")
        self.header = layout.Header.from_address(start)
        self.counts = layout.Counts.from_address(start + self._places["counts"][0])
        self.serials = self.memory[slice(*self._places["serials"])].cast("I")
        self.usable_segments = 0
        self._file: Optional[Tuple[str, int]] = None  # its path and its inode
        self._status = b""

    def begin_in_memory(self) -> None:
        """It also lets go of a file."""
        self._native.move_tape(-1, False)
        self._begin(None, self.sizes.segments)

    def begin_in_file(self, directory: str, final_directory: str, mode: int, with_totals: bool) -> None:
        """The mapping holds the lock, so we keep no descriptor that the script could close."""
        file = os.open(os.path.join(directory, layout.TAPE), os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            os.posix_fallocate(file, 0, self.segment_at(_FIRST_SEGMENTS))  # or a full disk would be a SIGBUS
            self._native.move_tape(file, with_totals)
            self._begin((os.path.join(final_directory, layout.TAPE), os.fstat(file).st_ino), _FIRST_SEGMENTS)
        finally:
            os.close(file)

    def _begin(self, file: Optional[Tuple[str, int]], segments: int) -> None:
        self._file, self.usable_segments, self._status = file, segments, b""
        self.header.magic, self.header.version, self.header.sizes = layout.MAGIC, layout.VERSION, self.sizes

    def segment_at(self, place: int) -> int:
        return self._places["events"][0] + place * self.sizes.segment_bytes

    def grow(self) -> None:
        """By one segment, if its limit and its disk allow."""
        if self._file and self.usable_segments < self.sizes.segments:
            with suppress_ours(OSError), open(open_regular(self._file[0], os.O_RDWR), "rb", 0) as file:
                if os.fstat(file.fileno()).st_ino == self._file[1]:
                    os.posix_fallocate(file.fileno(), self.segment_at(self.usable_segments), self.sizes.segment_bytes)
                    self.usable_segments += 1

    def publish(self, status: Dict[str, Any]) -> None:
        text = json.dumps(status, separators=(",", ":")).encode()
        if text != self._status:
            record = STATUS.pack(zlib.crc32(text), len(text)) + text
            if len(record) > layout.STATUS_BYTES:
                raise ValueError("the status is too long for the tape")
            for start in range(*self._places["status"], layout.STATUS_BYTES):
                self.memory[start : start + len(record)] = record
            self._status = text


def sizes_in(header: bytes) -> layout.Sizes:
    return layout.Sizes(*layout.Header.from_buffer_copy(header).sizes)


def status_in(copies: bytes) -> Dict[str, Any]:
    for start in (0, layout.STATUS_BYTES):
        checksum, length = STATUS.unpack_from(copies, start)
        text = copies[start + STATUS.size : start + STATUS.size + length]
        if length and zlib.crc32(text) == checksum:
            return dict(json.loads(text))
    raise ValueError("its status has a wrong checksum")


def status_of(run: str) -> Dict[str, Any]:
    """Of the tape in a run's directory. Empty if that cannot be read."""
    with suppress(OSError, ValueError, TypeError, struct.error), open(
        open_regular(os.path.join(run, layout.TAPE)), "rb"
    ) as file:
        file.seek(sizes_in(file.read(ctypes.sizeof(layout.Header))).places()["status"][0])
        return status_in(file.read(2 * layout.STATUS_BYTES))
    return {}

"""The trainer's side of a spool. It never waits for a sidecar, and never outgrows its limit."""

from __future__ import annotations

import os
from collections import deque
from contextlib import suppress

import msgspec

from ..model.records import UNDECODABLE
from ..model.window import ReaderCost, Request, Window
from .directory import READER_COST, REQUESTS, TRACE_SUFFIX, WINDOW_SUFFIX, RunDirectory, write_atomically

_BLOCK_BYTES = 4096
_MOST_UNWRITTEN_BYTES = 4_000_000


class SpoolWriter:
    def __init__(self, directory: RunDirectory, limit: float) -> None:
        self._directory, self._limit = directory, limit
        self._unwritten: deque[tuple[int, bytes]] = deque()  # kept through a fault of the volume
        self._traces: deque[tuple[str, int]] = deque()
        self._windows: deque[tuple[str, int]] = deque()
        self._bytes = 0
        self._reader_cost = ReaderCost()

    def accept(self, window: Window, trace: str | bytes | None) -> None:
        if not self.takes_traces() and not window.final:
            window.graphs = []
        self._unwritten.append((window.sequence, msgspec.json.encode(window)))
        while len(self._unwritten) > 1 and sum(len(data) for _, data in self._unwritten) > _MOST_UNWRITTEN_BYTES:
            self._unwritten.popleft()
        self._directory.ensure()
        self._forget_consumed()
        try:
            if trace and len(self._unwritten) == 1 and (isinstance(trace, bytes) or os.path.exists(trace)):
                path = self._path(window.sequence, TRACE_SUFFIX)
                if isinstance(trace, bytes):
                    write_atomically(path, trace)
                else:
                    os.chmod(trace, 0o644)
                    os.rename(trace, path)
                self._note(self._traces, path, os.path.getsize(path))
            while self._unwritten:
                sequence, data = self._unwritten[0]
                write_atomically(self._path(sequence, WINDOW_SUFFIX), data)
                self._note(self._windows, self._path(sequence, WINDOW_SUFFIX), len(data))
                self._unwritten.popleft()
        except OSError:
            while self._traces:  # on a full volume, counters matter more than traces
                self._remove_oldest(self._traces)
            raise
        while self._bytes > self._limit and (self._traces or len(self._windows) > 1):
            self._remove_oldest(self._traces or self._windows)

    def _path(self, sequence: int, suffix: str) -> str:
        return os.path.join(self._directory.path, f"{sequence:012}{suffix}")

    def _note(self, files: deque[tuple[str, int]], path: str, size: int) -> None:
        files.append((path, size + _BLOCK_BYTES - size % _BLOCK_BYTES))
        self._bytes += files[-1][1]

    def _remove_oldest(self, files: deque[tuple[str, int]]) -> None:
        path, size = files.popleft()
        self._bytes -= size
        with suppress(OSError):
            os.unlink(path)

    def _forget_consumed(self) -> None:
        for files in (self._traces, self._windows):
            while files and not os.path.exists(files[0][0]):
                self._remove_oldest(files)

    def takes_traces(self) -> bool:
        """With no sidecar reading, the room goes to counters, which then stay exact for longer."""
        return self._bytes < 0.75 * self._limit and not self._unwritten

    def request(self) -> Request:
        return Request(*map(self._consume, REQUESTS))

    def reader_cost(self) -> ReaderCost:
        with suppress(OSError, *UNDECODABLE), open(os.path.join(self._directory.path, READER_COST), "rb", 0) as file:
            self._reader_cost = msgspec.json.decode(file.read(_BLOCK_BYTES), type=ReaderCost)
        return self._reader_cost

    def _consume(self, name: str) -> bool:
        try:
            os.unlink(os.path.join(self._directory.path, name))
        except OSError:
            return False
        return True

"""Puts a trace of any size in time order. MXNet writes each thread's events in one stretch."""

from __future__ import annotations

from bisect import bisect_left
from typing import IO, Any, Callable, Generic, Iterator, List, TypeVar

import msgspec

T = TypeVar("T")
_RUN_LENGTH = 4096


class TimeOrder(Generic[T]):
    """Sorted runs go to a scratch file; only those that overlap in time are in memory at once."""

    def __init__(self, scratch: IO[bytes], kind: Any, time_of: Callable[[T], int]) -> None:
        self._scratch, self._time_of = scratch, time_of
        self._decode = msgspec.msgpack.Decoder(List[kind]).decode
        self._gathered: list[T] = []
        self._runs: list[tuple[int, int, int]] = []  # first time, offset, length

    def add(self, items: list[T]) -> None:
        self._gathered += items
        if len(self._gathered) >= _RUN_LENGTH:
            self._store()

    def _store(self) -> None:
        if self._gathered:
            self._gathered.sort(key=self._time_of)
            data = msgspec.msgpack.encode(self._gathered)
            self._runs.append((self._time_of(self._gathered[0]), self._scratch.seek(0, 2), len(data)))
            self._scratch.write(data)
            self._gathered = []

    def batches(self) -> Iterator[list[T]]:
        self._store()
        waiting: list[T] = []
        for first, offset, length in sorted(self._runs):
            ready = bisect_left(list(map(self._time_of, waiting)), first)
            if ready:
                yield waiting[:ready]
            self._scratch.seek(offset)
            waiting = waiting[ready:] + self._decode(self._scratch.read(length))
            waiting.sort(key=self._time_of)
        if waiting:
            yield waiting

"""Reads a large trace file on several cores, with the same result as on one."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections import deque
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, Callable, Iterator

from ..model.records import CHUNK_BYTES, TraceBatch
from ..read.trace import TraceReader, first_boundary, read_part

_PART_BYTES = 4_000_000
_SMALLEST_FILE_BYTES = 32_000_000
_MOST_WORKERS = 3  # each holds about 30 MB


def is_worth_it(size: int) -> bool:
    return size >= _SMALLEST_FILE_BYTES and _cores() > 1


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1


def read_in_parallel(descriptor: int, reader: TraceReader, advance: Callable[[int], object]) -> Iterator[TraceBatch]:
    """The first part, which names the devices, is read here."""
    edges, size = [0], os.fstat(descriptor).st_size
    for offset in range(CHUNK_BYTES, size, _PART_BYTES):
        boundary = first_boundary(os.pread(descriptor, CHUNK_BYTES, offset))
        if boundary is not None:
            edges.append(offset + boundary)
    parts = list(zip(edges, [*edges[1:], size]))
    yield from reader.read(_chunks(descriptor, *parts[0]))
    workers = min(_cores(), _MOST_WORKERS)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _end_with_parent) as pool:
        under_way: deque[Future[bytes]] = deque()
        for start, end in parts[1:]:
            with _interrupt_put_off():
                under_way.append(pool.submit(_work, descriptor, start, end, reader.devices))
            if len(under_way) > 2 * workers:
                yield reader.join(under_way.popleft().result())
            advance(end - start)
        while under_way:
            yield reader.join(under_way.popleft().result())


@contextmanager
def _interrupt_put_off() -> Iterator[None]:
    """Python drops an exception that is raised in one of its hooks around a fork."""
    came: list[int] = []
    usual = signal.signal(signal.SIGINT, lambda number, _: came.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if came:
        signal.raise_signal(signal.SIGINT)


def _end_with_parent() -> None:
    def watch(parent: Any) -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, args=(multiprocessing.parent_process(),), daemon=True).start()


def _chunks(descriptor: int, start: int, end: int) -> Iterator[bytes]:
    for offset in range(start, end, CHUNK_BYTES):
        yield os.pread(descriptor, min(CHUNK_BYTES, end - offset), offset)


def _work(descriptor: int, start: int, end: int, devices: dict[int | str, str]) -> bytes:
    return read_part(_chunks(descriptor, start, end), devices)

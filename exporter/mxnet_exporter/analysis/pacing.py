"""Hands the GIL back between pieces of work. Within a piece, Python itself does so after 5 ms."""

from __future__ import annotations

import time
from typing import Iterable, Iterator, TypeVar

T = TypeVar("T")
_SLICE_SECONDS = 0.001


def yielding_gil(items: Iterable[T]) -> Iterator[T]:
    due = time.monotonic() + _SLICE_SECONDS
    for item in items:
        yield item
        if time.monotonic() > due:
            time.sleep(1e-5)  # sleep(0) takes the GIL back before a waiting thread has woken
            due = time.monotonic() + _SLICE_SECONDS

"""Hands the GIL back during long loops, so that the training thread never waits long for it."""

from __future__ import annotations

import threading
import time
from typing import Iterable, Iterator, TypeVar

T = TypeVar("T")
_SLICE_SECONDS = 0.001


class _Pace(threading.local):
    polite = False
    due = 0.0


_pace = _Pace()


def be_polite() -> None:
    """Marks this thread as one that shares its interpreter with training."""
    _pace.polite = True


def is_polite() -> bool:
    return _pace.polite


def breathe() -> None:
    if _pace.polite and time.monotonic() > _pace.due:
        time.sleep(1e-5)  # sleep(0) takes the GIL back before a waiting thread has woken
        _pace.due = time.monotonic() + _SLICE_SECONDS


def paced(items: Iterable[T], every: int = 32) -> Iterable[T]:
    return _paced(items, every) if _pace.polite else items


def _paced(items: Iterable[T], every: int) -> Iterator[T]:
    for index, item in enumerate(items):
        if not index % every:
            breathe()
        yield item

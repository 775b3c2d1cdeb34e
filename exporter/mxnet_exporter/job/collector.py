"""When Python's collector ran. The callback is all C, since one in Python could swallow a signal's exception."""

import gc
import time
from collections import deque
from contextlib import suppress
from functools import partial
from itertools import repeat
from typing import Any, Deque, Iterator, Optional, Tuple

_MOST_EVENTS = 50_000


class Collections:
    def __init__(self) -> None:
        self._events: Deque[Tuple[bool, float]] = deque(maxlen=_MOST_EVENTS)
        self._began: Optional[float] = None
        # The collector calls callback("start", facts), which here reads a property of that name.
        properties = {"start": self._noting(True), "stop": self._noting(False)}
        self._callback: Any = partial(getattr, type("Clock", (), properties)())
        gc.callbacks.append(self._callback)

    def _noting(self, is_start: bool) -> property:
        return property(partial(next, map(self._events.append, zip(repeat(is_start), iter(time.monotonic, None)))))

    def take(self) -> Iterator[Tuple[float, float]]:
        for _ in range(len(self._events)):
            is_start, moment = self._events.popleft()
            if not is_start and self._began is not None:
                yield self._began, moment
            self._began = moment if is_start else None

    def close(self) -> None:
        with suppress(ValueError):
            gc.callbacks.remove(self._callback)

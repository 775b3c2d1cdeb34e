"""Readers share the GIL with training, so each route may use only a little of its time."""

from __future__ import annotations

import threading
import time
from contextlib import contextmanager
from typing import Callable, Iterator

_SHARE_OF_TIME = 0.01
_BURST_SECONDS = 0.03
_ACCEPTING_SECONDS = 0.0005  # a request's cost outside its own thread
_GLANCE_SECONDS = 0.05
_IDLE_SHARE = 0.15


class Allowance:
    def __init__(self, longest_wait: float) -> None:
        self._longest_wait = longest_wait
        self._queue = threading.Lock()
        self.refill()

    def refill(self) -> None:
        self._seconds, self._counted_at = _BURST_SECONDS, time.monotonic()

    @contextmanager
    def turn(self, has_left: Callable[[], bool]) -> Iterator[None]:
        """Waits until the route has earned back what it spent. The thread's CPU time is then charged to it."""
        deadline = time.monotonic() + self._longest_wait
        while time.monotonic() < deadline and not has_left():
            if self._queue.acquire(timeout=_GLANCE_SECONDS):
                try:
                    self._wait_for_balance(deadline, has_left)
                finally:
                    self._queue.release()
                break
        began = time.thread_time()
        try:
            yield
        finally:
            self._seconds -= time.thread_time() - began + _ACCEPTING_SECONDS

    def _wait_for_balance(self, deadline: float, has_left: Callable[[], bool]) -> None:
        while self._balance() < 0 and time.monotonic() < deadline and not has_left():
            used = time.process_time()
            time.sleep(_GLANCE_SECONDS)
            if time.process_time() - used < _IDLE_SHARE * _GLANCE_SECONDS:  # it may be the job itself that asks
                self.refill()

    def _balance(self) -> float:
        now = time.monotonic()
        earned, self._counted_at = (now - self._counted_at) * _SHARE_OF_TIME, now
        self._seconds = min(max(self._seconds, -self._longest_wait * _SHARE_OF_TIME) + earned, _BURST_SECONDS)
        return self._seconds

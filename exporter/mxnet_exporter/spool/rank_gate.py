"""Under `watch`, a process takes a rank only once it has shown that it does work of its own."""

from __future__ import annotations

import time
from collections import deque
from typing import Callable

from ..model.window import ReaderCost, Request, Window
from .directory import RunDirectory
from .writer import SpoolWriter

_MOST_KEPT = 100
_FIRST_TRACE_SECONDS = 0.5


class RankGate:
    def __init__(self, writer: SpoolWriter, directory: RunDirectory, qualifies: Callable[[Window], bool]) -> None:
        self.is_admitted = False
        self._writer, self._directory, self._qualifies = writer, directory, qualifies
        self._withheld = 0
        self._traces_until = 0.0
        self._with_calls: deque[Window] = deque(maxlen=_MOST_KEPT)

    def accept(self, window: Window, trace: str | bytes | None) -> None:
        if not self.is_admitted:
            if window.table.strip() or window.operators:
                self._with_calls.append(window)
            if not self._qualifies(window):
                self._withheld += 1
                return
            run, self.is_admitted = window.run, True
            run.rank, run.started = self._directory.claim_rank(run.rank or None), time.time()
            self._add_earlier_calls(window)
            self._traces_until = time.monotonic() + _FIRST_TRACE_SECONDS
        window.sequence -= self._withheld
        self._writer.accept(window, trace if window.traced else None)

    def _add_earlier_calls(self, window: Window) -> None:
        earlier = [one for one in self._with_calls if one is not window]
        self._with_calls.clear()
        window.table = "\n".join(one.table for one in (*earlier, window) if one.table)
        window.operators = [calls for one in (*earlier, window) for calls in one.operators]
        window.recorded_seconds += sum(one.recorded_seconds for one in earlier)
        window.traced &= not earlier or window.by_timer
        window.partly_traced |= bool(earlier)
        for use in window.memory:
            use.peak = max(old.peak for one in (*earlier, window) for old in one.memory if old.device == use.device)

    def takes_traces(self) -> bool:
        return self._writer.takes_traces()

    def reader_cost(self) -> ReaderCost:
        return self._writer.reader_cost()

    def request(self) -> Request:
        """A worker may be gone before the reader has seen it and asked for a trace."""
        request = self._writer.request()
        return request._replace(trace=True) if time.monotonic() < self._traces_until else request

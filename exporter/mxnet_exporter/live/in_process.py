"""The sink of a probe whose windows are folded in its own process."""

from __future__ import annotations

from typing import Callable

from ..model.window import ReaderCost, Request, Window
from ..spool.reader import file_chunks
from .run import Run


class InProcess:
    def __init__(self) -> None:
        self._runs: list[Run] = []
        self.serving_seconds: Callable[[], float] = float

    def runs(self) -> list[Run]:
        return self._runs

    def accept(self, window: Window, trace: str | bytes | None) -> None:
        self._runs = self._runs or [Run(window)]
        self._runs[0].fold(window, [trace] if isinstance(trace, bytes) else file_chunks(trace))

    def takes_traces(self) -> bool:
        return True

    def reader_cost(self) -> ReaderCost:
        return ReaderCost(upkeep=self.serving_seconds())

    def request(self) -> Request:
        return self._runs[0].take_request()

"""Calls of a network outside training, each from its start until its outputs are ready."""

from __future__ import annotations

from typing import Iterable, Mapping

from .spans import Forward, Read, Span

_MOST_PENDING = 100_000
_WAKING_SECONDS = 0.05  # for a caller to come out of its wait
_STRAIGHT_AWAY_SECONDS = 0.0002  # from a call's return to its caller's wait
_STAMP_SECONDS, _LONGEST_SECONDS = 0.5, 60.0  # for a stamp to be read, once its caller has the outputs or not


class Inferences:
    def __init__(self) -> None:
        self.untimed = 0
        self.pending: list[Forward] = []
        self._latest: dict[int, int] = {}  # each thread's, by its number
        self._waits: dict[int, Read] = {}
        self._last: Forward | None = None  # of those so far, the one that was ready last

    def add(self, spans: Iterable[Span]) -> None:
        for span in spans:
            if type(span) is Forward and not (span.recorded or span.training):
                self.pending.append(span)
                self._latest[span.thread] = span.number
            elif type(span) is Read and span.is_awaited and span.thread in self._latest:
                self._waits[self._latest.pop(span.thread)] = span

    def take(self, stamps: Mapping[int, float], now: float, at_once: bool, may_be_stamped: int | None) -> list[Forward]:
        """Those that are over. A stamp may still come for those from the number `may_be_stamped` on."""
        calls, self.pending, taken = self.pending, [], []
        for call in calls:
            wait, stamp = self._waits.get(call.number), stamps.get(call.number)
            is_hopeless = may_be_stamped is None or (call.number < may_be_stamped and now - call.end > _LONGEST_SECONDS)
            if stamp is not None:
                call.ready = _as_its_caller_saw_it(max(stamp, call.end), wait, call.outputs)
                is_over = bool(wait) or at_once or now - stamp > _WAKING_SECONDS
            else:
                call.ready = wait.end if wait else 0.0
                is_over = bool(wait and (at_once or is_hopeless or now - wait.end > _STAMP_SECONDS))
            if is_over:
                taken.append(call)
                self._waits.pop(call.number, None)
            elif len(self.pending) >= _MOST_PENDING or (is_hopeless and (at_once or now - call.end > _LONGEST_SECONDS)):
                self.untimed += 1
            else:
                self.pending.append(call)
        self._latest = self._latest if self.pending else {}
        self._note_crowding(calls)
        return taken

    def _note_crowding(self, calls: list[Forward]) -> None:
        """The engine mixes the calls of two threads that are inside networks at once."""
        for call in sorted(calls, key=lambda call: call.start):
            last = self._last
            if last and last.thread != call.thread and call.start < (last.ready or float("inf")):
                last.crowded = call.crowded = True
            if not (last and call.ready and last.ready > call.ready):
                self._last = call


def _as_its_caller_saw_it(ready: float, wait: Read | None, outputs: int) -> float:
    """The engine may wake a caller before it writes the stamp, or a little after."""
    if wait is None or wait.start > ready + _STRAIGHT_AWAY_SECONDS:
        return ready
    return wait.end if outputs == 1 else max(ready, wait.end)

"""Calls of a network outside training, each from its start until its outputs are ready."""

from __future__ import annotations

import time
from collections import deque
from typing import Sequence

from ..mxnet.marks import Handle, Marks
from ..mxnet.stamps import Stamps
from .spans import Forward

_MOST_PENDING = 100_000
_WAKING_SECONDS = 0.05  # for a caller to come out of its wait
_STRAIGHT_AWAY_SECONDS = 0.0002  # from a call's return to its caller's wait


class Inference:
    __slots__ = ("outputs", "slot", "span", "waited")

    def __init__(self, span: Forward, outputs: Sequence[Handle], slot: int | None) -> None:
        self.span, self.outputs, self.slot = span, outputs, slot
        self.waited: tuple[float, float] | None = None

    def note_wait(self, array: object, start: float) -> bool:
        """True if the wait that has just ended was for one of its outputs."""
        end, handle = time.perf_counter(), getattr(array, "handle", None)
        for output in self.outputs:
            if output is handle:
                self.waited = start, end
                return True
        return False


class Inferences:
    def __init__(self) -> None:
        self.untimed = 0
        self._stamps = Stamps()
        self._pending: deque[Inference] = deque()
        self._latest: Inference | None = None
        self._latest_begun: Forward | None = None

    @property
    def under_way(self) -> bool:
        return bool(self._pending)

    def begin(self, span: Forward) -> None:
        """The engine mixes the calls of two threads that are inside networks at once."""
        other, self._latest_begun, latest = self._latest_begun, span, self._latest
        if other is None or other.thread == span.thread or other.ready:
            return
        if not (latest and latest.span is other and (latest.waited or self._stamp(latest))):
            other.crowded = span.crowded = True

    def add(self, span: Forward, outputs: Sequence[Handle], marks: Marks, mark: int | None) -> Inference | None:
        if len(self._pending) >= _MOST_PENDING:
            self.untimed += 1
            return None
        inference = self._latest = Inference(span, outputs, self._stamps.order(marks, mark, outputs))
        self._pending.append(inference)
        return inference

    def take(self, at_once: bool) -> list[Forward]:
        """Those that are over, with `ready` set."""
        taken, now = [], time.perf_counter()
        for _ in range(len(self._pending)):
            inference = self._pending.popleft()
            span, waited, stamp = inference.span, inference.waited, self._stamp(inference)
            if inference.slot is None and waited:
                span.ready = waited[1]
            elif inference.slot is None and (at_once or now - span.end > 60):
                self.untimed += 1
                continue
            elif stamp is None or not (waited or at_once or now - stamp > _WAKING_SECONDS):
                self._pending.append(inference)
                continue
            else:
                span.ready = _as_its_caller_saw_it(max(stamp, span.end), waited, len(inference.outputs))
                self._stamps.release(inference.slot or 0)
            taken.append(span)
        return taken

    def _stamp(self, inference: Inference) -> float | None:
        return None if inference.slot is None else self._stamps.read(inference.slot)


def _as_its_caller_saw_it(ready: float, waited: tuple[float, float] | None, outputs: int) -> float:
    """The engine may wake a caller before it writes the stamp, or a little after."""
    if waited is None or waited[0] > ready + _STRAIGHT_AWAY_SECONDS:
        return ready
    return waited[1] if outputs == 1 else max(ready, waited[1])

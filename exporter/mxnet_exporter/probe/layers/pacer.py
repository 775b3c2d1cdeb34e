"""Waits for the engine after each operator, for as much of a step as the step can afford."""

from __future__ import annotations

import time
from typing import Any, Callable, Sequence

from ..mxnet.marks import Fence, Handle, Marks
from .events import Interval

_LEAST_ALLOWANCE_SECONDS = 0.22  # of serialized running in a step; a long step gives half its usual time
_LEAST_CATCHING_UP_SECONDS = 0.12


def now() -> int:
    return time.time_ns() // 1000  # the profiler's clock


class Pacer:
    """Visits are numbered through the step. One stretch of them is timed, and the next step goes on from its end."""

    def __init__(self, marks: Marks, first_visit: int, usual_seconds: float, at_edge: Callable[[], bool]) -> None:
        self.first_visit = first_visit
        self.start = self.end = self.since = 0  # of the timed stretch, and of the visit under way
        self.visits = 0
        self.stalled: Fence | None = None  # the wait that ran out of time
        self.untimed: dict[str, Sequence[Any]] = {}  # arrays that must be written before the stretch begins
        self._marks, self._at_edge = marks, at_edge
        self._resume_at: int | None = None
        self._allowance = max(_LEAST_ALLOWANCE_SECONDS, usual_seconds / 2)
        self._catching_up = _LEAST_CATCHING_UP_SECONDS + 0.75 * usual_seconds
        self._stretch_ends = 0.0
        self._deadline = time.monotonic() + usual_seconds + self._allowance + _LEAST_CATCHING_UP_SECONDS

    @property
    def is_timing(self) -> bool:
        return bool(self.start) and self._resume_at is None

    @property
    def has_ended(self) -> bool:
        return self._resume_at is not None

    @property
    def seconds_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0.0)

    @property
    def resume_at(self) -> int | None:
        """At the end of the step: the first visit that is still to be timed, if there is one."""
        return self._resume_at if self._resume_at is not None and self._resume_at < self.visits else None

    def catch_up(self, weights: Sequence[Handle]) -> bool:
        """Waits a little for the step before to update the weights. False if the engine is further behind."""
        if not self._wait(weights, self._catching_up):
            return False
        if not self.first_visit:
            self._open()
        return not self.has_ended

    def pass_over(self, source: str, arrays: Sequence[Any]) -> None:
        """The latest arrays of a device, or the gradients. One device may still be at work when another is reached."""
        if not (self.start or self.has_ended):
            self.untimed[source] = arrays

    def visit(self, arrays: Sequence[Handle]) -> Interval:
        """For an operator that has just been queued, and that writes these arrays."""
        number, self.visits = self.visits, self.visits + 1
        if self._resume_at is not None or number < self.first_visit - 1:
            return None
        untimed, self.untimed = self.untimed, {}
        earlier = [array.handle for latest in untimed.values() for array in latest]
        if not self._wait([*arrays, *earlier], self.seconds_left):
            self._resume_at = number
            return None
        if not self.start:
            self._open()
            return None
        start = self.since
        self.since = self.end = now()
        if time.monotonic() > self._stretch_ends:
            self._resume_at = number + 1
            self._at_edge()
        return start, self.end

    def _open(self) -> None:
        if not self._at_edge():
            self._resume_at = self.first_visit
            return
        self.start = self.end = self.since = now()
        self._stretch_ends = time.monotonic() + self._allowance

    def _wait(self, arrays: Sequence[Handle], seconds: float) -> bool:
        fence = self._marks.fence(arrays)
        if not fence.wait(seconds):
            self.stalled = fence
        return self.stalled is None

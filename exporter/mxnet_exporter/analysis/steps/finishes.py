"""How long the engine took over each step. A loop that runs ahead has short steps, and now and then a long one."""

from __future__ import annotations

from collections import deque
from typing import Iterable, Iterator

from ...model.window import Step

_MOST_WAITING = 100_000


class Finishes:
    def __init__(self) -> None:
        self._waiting: deque[tuple[Step, float]] = deque(maxlen=_MOST_WAITING)  # with its end on the loop's clock
        self._stamps: deque[tuple[int, float]] = deque(maxlen=_MOST_WAITING)
        self._lateness = 0.0

    def add_stamps(self, stamps: Iterable[tuple[int, float]]) -> None:
        self._stamps += stamps

    def read(self, steps: Iterable[Step], wall_offset: float, has_stamps: bool) -> Iterator[tuple[str, float]]:
        waiting, stamps = self._waiting, self._stamps
        waiting += ((step, step.start / 1e6 - wall_offset + step.seconds) for step in steps)
        while waiting:
            step, end = waiting[0]
            while stamps and stamps[0][0] < step.mark:
                stamps.popleft()
            if has_stamps and not stamps and not step.is_request:
                return
            waiting.popleft()
            before = self._lateness
            if stamps and stamps[0][0] == step.mark and not step.is_request:
                self._lateness = max(stamps[0][1] - end, 0.0)
            yield step.phase, max(step.seconds + self._lateness - before, 0.0)

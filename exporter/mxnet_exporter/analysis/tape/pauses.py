"""Time that is not the loop's: the process was suspended, or stood at a prompt.

It is cut out of the loop's clock as events come in, so that nothing after this knows of it.
"""

from __future__ import annotations

from collections import deque
from typing import Sequence

from ..parts.stacks import is_at_a_prompt
from ..steps.spans import Span
from .events import Cell, Collection, Delay, Event, Sample, Threads
from .reading import Status

_SWITCHES_A_SECOND = 20  # a thread that waits for the GIL wakes ten times as often
_SHORTEST_SECONDS = 1.0


def is_suspension(delay: Delay) -> bool:
    seconds = delay.end - delay.start
    return delay.switches < _SWITCHES_A_SECOND * seconds and delay.cpu_seconds < delay.possible_seconds + seconds / 10


class Pauses:
    def __init__(self) -> None:
        self.suspensions: deque[tuple[float, float]] = deque(maxlen=100)
        self._pauses: deque[tuple[float, float, float]] = deque(maxlen=1000)  # start, end, and the seconds cut before
        self._busy_until: float | None = None
        self._was_at_a_prompt = False

    def find(self, events: Sequence[Event], status: Status) -> None:
        """A pause at a prompt lasts from one of the main thread's spans to its next."""
        for event in events:
            if isinstance(event, Span):
                if event.thread == status.main_thread:
                    if self._was_at_a_prompt and self._busy_until is not None:
                        self._add(self._busy_until, event.start)
                    self._busy_until, self._was_at_a_prompt = event.end, False
            elif isinstance(event, Delay) and is_suspension(event):
                self._add_suspension(event, events)
            elif isinstance(event, Cell) or _shows_a_prompt(event, status):
                self._was_at_a_prompt = True

    def _add_suspension(self, delay: Delay, events: Sequence[Event]) -> None:
        """It is the longest stretch of the delay in which no span began or ended."""
        edges = (edge for event in events if isinstance(event, Span) for edge in (event.start, event.end))
        moments = sorted({delay.start, delay.end, *(edge for edge in edges if delay.start < edge < delay.end)})
        start, end = max(zip(moments, moments[1:]), key=lambda pair: pair[1] - pair[0])
        if end - start > _SHORTEST_SECONDS:
            self.suspensions.append((start, end))
            self._add(start, end)

    def _add(self, start: float, end: float) -> None:
        last_start, last_end, before = self._pauses[-1] if self._pauses else (0.0, 0.0, 0.0)
        if self._pauses and start <= last_end:  # as when it is suspended at a prompt
            self._pauses[-1] = min(start, last_start), max(end, last_end), before
        elif end > start:
            self._pauses.append((start, end, before + last_end - last_start))

    def on_the_loops_clock(self, moment: float) -> float:
        for start, end, before in reversed(self._pauses):
            if moment > start:
                return moment - before - (min(moment, end) - start)
        return moment - self._pauses[0][2] if self._pauses else moment

    def cut_from(self, events: Sequence[Event]) -> None:
        for event in events if self._pauses else ():
            if isinstance(event, (Span, Sample, Collection)):
                event.start, event.end = self.on_the_loops_clock(event.start), self.on_the_loops_clock(event.end)

    def is_within(self, moment: float) -> bool:
        """On the job's own clock. One that has not ended yet counts too."""
        is_open = self._was_at_a_prompt and self._busy_until is not None and moment > self._busy_until
        return is_open or any(start < moment < end for start, end, _ in reversed(self._pauses))

    def suspended(self, since: float, until: float) -> float:
        return sum(max(min(end, until) - max(start, since), 0.0) for start, end in self.suspensions)


def _shows_a_prompt(event: Event, status: Status) -> bool:
    if isinstance(event, Threads):
        return any(
            thread == status.main_thread and is_at_a_prompt(stack, status.shell) for thread, _, stack in event.threads
        )
    return isinstance(event, Sample) and status.shell != "ipython" and is_at_a_prompt(event.stack, status.shell)

"""Follows the lines whose scalar has become NaN or infinite."""

from __future__ import annotations

from typing import Iterable, Sequence

from msgspec.structs import replace

from ...model.vitals import NotFinite
from ..parts.stacks import Stack, place_in
from ..steps.spans import Read, Span
from ..tape.events import Scalar

_FORGOTTEN_AFTER = 10  # times as many passes as it took to read it once


class Scalars:
    def __init__(self) -> None:
        self._passes = 0
        self._streaks: dict[Stack, tuple[NotFinite, int, float]] = {}  # with the passes and the time at the last read

    def read(self, scalars: Iterable[Scalar], spans: Sequence[Span], own_package: str | None) -> NotFinite | None:
        """The longest streak. A line that reads many scalars after one pass has read one, as far as this counts."""
        events: list[Scalar | Span] = [*scalars, *(one for one in spans if type(one) is not Read)]
        for event in sorted(events, key=lambda one: one.number):
            if not isinstance(event, Scalar):
                self._passes += 1
            elif event.is_finite:
                self._streaks.pop(event.stack, None)
            else:
                new = NotFinite(place_in(event.stack, own_package), 0, 0, 0.0), self._passes, event.end
                old, passes, time = self._streaks.get(event.stack, new)
                passes, reads = self._passes - passes, old.reads + (self._passes > passes or not old.reads)
                streak = replace(old, reads=reads, passes=old.passes + passes, seconds=old.seconds + event.end - time)
                self._streaks[event.stack] = streak, self._passes, event.end
        current = (
            streak
            for streak, passes, _ in self._streaks.values()
            if self._passes - passes <= _FORGOTTEN_AFTER * (streak.passes / streak.reads + 10)
        )
        return max(current, key=lambda streak: streak.reads, default=None)

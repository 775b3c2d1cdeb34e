"""The events of one window, and how a reading is cut into such pieces."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, Iterator, Sequence, TypeVar

from ..steps.spans import Span
from ..tape.events import Drain, Event, Tick
from ..tape.reading import Reading

T = TypeVar("T")

_FRESH_SECONDS = 0.5
_LATE_SECONDS = 3.0


class Piece:
    def __init__(self, events: Sequence[Event], now: float, is_current: bool) -> None:
        self.events, self.now, self.is_current = events, now, is_current  # only the current one has the tape's tables
        self.spans: list[Span] = []
        self._notes: defaultdict[type, list[Any]] = defaultdict(list)
        for event in events:
            if isinstance(event, Span):
                self.spans.append(event)
            else:
                self._notes[type(event)].append(event)

    def all(self, kind: type[T]) -> list[T]:
        return self._notes.get(kind, [])

    def last(self, kind: type[T]) -> T | None:
        return self.all(kind)[-1] if kind in self._notes else None


def cut(events: list[Event], reading: Reading, ended_at: float, needs_no_tick: bool) -> Iterator[Piece]:
    """Leaves in `events` those that must wait. The last window `ended_at` that time.

    A tick comes after the note of any suspension, so events wait for one. A sampler that cannot have the GIL, as
    between two requests of uWSGI's, makes none.
    """
    ticks = [at for at, event in enumerate(events) if type(event) is Tick]
    count, now, interval = len(events), reading.time, reading.status.options.interval
    if reading.is_over:
        now = max([ended_at, *(event.end for event in events[-50:])])
    elif ticks and (not reading.tables or now - events[ticks[-1]].end > _FRESH_SECONDS):
        count, now = ticks[-1] + 1, events[ticks[-1]].end
    elif not ticks:
        count = next((at for at, event in enumerate(events) if now - event.end < _FRESH_SECONDS), count)
        if now - ended_at < interval + 2 * _FRESH_SECONDS or not (count or needs_no_tick):
            return
        now = max(event.end for event in events[:count]) if count else now
    taken, first = events[:count], 0
    del events[:count]
    drains = [at for at, event in enumerate(taken) if type(event) is Drain]
    if drains:  # a window holds one, with its tick if that has come
        ends = [next((at for at in ticks if one < at < later), one) for one, later in zip(drains, drains[1:])]
    else:
        ends = [at for at in ticks[:-1] if now - taken[at].end > max(_LATE_SECONDS, 3 * interval)]
    for at in ends:
        yield Piece(taken[first : at + 1], taken[at].end, False)
        first = at + 1
    yield Piece(taken[first:], now, bool(reading.tables))

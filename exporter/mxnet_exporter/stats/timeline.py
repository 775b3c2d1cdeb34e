"""The last traced seconds of a run, and the traces around its last anomalies."""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple, Sequence

from ..pacing import breathe, paced
from ..read.records import Call, CounterValue, Range
from ..window import Node
from .engine_steps import EngineStep

_RECENT_SECONDS = 10
_MOST_EVENTS = 24_000
_MOST_KEPT, _MOST_KEPT_CALLS = 5, 4_000


class Stretch(NamedTuple):
    """One traced window."""

    calls: list[Call]
    steps: list[EngineStep]
    memory: dict[str, list[tuple[int, int]]]
    ranges: list[Range]
    counters: list[CounterValue]
    layers: dict[int, Node]  # by the id of a call in a serialized step

    @property
    def events(self) -> int:
        return len(self.calls) + sum(map(len, self.memory.values())) + len(self.ranges) + len(self.counters)

    def between(self, start: int, end: int) -> Stretch:
        calls = [call for call in paced(self.calls, 2048) if start <= call.start <= end]
        return Stretch(
            calls,
            [step for step in self.steps if step.calls and start <= step.calls[0].start and step.end <= end],
            {
                device: [s for s in paced(samples, 2048) if start <= s[0] <= end][-2 * len(calls) - 100 :]
                for device, samples in self.memory.items()
            },
            [item for item in self.ranges if start <= item.start <= end][-1000:],
            [item for item in self.counters if start <= item.time <= end][-1000:],
            {id(call): self.layers[id(call)] for call in calls if id(call) in self.layers} if self.layers else {},
        )

    def discard(self) -> None:
        """In slices: freeing a whole window at once holds the GIL for several milliseconds."""
        _empty(self.calls, 1000)
        _empty(self.steps, 1)
        for samples in self.memory.values():
            _empty(samples, 1000)


def _empty(items: list[Any], at_once: int) -> None:
    while items:
        del items[-at_once:]
        breathe()


class Timeline:
    def __init__(self) -> None:
        self.recent: deque[Stretch] = deque()
        self.kept: dict[int, list[Stretch]] = {}

    def add(self, stretch: Stretch) -> None:
        if not stretch.calls:
            return
        self.recent.append(stretch)
        oldest = stretch.calls[-1].start - _RECENT_SECONDS * 10**6
        while len(self.recent) > 1 and self.recent[0].calls[-1].start < oldest:
            self.recent.popleft().discard()

    def trim(self) -> None:
        """Apart from `add`, so that an anomaly can be kept from a window too large to stay whole."""
        while len(self.recent) > 1 and sum(stretch.events for stretch in self.recent) > _MOST_EVENTS:
            self.recent.popleft().discard()
        if self.recent and self.recent[0].events > _MOST_EVENTS:
            whole = self.recent[0]
            calls = whole.calls[-_MOST_EVENTS // 3 :]
            self.recent[0] = whole.between(calls[0].start, calls[-1].start + calls[-1].duration)
            whole.discard()

    def keep(self, number: int, time: int) -> bool:
        """Keeps the calls around `time`, if they are still here."""
        calls: Sequence[Call] = [call for stretch in self.recent for call in paced(stretch.calls, 2048)]
        before = sum(call.start <= time for call in paced(calls, 2048))
        if not before:
            return False
        around = calls[max(before - 3 * _MOST_KEPT_CALLS // 4, 0) : before + _MOST_KEPT_CALLS // 4]
        start, end = around[0].start, around[-1].start + around[-1].duration
        self.kept[number] = [stretch.between(start, end) for stretch in self.recent]
        while len(self.kept) > _MOST_KEPT:
            del self.kept[min(self.kept)]
        return True

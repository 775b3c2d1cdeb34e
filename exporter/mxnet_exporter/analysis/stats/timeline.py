"""The last traced seconds of a run, and the traces around its last anomalies."""

from __future__ import annotations

from typing import Mapping, NamedTuple

from ...model.records import Call, CounterValue, Range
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

    @property
    def events(self) -> int:
        return len(self.calls) + sum(map(len, self.memory.values())) + len(self.ranges) + len(self.counters)

    def between(self, start: int, end: int) -> Stretch:
        calls = [call for call in self.calls if start <= call.start <= end]
        return Stretch(
            calls,
            [step for step in self.steps if step.calls and start <= step.calls[0].start and step.end <= end],
            {
                device: [sample for sample in samples if start <= sample[0] <= end][-2 * len(calls) - 100 :]
                for device, samples in self.memory.items()
            },
            [item for item in self.ranges if start <= item.start <= end][-1000:],
            [item for item in self.counters if start <= item.time <= end][-1000:],
        )


class Timeline(NamedTuple):
    recent: tuple[Stretch, ...] = ()
    kept: Mapping[int, tuple[Stretch, ...]] = {}  # by the anomaly's number

    def plus(self, stretch: Stretch) -> Timeline:
        if not stretch.calls:
            return self
        oldest = stretch.calls[-1].start - _RECENT_SECONDS * 10**6
        return self._replace(recent=(*(old for old in self.recent if old.calls[-1].start >= oldest), stretch))

    def trimmed(self) -> Timeline:
        """Apart from `plus`, so that an anomaly can be kept from a window too large to stay whole."""
        recent, events = self.recent, sum(stretch.events for stretch in self.recent)
        while len(recent) > 1 and events > _MOST_EVENTS:
            recent, events = recent[1:], events - recent[0].events
        if events > _MOST_EVENTS:
            calls = recent[0].calls[-_MOST_EVENTS // 3 :]
            recent = (recent[0].between(calls[0].start, calls[-1].start + calls[-1].duration),)
        return self._replace(recent=recent)

    def keeping(self, number: int, time: int) -> Timeline:
        """Keeps the calls around `time`, if they are still here."""
        calls = [call for stretch in self.recent for call in stretch.calls]
        before = sum(call.start <= time for call in calls)
        if not before:
            return self
        around = calls[max(before - 3 * _MOST_KEPT_CALLS // 4, 0) : before + _MOST_KEPT_CALLS // 4]
        start, end = around[0].start, around[-1].start + around[-1].duration
        newest = (number, tuple(stretch.between(start, end) for stretch in self.recent))
        return self._replace(kept=dict([*self.kept.items(), newest][-_MOST_KEPT:]))

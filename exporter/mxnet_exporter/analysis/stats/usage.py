"""Memory in use and time busy, per device."""

from __future__ import annotations

from operator import itemgetter, mul, sub
from typing import Optional, Sequence, Tuple

from msgspec import Struct, field

from ...model.peak import TrailingPeak
from ...model.records import Call, MemoryRow


class MemoryCurve(Struct):
    """Peak and time-weighted mean of samples that come in time order."""

    peak: int = 0
    byte_microseconds: float = 0.0
    microseconds: int = 0
    last: Optional[Tuple[int, int]] = None

    def add(self, samples: Sequence[tuple[int, int]]) -> None:
        points = [self.last, *samples] if self.last else samples
        times, used = list(map(itemgetter(0), points)), list(map(itemgetter(1), points))
        self.peak = max(self.peak, max(used))
        self.byte_microseconds += sum(map(mul, map(sub, times[1:], times), used))
        self.microseconds += times[-1] - times[0]
        self.last = points[-1]

    @property
    def mean(self) -> float | None:
        return self.byte_microseconds / self.microseconds if self.microseconds > 0 else None


class LiveMemory(Struct):
    """A window's table gives only its lowest and highest value; its trace also gives the last."""

    used: int = 0
    lowest: int = 0
    highest: int = 0
    peak: int = 0
    run_peak: int = 0
    trailing: TrailingPeak = field(default_factory=TrailingPeak)

    def advance(self, time: float, row: MemoryRow | None, last_traced: int | None) -> None:
        if last_traced is not None:
            self.used = self.lowest = self.highest = last_traced
        elif row is not None:
            self.lowest, self.highest = row.lowest, row.highest
            self.used = min(max(self.used, row.lowest), row.highest)
        self.peak = int(self.trailing.add(time, max(self.used, row.highest if row else 0)))
        self.run_peak = max(self.run_peak, self.peak)

    @property
    def error(self) -> int:
        return max(self.used - self.lowest, self.highest - self.used)


class BusyTime(Struct):
    """Time in which at least one call ran, from calls that come in order of their start."""

    microseconds: int = 0
    until: int = 0
    summed: int = 0  # the calls' own durations, which may overlap

    def add(self, calls: Sequence[Call]) -> None:
        busy, until = self.microseconds, self.until
        for call in calls:
            end = call.start + call.duration
            if end > until:
                busy += call.duration if call.start >= until else end - until
                until = end
        self.microseconds, self.until = busy, until
        self.summed += sum(call.duration for call in calls)

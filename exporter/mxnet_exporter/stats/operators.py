"""Totals and latency histograms by name."""

from __future__ import annotations

from collections import defaultdict
from typing import Dict, Iterable

from msgspec import Struct

from ..pacing import paced
from ..read.records import Call, Copy
from .histogram import Histogram
from .kinds import copy_direction


class Tally(Struct, gc=False):
    calls: int = 0
    seconds: float = 0.0
    longest: float = 0.0

    def add(self, calls: int, seconds: float, longest: float = 0.0) -> None:
        self.calls += calls
        self.seconds += seconds
        self.longest = max(self.longest, longest)


Latencies = Dict[str, Dict[str, Histogram]]  # by operator, then device


def tally_of(tallies: dict[str, Tally], name: str) -> Tally:
    return tallies.get(name) or tallies.setdefault(name, Tally())


def add_calls(latencies: Latencies, calls: Iterable[Call]) -> None:
    durations: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for call in paced(calls, 1024):
        durations[call.name, call.device].append(call.duration)
    for (name, device), values in paced(durations.items(), 4):
        latencies.setdefault(name, {}).setdefault(device, Histogram()).add(values)


def copies_in(operators: Iterable[tuple[str, int, float]]) -> list[Copy]:
    """Sums (name, calls, seconds) by direction."""
    tallies: dict[str, Tally] = {}
    for name, calls, seconds in paced(operators):
        direction = copy_direction(name)
        if direction:
            tally_of(tallies, direction).add(calls, seconds)
    return [Copy(direction, tally.calls, tally.seconds) for direction, tally in tallies.items()]

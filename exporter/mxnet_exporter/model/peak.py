"""A peak over a trailing window of time."""

from __future__ import annotations

from typing import List, Tuple

from msgspec import Struct

PEAK_SECONDS = 120.0


class TrailingPeak(Struct):
    """The largest value of the last PEAK_SECONDS."""

    candidates: List[Tuple[float, float]] = []

    def add(self, time: float, value: float) -> float:
        kept = self.candidates
        while kept and kept[-1][1] <= value:
            kept.pop()
        kept.append((time, value))
        while kept[0][0] < time - PEAK_SECONDS:
            del kept[0]
        return kept[0][1]

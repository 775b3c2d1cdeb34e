"""A trailing peak, as a checkpoint stores it."""

from __future__ import annotations

from typing import List, Tuple

from msgspec import Struct

from ..peaks import trailing_peak


class TrailingPeak(Struct):
    candidates: List[Tuple[float, float]] = []

    def add(self, time: float, value: float) -> float:
        return trailing_peak(self.candidates, time, value)

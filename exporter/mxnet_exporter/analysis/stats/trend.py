"""Whether a figure keeps rising, on every scale from seconds to a day, in bounded memory."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

_WIDTHS = [2.0**power for power in range(15)]  # seconds
_BUCKETS = 6
_LEAST_PART = 0.25  # of the mean rise, which every bucket must add


class Rise(NamedTuple):
    seconds: float
    amount: float


class Trend:
    """It follows the lowest value of each bucket, which what is freed again does not raise."""

    def __init__(self) -> None:
        self._scales: list[deque[tuple[float, float]]] = [deque(maxlen=_BUCKETS) for _ in _WIDTHS]  # starts and floors

    def add(self, time: float, value: float) -> None:
        for width, floors in zip(_WIDTHS, self._scales):
            if not floors or time - floors[-1][0] >= 0.95 * width:
                floors.append((time, value))
            elif value < floors[-1][1]:
                floors[-1] = floors[-1][0], value

    def rises(self) -> list[Rise]:
        """One for each scale on which it rose all the way, the shortest first."""
        found = []
        for floors in self._scales:
            if len(floors) < _BUCKETS:
                break
            values = [floor for _, floor in floors]
            least = _LEAST_PART * (values[-1] - values[0]) / (_BUCKETS - 1)
            if least > 0 and all(later - earlier >= least for earlier, later in zip(values, values[1:])):
                found.append(Rise(floors[-1][0] - floors[0][0], values[-1] - values[0]))
        return found

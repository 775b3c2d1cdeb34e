"""A peak over a trailing window of time."""

from typing import List, Tuple

PEAK_SECONDS = 120.0


def trailing_peak(candidates: List[Tuple[float, float]], time: float, value: float) -> float:
    """The largest value of the last PEAK_SECONDS. `candidates` holds what the next call needs."""
    while candidates and candidates[-1][1] <= value:
        candidates.pop()
    candidates.append((time, value))
    while candidates[0][0] < time - PEAK_SECONDS:
        del candidates[0]
    return candidates[0][1]

"""Durations in bins about 10% wide, from which both percentiles and Prometheus buckets come."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from itertools import accumulate, repeat
from typing import Dict, Sequence

from msgspec import Struct

from ...job.timer.durations import EDGES, LAST_EDGE

OPERATOR_BUCKETS = tuple(first * 10**power for power in range(1, 8) for first in (1, 3))
STEP_BUCKETS = tuple(first * 10**power for power in range(2, 8) for first in (10, 20, 30, 56))
INFERENCE_BUCKETS = tuple(edge for edge in EDGES if 100 <= edge <= 30e6)  # so that a percentile is within 10%


class Histogram(Struct, frozen=True):
    """In microseconds. `bins` is keyed by each bin's upper edge, and sparse."""

    count: int = 0
    total: int = 0
    shortest: int = 0
    longest: int = 0
    bins: Dict[int, int] = {}
    first: int = 0

    @classmethod
    def of(cls, durations: Sequence[int]) -> Histogram:
        counts = Counter(map(bisect_left, repeat(EDGES), durations))
        bins = {EDGES[index] if index < len(EDGES) else LAST_EDGE: count for index, count in counts.items()}
        return cls(len(durations), sum(durations), min(durations), max(durations), bins, durations[0])

    @classmethod
    def of_bins(cls, bins: dict[int, int], total: int, longest: int) -> Histogram:
        """Its shortest duration is known only to within a bin."""
        shortest = EDGES[max(bisect_left(EDGES, min(bins)) - 1, 0)] + 1
        return cls(sum(bins.values()), total, shortest, max(longest, shortest), bins)

    def plus(self, later: Histogram) -> Histogram:
        if not self.count:
            return later
        bins = dict(self.bins)
        for edge, count in later.bins.items():
            bins[edge] = bins.get(edge, 0) + count
        extremes = min(self.shortest, later.shortest), max(self.longest, later.longest)
        return Histogram(self.count + later.count, self.total + later.total, *extremes, bins, self.first)

    def cumulative(self, bounds: Sequence[int]) -> list[int]:
        """Exact counts at or under each bound, and in all. Every bound must be a bin's edge."""
        counts = [0] * (len(bounds) + 1)
        for edge, count in self.bins.items():
            counts[bisect_left(bounds, edge)] += count
        return list(accumulate(counts))

    def quantile(self, share: float) -> float:
        """In seconds: the middle of the bin that holds the nearest-rank value."""
        seen = 0
        for edge in sorted(self.bins):
            seen += self.bins[edge]
            if seen >= share * self.count:
                lower = EDGES[max(bisect_left(EDGES, edge) - 1, 0)] + 1
                return min(max((min(lower, edge) + edge) / 2, self.shortest), self.longest) / 1e6
        return self.longest / 1e6


NO_DURATIONS = Histogram()

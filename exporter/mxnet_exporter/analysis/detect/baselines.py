"""What is normal: the time of one call, for each place and each size of input."""

from __future__ import annotations

from math import log
from statistics import median_low
from typing import Dict, List, Optional, Sequence, Tuple

from msgspec import Struct

from ...model.timings import Use
from . import numbers

_SHORTEST = 1e-6
_MOST = 60_000  # more than a tape has inputs
_READINGS_FOR_A_STEP = 2  # a step is told of so much later than its first calls


class Baseline(Struct, array_like=True, gc=False):
    shape: str
    sizes: Tuple[int, ...]
    dtype: str
    is_sparse: bool
    born: float
    usual: float = 0.0  # 0 until it is known
    latest: float = 0.0  # its level of late, slow or not
    samples: List[float] = []
    is_settled: bool = False
    calls: int = 0
    earlier_calls: int = 0  # before its latest reading
    due: int = 0  # the reading at which it is clear whose input is new: only the layer's, or the network's too
    borrowed_from: str = ""  # the shape, if only the layer's is

    def learn(self, seconds: float) -> None:
        """Noise only adds time, so one sample will do to begin."""
        samples, self.latest = self.samples, seconds
        samples.append(max(seconds, _SHORTEST))
        if not self.is_settled:
            self.usual = median_low(samples)
        if len(samples) >= numbers.SAMPLES:
            self.usual = min(self.usual, numbers.HEADROOM * median_low(samples))
            self.samples, self.is_settled = [], True

    def changes_in(self, use: Use) -> dict[str, list[str]]:
        found = {"shape": [self.borrowed_from, use.shape]} if self.borrowed_from else {}
        if use.dtype != self.dtype:
            found["dtype"] = [self.dtype, use.dtype]
        if use.is_sparse != self.is_sparse:
            found["layout"] = ["sparse" if one else "dense" for one in (self.is_sparse, use.is_sparse)]
        return found


def growth(sizes: Sequence[int], before: Sequence[int]) -> float:
    """Of the array that grew most."""
    return max((now / then for now, then in zip(sizes, before) if then), default=1.0)


class Baselines(Struct):
    by_use: Dict[int, Baseline] = {}
    by_place: Dict[int, List[int]] = {}  # the keys of its uses
    readings: int = 0  # that have had steps with a known input
    new_input_at: int = 0  # the latest of them in which that input was new

    def add(self, use: Use, now: float) -> Baseline:
        if len(self.by_use) >= _MOST:
            self.by_use.clear()
            self.by_place.clear()
        baseline = self.by_use[use.key] = Baseline(use.shape, use.sizes, use.dtype, use.is_sparse, now)
        if use.place.has_node and self.readings and self._nearest(use):
            baseline.due = self.readings + _READINGS_FOR_A_STEP
        self.by_place.setdefault(use.place.key, []).append(use.key)
        return baseline

    def borrow(self, use: Use, baseline: Baseline) -> None:
        """A new shape at a known layer is held against the nearest. Only a new input of the network may excuse it."""
        nearest = self._nearest(use)
        if self.readings < baseline.due or not nearest:
            return
        is_the_networks = self.new_input_at >= baseline.due - 2 * _READINGS_FOR_A_STEP
        grown, baseline.due = max(growth(use.sizes, nearest.sizes), 1.0), 0
        baseline.dtype, baseline.is_sparse, baseline.born = nearest.dtype, nearest.is_sparse, nearest.born
        if grown < numbers.LARGER_INPUT and not nearest.borrowed_from:
            baseline.usual = grown * nearest.usual
        elif not is_the_networks:
            baseline.usual, baseline.is_settled = nearest.usual, True
            baseline.borrowed_from = nearest.borrowed_from or nearest.shape

    def usual_beside(self, use: Use, steps: int) -> Optional[Baseline]:
        """That of the place's commonest input, if this one has been rare until now, and is far larger."""
        usual, own = max(self._of(use), key=lambda one: one.earlier_calls), self.by_use[use.key]
        is_rare = own.earlier_calls + 1 < numbers.RARE * min(usual.earlier_calls, steps or usual.earlier_calls)
        is_larger = use.place.has_node and growth(use.sizes, usual.sizes) >= numbers.LARGER_INPUT
        return usual if is_rare and is_larger else None

    def _of(self, use: Use) -> list[Baseline]:
        return [self.by_use[key] for key in self.by_place.get(use.place.key, ())]

    def _nearest(self, use: Use) -> Optional[Baseline]:
        known = (one for one in self._of(use) if one.is_settled)
        return min(known, key=lambda one: abs(log((sum(one.sizes) + 1) / (sum(use.sizes) + 1))), default=None)

"""What is normal: for each input of a phase, the time of each call in a step."""

from __future__ import annotations

from math import log
from statistics import median_low
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

from msgspec import Struct

from ...model.kinds import COPY, kind_of
from ...model.shapes import length_class, shape_class, sizes_in
from ...model.window import Step
from . import numbers

MANY_CALLS = 50
_MOST_POSITIONS = 512  # of one operator in a step
_SHORTEST = 1.0  # the profiler counts whole microseconds
_MOST_STORED, _MOST_SHAPES, _REMEMBERED_STEPS = 40_000, 2000, 101


def has_positions(name: str, calls: int) -> bool:
    """Copies come in any order, and belong to no layer."""
    return calls <= _MOST_POSITIONS and kind_of(name) != COPY


def lumped(durations: Sequence[float], in_two: bool) -> list[float]:
    """In place of positions: the mean call, or what the many and the longest few, with any stall, add to it."""
    ordered, calls = sorted(durations), len(durations)
    many = calls - calls // MANY_CALLS - 1
    return [sum(ordered[:many]) / calls, sum(ordered[many:]) / calls] if in_two else [sum(ordered) / calls]


class Baseline(Struct):
    """Microseconds of each call of one operator in a step. Noise only adds time, so one sample will do to begin."""

    usual: List[float] = []
    total: float = 0.0  # learned apart: a large call that changes places is in no position's median
    calls: int = 1
    is_lumped: bool = False
    longest: float = 0.0
    samples: List[List[float]] = []  # each has a value for `total`, and then those for `usual`
    is_settled: bool = False

    def learn(self, name: str, durations: Sequence[float], elapsed: Sequence[float]) -> None:
        """A position learns from `elapsed`: a call that just beat it to a GPU is given its time, and leaves it none."""
        if self.is_lumped:
            parts = lumped(durations, kind_of(name) != COPY)
            self.samples.append([sum(parts), *parts])
        else:
            self.samples.append([sum(durations), *elapsed])
        longest = max(durations)
        self.longest = min(self.longest or longest, longest)
        is_full = len(self.samples) >= numbers.SAMPLES
        if self.is_settled and not is_full:
            return
        total, *fresh = (max(median_low(column), _SHORTEST) for column in zip(*self.samples))
        if self.is_settled:
            fresh = [min(old, numbers.HEADROOM * new) for old, new in zip(self.usual, fresh)]
            total = min(self.total, numbers.HEADROOM * total)
        self.usual, self.total = fresh, total
        if is_full:
            self.samples, self.is_settled = [], True

    @property
    def work(self) -> float:
        return self.total * (self.calls if self.is_lumped else 1)


class Usual(NamedTuple):
    """Seconds of one operator, at the most."""

    total: float = 0.0
    longest: float = 0.0
    mean: float = 0.0


class Input(Struct):
    """A class of shapes."""

    shape: str
    size: int
    ordinary_steps: int = 0  # in which it was not far larger than the usual input
    operators: Dict[Tuple[str, str], Dict[int, Baseline]] = {}  # by name and device, and then by calls in the step
    positions: int = 0

    def baseline(self, name: str, device: str, calls: int) -> Baseline:
        is_lumped = not has_positions(name, calls)
        key = -length_class(calls) if is_lumped else calls
        baseline = self.operators.get((name, device), {}).get(key)
        if baseline is None:
            if self.positions > _MOST_STORED // 2:  # counts that never recur: begin again
                self.operators, self.positions = {}, 0
            baseline = self.operators.setdefault((name, device), {})[key] = Baseline(calls=calls, is_lumped=is_lumped)
            self.positions += 4 + calls * (not is_lumped)
        return baseline

    def totals(self) -> dict[str, Usual]:
        found: dict[str, Usual] = {}
        for (name, _), baselines in self.operators.items():
            known = [
                (one.work, max(one.longest, *one.usual), one.work / one.calls)
                for one in baselines.values()
                if one.usual
            ]
            if known:
                (total, longest, mean), other = (max(column) / 1e6 for column in zip(*known)), found.get(name, Usual())
                found[name] = Usual(other.total + total, max(other.longest, longest), max(other.mean, mean))
        return found


class Inputs(Struct):
    """Those of one phase."""

    steps: int = 0
    by_class: Dict[str, Input] = {}  # least recently used first
    first_steps: Dict[str, int] = {}  # of each exact shape
    recent: List[Tuple[int, str]] = []  # size and class
    usual_class: str = ""
    oversized_run: int = 0
    was_alone: bool = False  # its last step followed another phase's. If the next does too, that is the loop's rhythm.

    def note(self, step: Step, count: int) -> None:
        """For `count` steps in a row with the input of this one, which is the first of them."""
        self.steps += count
        self.first_steps[step.shape] = self.first_steps.pop(step.shape, step.number)
        if len(self.first_steps) > _MOST_SHAPES:
            del self.first_steps[next(iter(self.first_steps))]
        if self.is_oversized(step):  # it never becomes the usual input
            self.oversized_run += count
            return
        self.oversized_run = 0
        self.of(step).ordinary_steps += count
        self.recent += [(step.size, shape_class(step.shape))] * min(count, _REMEMBERED_STEPS)
        del self.recent[:-_REMEMBERED_STEPS]
        if self.steps < _REMEMBERED_STEPS or count > 1 or not self.steps % 16:
            self.usual_class = median_low(self.recent)[1]

    def is_new(self, step: Step) -> bool:
        """Kernels are tuned, and memory is found, for each exact shape."""
        return self.first_steps.get(step.shape, step.number) == step.number

    def is_oversized(self, step: Step) -> bool:
        """Some input is far larger than usual, and the shape was not itself usual before."""
        usual = self.usual()
        if usual is None or step.size <= usual.size or self.steps <= numbers.ORDINARY_STEPS:
            return False
        sizes, usual_sizes = sizes_in(step.shape), sizes_in(usual.shape)
        if len(sizes) != len(usual_sizes):
            sizes, usual_sizes = (step.size,), (usual.size,)
        grew = any(0 < numbers.LARGER_INPUT * before <= now for now, before in zip(sizes, usual_sizes))
        return grew and self.of(step).ordinary_steps < numbers.SAMPLES

    def of(self, step: Step) -> Input:
        key = shape_class(step.shape)
        own = self.by_class.pop(key, None)
        if own is None:
            own = Input(step.shape, step.size)
            stored = sum(other.positions + 100 for other in self.by_class.values())
            for oldest in list(self.by_class):
                if stored > _MOST_STORED and oldest != self.usual_class:
                    stored -= self.by_class.pop(oldest).positions + 100
        self.by_class[key] = own
        return own

    def usual(self) -> Optional[Input]:
        return self.by_class.get(self.usual_class)

    def nearest(self, step: Step) -> Optional[Input]:
        """The input of most nearly this size that has baselines, if it is near enough to lend them."""
        own = self.of(step)
        known = (other for other in self.by_class.values() if other.positions and other is not own and other.size)
        found = min(known, key=lambda other: abs(log(other.size / step.size)), default=None) if step.size else None
        return found if found and step.size < numbers.LARGER_INPUT * found.size else None

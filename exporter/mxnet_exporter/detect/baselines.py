"""What is normal: per phase, input shape, operator and position in the step."""

from __future__ import annotations

from statistics import median_low
from typing import Dict, List, Optional, Tuple

from msgspec import Struct

from ..model.shapes import length_class, shape_class, sizes_in
from ..model.window import Step

_FIRST_SAMPLES, _LATER_SAMPLES = 5, 9
_MOST_RISE = 1.5  # over the best level seen, so that a creeping slowdown cannot become normal
_MOST_POSITIONS = 256  # per operator; more calls in a step are judged as one
_MOST_STORED = 40_000  # positions in all
_REMEMBERED_STEPS = 101


class Baseline(Struct):
    """Microseconds of each call of one operator in a step."""

    usual: List[float] = []
    total: float = 0.0  # learned apart: a large call that changes places is in no position's median
    best: List[float] = []
    best_total: float = 0.0
    samples: List[List[int]] = []

    def learn(self, durations: list[int]) -> None:
        self.samples.append(durations)
        if len(self.samples) < (_LATER_SAMPLES if self.usual else _FIRST_SAMPLES):
            return
        middle = len(self.samples) // 2
        fresh = [max(sorted(column)[middle], 1.0) for column in zip(*self.samples)]
        self.best = list(map(min, self.best or fresh, fresh))
        self.usual = list(map(_moved, self.usual or fresh, fresh, self.best))
        total = max(sorted(map(sum, self.samples))[middle], 1.0)
        self.best_total = min(self.best_total or total, total)
        self.total = _moved(self.total or total, total, self.best_total)
        self.samples = []


def _moved(old: float, new: float, best: float) -> float:
    return min((old + new) / 2, _MOST_RISE * best)


class ShapeBaselines(Struct):
    shape: str
    traced_steps: int = 0
    ordinary_steps: int = 0  # in which this input was not far larger than the usual one
    step: Optional[Baseline] = None
    operators: Dict[Tuple[str, str, int], Baseline] = {}  # by name, device and calls in the step
    positions: int = 0

    def totals(self) -> dict[str, tuple[float, float]]:
        """Per operator: the most that a step, and that one call, usually takes."""
        by_device: dict[tuple[str, str], float] = {}
        longest: dict[str, float] = {}
        for (name, device, _), baseline in self.operators.items():
            if baseline.usual:
                by_device[name, device] = max(by_device.get((name, device), 0), baseline.total)
                longest[name] = max(longest.get(name, 0), max(baseline.usual))
        total = dict.fromkeys(longest, 0.0)
        for (name, _), value in by_device.items():
            total[name] += value
        return {name: (total[name], longest[name]) for name in longest}


class PhaseBaselines(Struct):
    steps: int = 0
    shapes: Dict[str, ShapeBaselines] = {}  # least recently used first
    recent: List[Tuple[int, str]] = []  # input size and shape class
    usual_input: Tuple[int, str] = (0, "")
    oversized_run: int = 0

    def note(self, step: Step, trigger: float) -> None:
        """Follows the usual input. Sees every step, traced or not."""
        self.steps += 1
        shape = self.of(step)
        if self.is_oversized(step, trigger):
            self.oversized_run += 1
        else:
            self.oversized_run = 0
            shape.ordinary_steps += 1
        if self.oversized_run < 10:  # a lasting larger input must not become the usual one
            self.recent.append((step.size, shape_class(step.shape)))
            if self.steps <= 20 or not self.steps % 16:
                del self.recent[:-_REMEMBERED_STEPS]
                self.usual_input = median_low(self.recent)
            elif len(self.recent) > 2 * _REMEMBERED_STEPS:
                del self.recent[:-_REMEMBERED_STEPS]

    def is_oversized(self, step: Step, trigger: float) -> bool:
        """Some input is far larger than usual, and the shape was not itself usual before."""
        usual = self.usual()
        if usual is None or step.size <= self.usual_input[0]:
            return False
        sizes, usual_sizes = sizes_in(step.shape), sizes_in(usual.shape)
        if len(sizes) != len(usual_sizes):
            sizes, usual_sizes = (step.size,), (self.usual_input[0],)
        grew = any(0 < trigger * before <= now for now, before in zip(sizes, usual_sizes))
        return grew and self.of(step).ordinary_steps < 5

    def of(self, step: Step) -> ShapeBaselines:
        key = shape_class(step.shape)
        shape = self.shapes.pop(key, None)
        if shape is None:
            shape = ShapeBaselines(step.shape)
            stored = sum(other.positions + 100 for other in self.shapes.values())
            for oldest in list(self.shapes):
                if stored > _MOST_STORED and oldest != self.usual_input[1]:
                    stored -= self.shapes.pop(oldest).positions + 100
        self.shapes[key] = shape
        return shape

    def usual(self) -> ShapeBaselines | None:
        return self.shapes.get(self.usual_input[1])


def baseline_for(shape: ShapeBaselines, name: str, device: str, durations: list[int]) -> tuple[Baseline, list[int]]:
    """The baseline for this many calls, and the durations in the form that it keeps."""
    count = len(durations)
    if count > _MOST_POSITIONS:
        count, durations = _MOST_POSITIONS + length_class(count), [sum(durations)]
    baseline = shape.operators.get((name, device, count))
    if baseline is None:
        if shape.positions > _MOST_STORED // 2:  # counts that never recur: begin again
            shape.operators.clear()
            shape.positions = 0
        baseline = shape.operators[name, device, count] = Baseline()
        shape.positions += len(durations) + 4
    return baseline, durations

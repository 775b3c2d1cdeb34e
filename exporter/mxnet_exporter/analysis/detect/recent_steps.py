"""The latest steps, so that a slow call can be given its own; and which inputs the networks usually get."""

from __future__ import annotations

from bisect import bisect_right
from typing import Dict, List, Optional, Sequence, Tuple

from msgspec import Struct

from ...model.shapes import shape_class, sizes_in
from ...model.window import Step
from .baselines import growth

_MOST_STEPS, _MOST_SHAPES = 20_000, 2000


class StepInputs(Struct):
    counts: Dict[str, Dict[str, Tuple[int, str]]] = {}  # by phase and class of shapes: its steps, and a shape

    def add(self, step: Step, count: int) -> bool:
        """For so many steps like this one. True if their input is new."""
        counts, key = self.counts.setdefault(step.phase, {}), shape_class(step.shape)
        before, shape = counts.pop(key, (0, step.shape))
        counts[key] = before + count, shape
        if len(counts) > _MOST_SHAPES:
            del counts[next(iter(counts))]
        return not before

    def usual_beside(self, step: Step) -> Optional[str]:
        """The commonest input, if this step's is larger, and less common."""
        counts = self.counts.get(step.phase, {})
        own, _ = counts.get(shape_class(step.shape), (0, ""))
        most, shape = max(counts.values(), default=(0, ""))
        return shape if 2 * own < most and growth(sizes_in(step.shape), sizes_in(shape)) > 1 else None


class RecentSteps:
    def __init__(self) -> None:
        self._steps: List[Step] = []
        self._marks: List[int] = []

    def add(self, steps: Sequence[Step]) -> None:
        if steps and self._steps and steps[0].number < self._steps[-1].number:  # another process has taken over
            self._steps, self._marks = [], []
        self._steps += steps
        self._marks += [step.mark for step in steps]
        del self._steps[:-_MOST_STEPS], self._marks[:-_MOST_STEPS]

    def after(self, mark: int) -> Optional[Step]:
        at = bisect_right(self._marks, mark)
        return self._steps[at] if at < len(self._steps) else None

    def latest(self, phase: str) -> Optional[Step]:
        return next((step for step in reversed(self._steps) if phase in ("", step.phase)), None)

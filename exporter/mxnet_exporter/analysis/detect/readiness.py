"""Whether a slowdown would be seen now, and if not, why."""

from __future__ import annotations

from collections import deque
from statistics import median_low
from typing import NamedTuple, Sequence

from ...model.window import Step, Window
from ...units import duration
from . import numbers
from .judging import starved_share
from .verdicts import longest_stall

_STEPS_FOR_A_VERDICT = numbers.LASTING_SCORE
_HORIZON_SECONDS, _HORIZON_STEPS = 120.0, 24  # whichever is longer
_LEARNING_SECONDS, _LEARNING_STEPS = 10.0, 30  # both must have passed before it is more than learning
_WINDOWS_OF_LOAD = 9  # most of them must be overloaded, so that a short burst of other work says nothing


class _Progress(NamedTuple):
    seconds: float = 0.0  # in steps: an idle job is no less ready than it was
    steps: int = 0
    compared: int = 0  # steps most of whose calls had a baseline
    calls: int = 0


class Readiness:
    def __init__(self) -> None:
        self._points = deque([_Progress()])
        self._starved = deque([0.0] * _WINDOWS_OF_LOAD, maxlen=_WINDOWS_OF_LOAD)
        self._recording = self._keeps_calls = True
        self._is_crowded = self._has_seen_steps = False
        self._remedy = ""

    def add(self, window: Window, traced: Sequence[Step], compared: int, calls: int) -> None:
        steps = traced if window.calls_sampled else window.steps
        self._recording = "profiler" not in window.sources or window.sources["profiler"].up
        self._remedy = "Use mode=full." if window.by_timer else "Raise trace_budget."
        self._keeps_calls = not (window.by_timer and window.run.mode == "light")
        if window.wait_samples:
            self._starved.append(starved_share(window))
        if window.steps:
            self._is_crowded = 2 * sum(step.crowded for step in window.steps) > len(window.steps)
            self._has_seen_steps = True
            steps = window.steps if self._is_crowded else steps
        if not steps and not compared:
            return
        points, last = self._points, self._points[-1]
        seconds = last.seconds + sum(step.seconds for step in steps)
        now = _Progress(seconds, last.steps + len(steps), last.compared + compared, last.calls + calls)
        if len(points) > 1 and seconds - points[-2].seconds < 1:
            points.pop()
        points.append(now)
        while seconds - points[1].seconds > _HORIZON_SECONDS and now.steps - points[1].steps > _HORIZON_STEPS:
            points.popleft()

    @property
    def is_hindered(self) -> bool:
        """By something that learning will not mend."""
        return self._is_behind or median_low(self._starved) >= numbers.OVERLOADED

    @property
    def _is_behind(self) -> bool:
        """It has had time to learn, and still compares too few steps."""
        first, last = self._points[0], self._points[-1]
        had_time = last.seconds >= _LEARNING_SECONDS and last.steps >= _LEARNING_STEPS
        return self._recording and had_time and last.compared - first.compared < _STEPS_FOR_A_VERDICT

    def obstacle(self) -> str:
        """Empty if there is none."""
        first, last = self._points[0], self._points[-1]
        steps, compared = last.steps - first.steps, last.compared - first.compared
        if not self._recording:
            return "the profiler is not recording for us."
        if not self._keeps_calls:
            return "mode=light keeps no single calls, so only the whole step is judged."
        if self._is_behind and self._is_crowded:
            return "requests overlap on several threads, and only one that ran alone can be compared with a baseline."
        if self._is_behind:
            return (
                f"only {compared} of the last {steps:,} steps could be compared with a baseline. A step makes about "
                f"{(last.calls - first.calls) / steps:,.0f} recorded calls, and each input shape needs some traced "
                f"steps of its own. {self._remedy}"
            )
        if self.is_hindered:
            starved = median_low(self._starved)
            return (
                f"the engine waits for a core {starved:.0%} of its time, so a call that loses under "
                f"{duration(longest_stall(starved))} cannot be told from that wait. Look for "
                "other processes, a CPU limit or too many threads."
            )
        if compared < _STEPS_FOR_A_VERDICT:
            if self._has_seen_steps:
                return "it is still learning what is normal."
            return "it has not seen a step or a request end yet."
        return ""

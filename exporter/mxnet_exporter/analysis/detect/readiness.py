"""Whether a slowdown would be seen now, and if not, why."""

from __future__ import annotations

from ...model.window import Window
from . import numbers

_LONGEST_GAP = 120.0  # seconds of steps


class Readiness:
    def __init__(self) -> None:
        self._is_recording, self._readings, self._gap = True, 0, 0.0

    def add(self, window: Window, readings: int) -> None:
        """`readings` are those so far in which calls were compared."""
        self._is_recording = "profiler" not in window.sources or window.sources["profiler"].up
        self._gap += 0 if window.by_timer else sum(step.seconds for step in window.steps)
        self._readings, self._gap = readings, self._gap * (readings == self._readings)

    @property
    def is_hindered(self) -> bool:
        """By something that learning will not mend."""
        return self._is_recording and self._gap > _LONGEST_GAP

    def obstacle(self, readings: int) -> str:
        """Empty if there is none."""
        if not self._is_recording:
            return "the profiler is not recording for us."
        if self.is_hindered:
            return f"no whole step has been traced for {_LONGEST_GAP:.0f} s. Raise trace_budget."
        return "it is still learning what is normal." * (readings < numbers.FEWEST_READINGS)

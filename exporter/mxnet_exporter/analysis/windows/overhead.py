"""An estimate of the share of the job's throughput that watching has lately cost."""

from __future__ import annotations

from collections import deque

from ...model.window import Window

# In seconds. docs/cost.md says how each is known.
_SPAN, _TIMER_CALL, _PROFILER_CALL, _GPU_EVENT = 10e-6, 0.1e-6, 5e-6, 2e-6
_SHORTEST_SECONDS, _LONGEST_SECONDS = 10.0, 60.0  # of work


class Overhead:
    def __init__(self) -> None:
        self._spent = 0.0
        self._share: float | None = None
        self._windows: deque[tuple[float, float]] = deque()  # seconds of work, and of cost

    def read(self, window: Window, spans: int, inside: float, outside: float, gpu_events: int) -> None:
        """`inside` and `outside` the job are CPU seconds so far. The second takes less from a job with many cores."""
        windows, weight = self._windows, min(2 / window.process.get("process_cpu_limit_cores", 2), 1.0)
        before, self._spent = self._spent, inside + outside * weight + gpu_events * _GPU_EVENT
        if before and (window.steps or window.calls):
            priced = spans * _SPAN + window.calls * (_TIMER_CALL if window.by_timer else _PROFILER_CALL)
            windows.append((window.seconds, max(self._spent - before, 0.0) + priced))
        seconds = sum(work for work, _ in windows)
        while len(windows) > 1 and seconds > _LONGEST_SECONDS:
            seconds -= windows.popleft()[0]
        if seconds >= _SHORTEST_SECONDS:
            self._share = min(sum(cost for _, cost in windows) / seconds, 1.0)
        window.overhead = self._share

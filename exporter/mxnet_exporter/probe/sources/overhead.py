"""An estimate of the share of the job's throughput that watching has lately cost."""

from __future__ import annotations

import time
from collections import deque

from ...model.window import Window
from ..job import Job
from ..mxnet.profiler import cpu_slots
from .source import Source

_TIMER_CALL, _PROFILER_CALL, _GPU_EVENT = 0.1e-6, 5e-6, 2e-6  # seconds; docs/cost.md says how each is known
_SHORTEST_SECONDS, _LONGEST_SECONDS = 10.0, 60.0  # of work


class OverheadSource(Source):
    name = "overhead"

    def start(self, job: Job) -> None:
        self.job, self._spent = job, 0.0
        self._share: float | None = None
        self._windows: deque[tuple[float, float]] = deque()  # seconds of work, and of cost
        self._reader_weight = min(2 / cpu_slots(), 1.0)  # another process takes less from a job with many cores

    def read(self, window: Window) -> bool:
        job, windows = self.job, self._windows
        reader = job.reader_cost().upkeep * self._reader_weight
        spent = time.thread_time() + job.recorder.hook_seconds + job.sampler_seconds + reader
        before, self._spent = self._spent, spent + job.gpu_events * _GPU_EVENT
        if before and (window.steps or window.calls):
            price = _TIMER_CALL if window.by_timer else _PROFILER_CALL
            windows.append((window.seconds, max(self._spent - before, 0.0) + window.calls * price))
        seconds = sum(work for work, _ in windows)
        while len(windows) > 1 and seconds > _LONGEST_SECONDS:
            seconds -= windows.popleft()[0]
        if seconds >= _SHORTEST_SECONDS:
            self._share = min(sum(cost for _, cost in windows) / seconds, 1.0)
        window.overhead = self._share
        return True


SOURCE = OverheadSource

"""How long the engine's threads were ready to run but had no core, so that no operator is blamed for it."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from contextlib import suppress

from ...faults import ours
from ...model.window import Window
from ..job import Job
from .source import Source

_MOST_THREADS = 64
_MICROSECONDS_BETWEEN_SAMPLES = 10_000


class CpuWaitSource(Source):
    """The busiest thread is sampled as steps end, which places a stall; the others once a window."""

    name = "cpu_wait"

    def start(self, job: Job) -> None:
        job.recorder.on_mark = lambda: self._sample(_MICROSECONDS_BETWEEN_SAMPLES)
        self._counters: dict[str, tuple[int, int]] = {}
        self._stolen: int | None = None
        self._busiest: str | None = None
        self._sampled_at = 0
        self._samples: deque[tuple[int, int]] = deque(maxlen=2000)

    def _sample(self, apart: int = 0) -> None:
        """Unless the last sample is under `apart` microseconds old."""
        busiest, now = self._busiest, time.time_ns() // 1000
        if busiest and abs(now - self._sampled_at) >= apart:
            self._sampled_at = now
            try:
                self._samples.append((now, _run_and_wait(busiest)[1] // 1000))
            except (OSError, IndexError, ValueError) as error:  # the thread has ended
                ours(error)

    def read(self, window: Window) -> bool:
        if window.recorded_seconds:
            window.cpu_wait, window.wait_samples = self._measure()
        return True

    def _measure(self) -> tuple[float | None, list[tuple[int, int]]]:
        """Seconds of wait that cannot be placed, and the samples since the last reading."""
        self._sample()
        samples = sorted(self._samples.popleft() for _ in range(len(self._samples)))
        try:
            python = {str(thread.native_id) for thread in threading.enumerate()}
            threads = [name for name in os.listdir("/proc/self/task") if name not in python]
            stolen = int(_read("/proc/stat").split(None, 9)[8])
        except (OSError, IndexError, ValueError):
            return None, []
        counters, ran, waited = {}, {}, {}
        for name in threads[-_MOST_THREADS:]:
            with suppress(OSError, IndexError, ValueError):
                now = counters[name] = _run_and_wait(name)
                before = self._counters.get(name, (0, 0))
                ran[name], waited[name] = now[0] - before[0], now[1] - before[1]
        longest = max((wait for name, wait in waited.items() if name != self._busiest), default=0)
        steal = (stolen - (stolen if self._stolen is None else self._stolen)) / os.sysconf("SC_CLK_TCK")
        self._counters, self._stolen = counters, stolen
        self._busiest = max(ran, key=ran.__getitem__, default=None)
        self._samples.clear()
        self._sample()
        return longest / 1e9 + steal, samples


def _run_and_wait(thread: str) -> tuple[int, int]:
    fields = _read(f"/proc/self/task/{thread}/schedstat").split()
    return int(fields[0]), int(fields[1])


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 256)
    finally:
        os.close(descriptor)


SOURCE = CpuWaitSource

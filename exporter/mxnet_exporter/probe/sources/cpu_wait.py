"""How long the engine's threads were ready to run but had no core, so that no operator is blamed for it."""

from __future__ import annotations

import heapq
import os
import re
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Container

from ...faults import ours
from ...model.vitals import Crowding
from ...model.window import Window
from ..job import Job
from .source import Source

_MOST_THREADS = 256
_MOST_STAT_BYTES = 120_000  # the cores come first, at about 100 bytes each
_CORE_AND_STEAL = re.compile(rb"\ncpu(\d+)(?: \d+){7} (\d+) ")
_EAGER_SHARE = 0.05  # of the time, running or ready to
_MICROSECONDS_BETWEEN_SAMPLES = 10_000


class CpuWaitSource(Source):
    """The busiest thread is sampled as steps end, which places a stall; the others once a window."""

    name = "cpu_wait"

    def start(self, job: Job) -> None:
        job.recorder.on_mark = lambda: self._sample(_MICROSECONDS_BETWEEN_SAMPLES)
        self._counters: dict[str, tuple[int, int]] = {}
        self._stolen: dict[int, float] = {}
        self._busiest: str | None = None
        self._measured_at = 0.0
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
            self._sample()
            samples = sorted(self._samples.popleft() for _ in range(len(self._samples)))
            with suppress(OSError, IndexError, ValueError):
                self._measure(window)
                window.wait_samples = samples
            self._samples.clear()
            self._sample()
        return True

    def _measure(self, window: Window) -> None:
        python, threads = {str(thread.native_id) for thread in threading.enumerate()}, os.listdir("/proc/self/task")
        engine = [name for name in threads if name not in python][-_MOST_THREADS:]
        stolen = stolen_by_core(_read("/proc/stat", _MOST_STAT_BYTES), os.sched_getaffinity(0))
        counters, ran, waited = {}, {}, {}
        for name in (*engine, str(os.getpid())):
            with suppress(OSError, IndexError, ValueError):
                now = counters[name] = _run_and_wait(name)
                before = self._counters.get(name, (0, 0))
                ran[name], waited[name] = (now[0] - before[0]) / 1e9, (now[1] - before[1]) / 1e9
        seconds, self._measured_at = max(window.elapsed - self._measured_at, window.seconds, 1e-3), window.elapsed
        eager = [name for name in engine if name in ran and ran[name] + waited[name] > _EAGER_SHARE * seconds]
        steal = stolen_from(len(eager), self._stolen, stolen)
        longest = max((waited.get(name, 0.0) for name in engine if name != self._busiest), default=0.0)
        window.cpu_wait = (longest + steal) * window.seconds / seconds
        window.starved_share = min(max(waited.values()) / seconds, 1.0) if self._counters else None
        ran.pop(str(os.getpid()), None)
        self._counters, self._stolen, self._busiest = counters, stolen, max(ran, key=ran.__getitem__, default=None)
        if window.starved_share is not None:
            window.vitals.crowding = Crowding(len(eager), sum(waited[name] for name in eager) / seconds)
        window.busy_threads = sum(3 * one > max(ran.values()) for one in ran.values()) or None


def stolen_by_core(stat: bytes, cores: Container[int]) -> dict[int, float]:
    """The seconds for which the hypervisor has run something else on each of these cores."""
    tick = os.sysconf("SC_CLK_TCK")
    return {int(core): int(ticks) / tick for core, ticks in _CORE_AND_STEAL.findall(stat) if int(core) in cores}


def stolen_from(threads: int, before: dict[int, float], now: dict[int, float]) -> float:
    """The most that so many threads can have lost. A container with a quota may use any core, but not all at once."""
    return sum(heapq.nlargest(max(threads, 1), (seconds - before.get(core, seconds) for core, seconds in now.items())))


def _run_and_wait(thread: str) -> tuple[int, int]:
    fields = _read(f"/proc/self/task/{thread}/schedstat").split()
    return int(fields[0]), int(fields[1])


def _read(path: str, size: int = 256) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, size)
    finally:
        os.close(descriptor)


SOURCE = CpuWaitSource

"""CPU and memory of the training process and its data-loader workers."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from ...model.window import Window
from ..job import Job
from ..mxnet.profiler import cpu_slots
from .source import Source

_SECONDS_BETWEEN_SURVEYS = 10.0


def quota_cores(root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> float | None:
    """The tightest CPU limit of our cgroup and its parents, in either cgroup version."""
    limits = []
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            for group in (Path(path), *Path(path).parents):
                folder = root / ("cpu" if controllers else "") / str(group).lstrip("/")
                names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
                with suppress(OSError, ValueError):
                    quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                    if quota > 0:
                        limits.append(quota / period)
    return min(limits, default=None)


class ProcessSource(Source):
    name = "process"

    def start(self, job: Job) -> None:
        self._process = psutil.Process()
        self._cores = 0.0
        self._surveyed_at = -_SECONDS_BETWEEN_SURVEYS
        self._worker_cpu = 0.0

    def read(self, window: Window) -> bool:
        if time.monotonic() - self._surveyed_at >= _SECONDS_BETWEEN_SURVEYS:
            self._surveyed_at = time.monotonic()
            self._cores = min(cpu_slots(), quota_cores() or float("inf"))
        times = os.times()
        workers, cpu, resident = 0, times.children_user + times.children_system, 0
        for pid in _worker_pids():
            with suppress(psutil.Error):
                worker = psutil.Process(pid)
                with worker.oneshot():
                    cpu += sum(worker.cpu_times()[:2])
                    resident += worker.memory_info().rss
                    workers += worker.status() != psutil.STATUS_ZOMBIE
        self._worker_cpu = max(self._worker_cpu, cpu)  # a worker may be reaped between the two readings
        window.process = {
            "process_cpu_seconds_total": time.process_time(),
            "process_cpu_limit_cores": self._cores,
            "process_resident_memory_bytes": self._process.memory_info().rss,
            "workers": workers,
            "worker_cpu_seconds_total": self._worker_cpu,
            "worker_resident_memory_bytes": resident,
        }
        return True


def _worker_pids() -> list[int]:
    """psutil would scan every process on the host, and active_children() would reap the script's."""
    children = getattr(sys.modules.get("multiprocessing.process"), "_children", ())
    return [popen.pid for popen in (child._popen for child in list(children)) if popen]


SOURCE = ProcessSource

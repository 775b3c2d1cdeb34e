"""CPU and memory of a process, its threads and its workers."""

import os
import re
import time
from contextlib import suppress
from typing import Any, Container, Dict, List, Sequence, Tuple

import psutil

from ..job.process import has_loaded_mxnet
from .limits import memory_headroom, quota_cores

_SECONDS_BETWEEN_SURVEYS = 10.0
_MOST_THREADS, _MOST_CHILDREN = 256, 64
_MOST_STAT_BYTES = 120_000  # the cores come first, at about 100 bytes each
_CORE_AND_STEAL = re.compile(rb"\ncpu(\d+)(?: \d+){7} (\d+) ")


class Process:
    def __init__(self, number: int) -> None:
        self._number, self._process = number, psutil.Process(number)
        self._cores, self._held, self._headroom = 0.0, 0, 0
        self._surveyed_at = -_SECONDS_BETWEEN_SURVEYS
        self._worker_cpu = 0.0
        self._inherited: Dict[int, int] = {}  # what each worker held when first seen, which is mostly its parent's

    def read(self, workers: Sequence[int]) -> Dict[str, Any]:
        with self._process.oneshot():
            times, own, state = self._process.cpu_times(), self._process.memory_info(), self._process.status()
        if not own.rss:  # it is ending
            raise psutil.NoSuchProcess(self._number)
        count, cpu, resident, added = self._read_workers(workers)
        # A worker may be reaped between the two readings.
        self._worker_cpu = max(self._worker_cpu, cpu + times.children_user + times.children_system)
        held = {"host": own.rss - own.shared, **({"workers": added} if count else {})}
        self._survey(sum(held.values()))
        figures = {
            "process_cpu_limit_cores": self._cores,
            "process_resident_memory_bytes": own.rss,
            "process_memory_headroom_bytes": self._headroom,
            "workers": count,
            "worker_cpu_seconds_total": self._worker_cpu,
            "worker_resident_memory_bytes": resident,
        }
        is_stopped = state in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
        return {"process": figures, "held_bytes": held, "is_stopped": is_stopped, **self._read_threads()}

    def _read_workers(self, workers: Sequence[int]) -> Tuple[int, float, int, int]:
        count, cpu, resident, added, inherited = 0, 0.0, 0, 0, {}
        for number in workers:
            with suppress(psutil.Error):
                worker = psutil.Process(number)
                with worker.oneshot():
                    cpu += sum(worker.cpu_times()[:2])
                    memory = worker.memory_info()
                    inherited[number] = self._inherited.get(number, memory.rss - memory.shared)
                    resident, added = resident + memory.rss, added + memory.rss - memory.shared - inherited[number]
                    count += worker.status() != psutil.STATUS_ZOMBIE
        self._inherited = inherited
        return count, cpu, resident, added

    def _survey(self, held: int) -> None:
        """Sooner when memory grows quickly."""
        has_grown, membership = held - self._held > self._headroom / 20, f"/proc/{self._number}/cgroup"
        if has_grown or time.monotonic() - self._surveyed_at >= _SECONDS_BETWEEN_SURVEYS:
            self._surveyed_at, self._held, self._headroom = time.monotonic(), held, memory_headroom(membership)
            self._cores = min(len(os.sched_getaffinity(self._number)), quota_cores(membership) or float("inf"))

    def _read_threads(self) -> Dict[str, Any]:
        """The nanoseconds for which each has run, and has waited for a core."""
        threads, folder = {}, f"/proc/{self._number}/task"
        for name in {str(self._number), *os.listdir(folder)[-_MOST_THREADS:]}:
            with suppress(OSError, ValueError):
                ran, waited = _read(f"{folder}/{name}/schedstat").split()[:2]
                threads[int(name)] = int(ran), int(waited)
        stolen = stolen_by_core(_read("/proc/stat", _MOST_STAT_BYTES), os.sched_getaffinity(self._number))
        return {"threads": threads, "stolen": stolen}

    def children_with_mxnet(self) -> Dict[int, List[Any]]:
        """At any depth: each one's CPU time, and whether it has an exporter of its own."""
        found = {}
        for child in self._process.children(recursive=True)[:_MOST_CHILDREN]:
            with suppress(psutil.Error, OSError):
                if has_loaded_mxnet(child.pid):
                    found[child.pid] = [sum(child.cpu_times()[:2]), _has_sampler(child.pid)]
        return found


def _has_sampler(process: int) -> bool:
    folder = f"/proc/{process}/task"
    return any(_read(f"{folder}/{name}/comm") == b"mxnet-exporter\n" for name in os.listdir(folder))


def stolen_by_core(stat: bytes, cores: Container[int]) -> Dict[int, float]:
    """The seconds for which the hypervisor has run something else on each of these cores."""
    tick = os.sysconf("SC_CLK_TCK")
    return {int(core): int(ticks) / tick for core, ticks in _CORE_AND_STEAL.findall(stat) if int(core) in cores}


def _read(path: str, size: int = 256) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, size)
    finally:
        os.close(descriptor)

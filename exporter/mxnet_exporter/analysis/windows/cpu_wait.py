"""How long the engine's threads were ready to run but had no core."""

from __future__ import annotations

import heapq

from ...model.vitals import Crowding
from ...model.window import Window
from ..tape.reading import HostReading, Status

_EAGER_SHARE = 0.05  # of the time, running or ready to


class CpuWait:
    def __init__(self) -> None:
        self._before: HostReading | None = None

    def read(self, window: Window, host: HostReading | None, status: Status) -> None:
        before = self._before
        if host and host.threads and not (before and before.time == host.time):
            self._before = host
            if before:
                self._compare(window, before, host, status)

    def _compare(self, window: Window, before: HostReading, now: HostReading, status: Status) -> None:
        ran, waited, seconds = {}, {}, max(now.time - before.time, 1e-3)
        for thread, (running, waiting) in now.threads.items():
            if thread == status.process or thread not in status.python_threads:
                earlier = before.threads.get(thread, (0, 0))
                ran[thread], waited[thread] = (running - earlier[0]) / 1e9, (waiting - earlier[1]) / 1e9
        ran.pop(status.process, None)
        eager = [thread for thread in ran if ran[thread] + waited[thread] > _EAGER_SHARE * seconds]
        longest = max((waited[thread] for thread in ran), default=0.0)
        window.cpu_wait = (longest + stolen_from(len(eager), before.stolen, now.stolen)) * window.seconds / seconds
        window.starved_share = min(max(waited.values(), default=0.0) / seconds, 1.0)
        window.vitals.crowding = Crowding(len(eager), sum(waited[thread] for thread in eager) / seconds)
        window.busy_threads = sum(3 * one > max(ran.values()) for one in ran.values()) or None


def stolen_from(threads: int, before: dict[int, float], now: dict[int, float]) -> float:
    """The most that so many threads can have lost. A container with a quota may use any core, but not all at once."""
    return sum(heapq.nlargest(max(threads, 1), (seconds - before.get(core, seconds) for core, seconds in now.items())))

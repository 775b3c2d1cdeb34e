"""Work that the script hands to the probe's thread. On the script's own, our guards would swallow its signals."""

from __future__ import annotations

from _thread import allocate_lock  # bound now: monkey patching would change how an Event waits
from collections import deque
from contextlib import suppress
from typing import Callable, Iterator


class Flag:
    """Safe to set in a signal's handler. One wait takes one setting."""

    def __init__(self) -> None:
        self._lock = allocate_lock()
        self._lock.acquire()

    def set(self) -> None:
        with suppress(RuntimeError):
            self._lock.release()

    def wait(self, seconds: float) -> bool:
        return self._lock.acquire(timeout=max(seconds, 0))


class ProbeTask:
    def __init__(self, work: Callable[[], object]) -> None:
        self.work, self.begun, self.done = work, Flag(), Flag()


class ProbeTasks:
    def __init__(self) -> None:
        self.woken = Flag()
        self._waiting: deque[ProbeTask] = deque()
        self._is_open = False

    def open(self) -> None:
        self._is_open = True

    def send(self, work: Callable[[], object]) -> ProbeTask:
        task = ProbeTask(work)
        self._waiting.append(task)
        self.woken.set()
        if not self._is_open:
            self.close()
        return task

    def take(self) -> Iterator[ProbeTask]:
        with suppress(IndexError):
            while True:
                yield self._waiting.popleft()

    def close(self) -> None:
        """Nobody is left waiting for work that will not be done."""
        self._is_open = False
        for task in self.take():
            task.begun.set()
            task.done.set()

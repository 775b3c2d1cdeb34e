"""What all our threads in a job have in common."""

import _thread
import signal
import sys
import time
from _thread import allocate_lock, get_ident  # bound now, before any monkey patching
from contextlib import contextmanager, suppress
from typing import Iterator, Optional, Set

OURS: Set[int] = set()  # their identifiers


class Flag:
    """Safe to set in a signal's handler, unlike an Event. One wait takes one setting."""

    def __init__(self) -> None:
        self._lock = allocate_lock()
        self._lock.acquire()

    def set(self) -> None:
        with suppress(RuntimeError):
            self._lock.release()

    def wait(self, seconds: float) -> bool:
        return self._lock.acquire(timeout=max(seconds, 0))


def every_signal() -> Set[int]:
    return {*range(1, 32), *range(signal.SIGRTMIN, signal.SIGRTMAX + 1)}


@contextmanager
def signals_blocked() -> Iterator[None]:
    """For starting a thread, which must take none of the script's signals. SIGBUS guards the tape."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, every_signal() - {signal.SIGBUS})
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def as_ours() -> Iterator[None]:
    thread = get_ident()
    OURS.add(thread)
    try:
        yield
    finally:
        OURS.discard(thread)


def patcher() -> Optional[str]:
    """The library that has replaced threads, sockets or sleep. Our threads would then run only as the script yields."""
    items = _thread.get_ident, getattr(sys.modules.get("socket"), "socket", None), time.sleep
    owners = (str(getattr(item, "__module__", "")) for item in items)
    return next((name for owner in owners for name in ("gevent", "eventlet") if owner.startswith(name)), None)


def refusal(library: str) -> str:
    return f"turned off, and training goes on: our threads cannot run under {library}'s monkey patching"


def thread_seconds() -> float:
    return time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID)

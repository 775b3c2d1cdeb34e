"""One run's directory. A lock on a file in it is how others tell that the run is alive."""

from __future__ import annotations

import fcntl
import itertools
import os
import shutil
import stat
import tempfile
import time
from typing import Iterator

from ..descriptors import Descriptor
from ..faults import ours, suppress_ours

RUN_PREFIX = "run-"
WINDOW_SUFFIX, TRACE_SUFFIX = ".window", ".trace"
REQUESTS = ("request-trace", "request-census")  # one for each field of a Request
READER_COST = "reader-cost"
_TEMPORARY_PREFIX = "mxnet-exporter-run-"
_ALIVE, _READER_LOCK = "alive", "sidecar.lock"


def _locked(path: str) -> Descriptor | None:
    """A descriptor that holds the file's lock, or None if another process does."""
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644)
    with suppress_ours(OSError):
        os.fchmod(descriptor, 0o644)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        os.close(descriptor)
        if not isinstance(error, BlockingIOError):
            raise
        return None
    return Descriptor(descriptor)


class ReaderLock:
    """Two sidecars on one spool would each remove windows that the other has not counted."""

    def __init__(self, spool: str) -> None:
        self._path = os.path.join(spool, _READER_LOCK)
        self._descriptor: Descriptor | None = None

    def is_with_another(self) -> bool:
        """Takes the lock as soon as the spool is there, and again if the spool is made anew."""
        if self._descriptor is not None and not os.fstat(self._descriptor.number).st_nlink:
            self._descriptor.close()
            self._descriptor = None
        if self._descriptor is None:
            with suppress_ours(OSError):
                self._descriptor = _locked(self._path)
                if self._descriptor is None:  # a trainer holds it for an instant, to see whether anyone does
                    time.sleep(0.1)
                    self._descriptor = _locked(self._path)
                return self._descriptor is None
        return False


def is_dead(path: str) -> bool:
    """True only when it is certain that the process which wrote here has gone."""
    return _is_locked(os.path.join(path, _ALIVE)) is False


def has_reader(spool: str) -> bool:
    return bool(_is_locked(os.path.join(spool, _READER_LOCK)))


def _is_locked(path: str) -> bool | None:
    """None if there is no telling."""
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return True if isinstance(ours(error), BlockingIOError) else None
    return False


def subdirectories(parent: str, prefix: str) -> list[str]:
    with os.scandir(parent) as entries:
        return sorted(e.path for e in entries if e.name.startswith(prefix) and e.is_dir(follow_symlinks=False))


def _repeated(rank: str, seconds: float) -> Iterator[str]:
    deadline = time.monotonic() + seconds
    yield rank
    while time.monotonic() < deadline:
        time.sleep(0.02)
        yield rank


def write_atomically(path: str, data: bytes) -> None:
    partial = path + ".partial"
    try:
        with open(partial, "wb") as file:
            os.fchmod(file.fileno(), 0o644)  # the other side may be another user, whatever our umask
            file.write(data)
        os.rename(partial, path)
    except OSError:
        with suppress_ours(OSError):
            os.unlink(partial)
        raise


class RunDirectory:
    """Made on first use, and again if it vanishes."""

    def __init__(self, run_id: str, spool: str | None) -> None:
        self._spool = spool
        self._alive: Descriptor | None = None
        self._rank_lock: Descriptor | None = None
        self._rank_path = ""
        try:
            self._parent = spool or tempfile.gettempdir()
        except OSError as error:  # nowhere is writable; using it will say so
            ours(error)
            self._parent = "/tmp"
        self.path = os.path.join(self._parent, (RUN_PREFIX if spool else _TEMPORARY_PREFIX) + run_id)

    def ensure(self) -> None:
        if self._alive is not None and os.path.exists(os.path.join(self.path, _ALIVE)):
            self._lock_again_if_closed()
            return
        os.makedirs(self._parent, exist_ok=True)
        # No one may see the directory before its lock is held.
        staging = tempfile.mkdtemp(prefix=".mxnet-exporter-", dir=self._parent)
        try:
            if self._spool:  # whoever may write the spool may consume our files
                os.chmod(staging, stat.S_IMODE(os.stat(self._parent).st_mode) & ~stat.S_ISVTX | stat.S_IRWXU)
            earlier, self._alive = self._alive, _locked(os.path.join(staging, _ALIVE))
            if earlier is not None:
                earlier.close()
            shutil.rmtree(self.path, ignore_errors=True)
            os.rename(staging, self.path)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def _lock_again_if_closed(self) -> None:
        if self._alive and not self._alive.is_ours:
            self._alive = _locked(os.path.join(self.path, _ALIVE)) or self._alive
        if self._rank_lock and not self._rank_lock.is_ours:
            self._rank_lock = _locked(self._rank_path) or self._rank_lock

    def fragment_path(self) -> str:
        self.ensure()
        return os.path.join(self.path, "fragment")

    def claim_rank(self, wanted: str | None, patience: float = 0.0) -> str:
        """In a spool, no two live processes share a rank. The one that we hold goes first, so two can swap theirs."""
        if self._spool:
            alternatives = (f"{wanted}.{number}" if wanted else str(number) for number in range(1, 4096))
            with suppress_ours(OSError):
                os.makedirs(self._spool, exist_ok=True)
                if self._rank_lock is not None:
                    self._rank_lock.close()
                for rank in itertools.chain(_repeated(wanted or "0", patience), alternatives):
                    self._rank_path = os.path.join(self._spool, f"rank-{rank}.lock")
                    self._rank_lock = _locked(self._rank_path)
                    if self._rank_lock is not None:
                        return rank
        return wanted or "0"

    def clear_abandoned(self, keep: int) -> None:
        """Removes what killed processes left, but for the newest `keep`."""
        if self._spool and has_reader(self._spool):  # which may not have counted them yet
            return
        with suppress_ours(OSError):
            prefix = RUN_PREFIX if self._spool else _TEMPORARY_PREFIX
            dead = sorted(filter(is_dead, subdirectories(self._parent, prefix)), key=os.path.getmtime, reverse=True)
            for path in dead[keep:]:
                shutil.rmtree(path, ignore_errors=True)

    def close(self) -> None:
        for descriptor in (self._alive, self._rank_lock):
            if descriptor is not None:
                with suppress_ours(OSError):
                    descriptor.close()
        self._alive = self._rank_lock = None

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

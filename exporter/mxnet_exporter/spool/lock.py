"""Two sidecars on one spool would each answer the jobs, and remove runs that the other has not counted."""

from __future__ import annotations

import fcntl
import os
import time
from contextlib import suppress

from ..job.spool import READER_LOCK


class ReaderLock:
    def __init__(self, spool: str) -> None:
        self._path = os.path.join(spool, READER_LOCK)
        self._file: int | None = None

    def is_with_another(self) -> bool:
        """Takes the lock as soon as the spool is there, and again if the spool is made anew."""
        if self._file is not None and not os.fstat(self._file).st_nlink:
            os.close(self._file)
            self._file = None
        with suppress(OSError):
            if self._file is None and not self._take():  # a job holds it for an instant, to see whether anyone does
                time.sleep(0.1)
                return not self._take()
        return False

    def _take(self) -> bool:
        file = os.open(self._path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(file)
            if not isinstance(error, BlockingIOError):
                raise
            return False
        self._file = file
        return True

"""The spool that `watch` makes for one command."""

from __future__ import annotations

import os
import shutil
import tempfile
import uuid
from contextlib import suppress

from .directory import RUN_PREFIX, ReaderLock, has_reader, is_dead, subdirectories

_PREFIX = "mxnet-exporter-watch-"


class TemporarySpool:
    """A worker may become another user. So anyone may write in it, but only the command is told its name."""

    def __init__(self) -> None:
        _clear_abandoned()
        self._outer = tempfile.mkdtemp(prefix=_PREFIX)
        staging, self.path = (os.path.join(self._outer, name) for name in (".new", f"spool-{uuid.uuid4().hex}"))
        os.mkdir(staging)
        os.chmod(staging, 0o777)
        self._lock = ReaderLock(staging)
        self._lock.is_with_another()
        os.rename(staging, self.path)  # not before it is locked, or another `watch` would clear it
        os.chmod(self._outer, 0o711)

    def remove(self) -> None:
        shutil.rmtree(self._outer, ignore_errors=True)


def _clear_abandoned() -> None:
    """What a `watch` that was killed has left, once its job has ended too."""
    for outer in subdirectories(tempfile.gettempdir(), _PREFIX):
        with suppress(OSError):
            for spool in subdirectories(outer, "spool-"):
                if not has_reader(spool) and all(map(is_dead, subdirectories(spool, RUN_PREFIX))):
                    shutil.rmtree(outer)

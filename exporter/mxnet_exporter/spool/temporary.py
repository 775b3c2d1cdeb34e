"""The spool that `watch` makes for one command."""

from __future__ import annotations

import glob
import os
import shutil
import tempfile
from contextlib import suppress

from ..job.files import is_locked
from ..job.spool import READER_LOCK, has_ended, runs_in
from .lock import ReaderLock

_PREFIX = "mxnet-exporter-watch-"
_MEMORY, _AMPLE_BYTES = "/dev/shm", 2e9  # a DataLoader's workers need it too


def _place() -> str:
    """A write to a mapped file may wait for its disk."""
    with suppress(OSError):
        if (
            "TMPDIR" not in os.environ
            and os.access(_MEMORY, os.W_OK)
            and shutil.disk_usage(_MEMORY).free > _AMPLE_BYTES
        ):
            return _MEMORY
    return tempfile.gettempdir()


class TemporarySpool:
    """Under root, a worker may become another user. Anyone may then write in it, but only the command has its name."""

    def __init__(self) -> None:
        _clear_abandoned(_place())
        self._outer, is_root = tempfile.mkdtemp(prefix=_PREFIX, dir=_place()), os.geteuid() == 0
        staging, self.path = (os.path.join(self._outer, name) for name in (".new", f"spool-{os.urandom(16).hex()}"))
        os.mkdir(staging)
        os.chmod(staging, 0o1777 if is_root else 0o700)
        self._lock = ReaderLock(staging)
        self._lock.is_with_another()
        os.rename(staging, self.path)  # not before it is locked, or another `watch` would clear it
        os.chmod(self._outer, 0o711 if is_root else 0o700)

    def remove(self) -> None:
        shutil.rmtree(self._outer, ignore_errors=True)


def _clear_abandoned(place: str) -> None:
    """What a `watch` that was killed has left, once its job has ended too."""
    for spool in glob.glob(os.path.join(glob.escape(place), f"{_PREFIX}*", "spool-*")):
        with suppress(OSError):
            if not is_locked(os.path.join(spool, READER_LOCK)) and all(map(has_ended, runs_in(spool))):
                shutil.rmtree(os.path.dirname(spool))

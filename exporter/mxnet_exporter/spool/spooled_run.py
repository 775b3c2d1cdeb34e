"""What the runs of a spool have in common, whichever its format."""

from __future__ import annotations

import os
import shutil
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Iterator

from ..analysis.live.run import Run
from ..analysis.windows.maker import Cursor
from ..health import Health
from ..job.files import mode_in, open_regular, write_atomically
from ..log import logger
from ..model.records import CHUNK_BYTES
from ..model.window import RunInfo
from . import checkpoint

SET_ASIDE = ".damaged"

_SECONDS_BETWEEN_CHECKPOINTS, _CALM_SECONDS_BETWEEN_CHECKPOINTS = 2.0, 15.0
_SECONDS_UNTIL_CALM = 5.0
_MOST_DAMAGE_LOGGED = 20


def chunks_of(path: str) -> Iterator[bytes] | None:
    """None if the file is not there."""

    def chunks(descriptor: int) -> Iterator[bytes]:
        with open(descriptor, "rb") as file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")

    with suppress(OSError):
        return chunks(open_regular(path))
    return None


class SpooledRun(ABC):
    def __init__(self, path: str, checkpoint_path: str) -> None:
        self.path, self._checkpoint_path = path, checkpoint_path
        self.info: RunInfo | None = None  # once it is to be shown
        self.run: Run | None = None
        self.predecessor: Run | None = None  # from whose counts it goes on
        self.may_begin = self.awaits_rank = False
        self.is_spent = False  # its process has ended, and all that it wrote has been read
        self.damaged: dict[str, str] = {}  # what is wrong with each file, until it is set aside
        self._saved_sequence, self._saved_at = -1, 0.0

    @abstractmethod
    def identify(self) -> None:
        """Finds its `info`, without counting anything."""

    @abstractmethod
    def read(self) -> bool:
        """Changes no file. True if there is more to read already."""

    @abstractmethod
    def answer(self, save_now: bool) -> None:
        """Writes what a turn has left to write."""

    @abstractmethod
    def has_ended(self) -> bool:
        """True only when that is certain."""

    @property
    def started(self) -> float:
        return self.info.started if self.info else 0.0

    @property
    def continues(self) -> bool:
        return self.info is not None and self.info.watched

    @property
    def is_saved(self) -> bool:
        return self._saved_sequence >= 0

    @property
    def is_calm(self) -> bool:
        """Nothing waits for a quick answer."""
        latest = self.run.snapshot.latest if self.run else None
        return latest is not None and latest.state == "running" and latest.elapsed > _SECONDS_UNTIL_CALM

    @property
    def _sequence(self) -> int:
        return self.run.snapshot.latest.sequence if self.run else -1

    def _restore(self) -> Cursor | None:
        try:
            self.run, cursor = checkpoint.restore(self._checkpoint_path)
        except FileNotFoundError:
            return None
        except checkpoint.DamagedFile as error:
            self.damaged[self._checkpoint_path] = str(error)
            return None
        self.info, self._saved_sequence = self.run.info, self._sequence
        return cursor

    def _is_save_due(self, now: bool) -> bool:
        period = _CALM_SECONDS_BETWEEN_CHECKPOINTS if self.is_calm else _SECONDS_BETWEEN_CHECKPOINTS
        return self._sequence != self._saved_sequence and (
            now or self.is_spent or time.monotonic() - self._saved_at >= period
        )

    def _save(self, run: Run, cursor: Cursor | None) -> None:
        self._saved_at = time.monotonic()
        write_atomically(self._checkpoint_path, checkpoint.encoded(run, cursor), mode_in(os.path.dirname(self.path)))
        self._saved_sequence = self._sequence

    def set_damaged_aside(self, health: Health) -> None:
        for path, reason in list(self.damaged.items()):
            with suppress(FileNotFoundError, PermissionError):
                os.rename(path, path + SET_ASIDE)
            del self.damaged[path]
            health.dropped += 1
            if health.dropped <= _MOST_DAMAGE_LOGGED:
                logger.warning(
                    "%s is damaged (%s). It is set aside, and the counters may lack what it held", path, reason
                )

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def close(self) -> None:  # noqa: B027
        """Once its directory has gone."""

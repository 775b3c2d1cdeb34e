"""A run that is read from its tape."""

from __future__ import annotations

import os
import time
from contextlib import contextmanager, suppress
from functools import partial
from typing import Iterator

import msgspec

from ..analysis.live.follower import Follower, wanted_rank
from ..analysis.tape.reading import HostReading, Reading
from ..errors import InputError
from ..host.readings import Host
from ..host.spooling import READINGS
from ..job import layout
from ..job.files import is_held, mode_in, open_regular, read_json
from ..job.spool import has_gone, requests_of
from ..model.records import UNDECODABLE
from ..model.vitals import MOST_STACK_CHARACTERS
from .checkpoint import DamagedFile
from .spooled_run import SpooledRun, chunks_of
from .tape_reader import TapeReader

CHECKPOINT_PREFIX = "checkpoint-"

_SECONDS_TO_END = 5.0  # from its last word, for a process that lingers
_SECONDS_WITHOUT_A_RANK = 30.0
_REQUESTS_BYTES = 512
_SHARE = "Let the sidecar's user read it: give both one group, a spool that the group may write, and a umask of 027."


class TapeRun(SpooledRun):
    """With `is_ours`, the reader is the job's own `watch`: it takes the host's readings, and needs no checkpoint."""

    def __init__(self, path: str, is_ours: bool = False) -> None:
        spool, name = os.path.split(path)
        super().__init__(path, os.path.join(spool, CHECKPOINT_PREFIX + name[len(layout.RUN_PREFIX) :]))
        self.reader_seconds = 0.0
        self._is_ours, self._tape_path = is_ours, os.path.join(path, layout.TAPE)
        self._follower = Follower()
        self._tape: TapeReader | None = None
        self._files: dict[str, int] = {}  # which stay open, so that we read on if the spool is removed
        self._host: Host | None = None
        self._ticks, self._read_at, self._ending_since = -1, 0.0, 0.0
        self._is_behind = self._is_broken = False
        self._asked = b""

    def _open(self) -> TapeReader:
        if not self._tape:
            try:
                self._files["tape"] = self._files.get("tape") or open_regular(self._tape_path)
            except PermissionError as error:
                raise PermissionError(error.errno, f"{self._tape_path} cannot be read. {_SHARE}") from None
            tape = TapeReader(self._tape_path, partial(os.pread, self._files["tape"]))
            self.status, self._plain_status = tape.status()
            cursor = self._restore()
            self._tape, self._follower = tape, Follower(self.run, cursor)
            self._follower.requests.keep_from = self._follower.cursor.oldest_segment(tape.sizes)
            tape.go_back_to(self._follower.requests.keep_from)
        return self._tape

    @property
    def wanted_rank(self) -> str | None:
        return wanted_rank(self.status)

    def has_ended(self) -> bool:
        """After `stop()` or `exec`, its process lives on without the tape."""
        if self._is_broken or self.is_spent:
            return True
        if not self._open().counts().ending:
            self._ending_since = 0.0
            return has_gone(self._files["tape"], self._plain_status)
        self._ending_since = self._ending_since or time.monotonic()
        return not is_held(self._files["tape"]) or time.monotonic() - self._ending_since > _SECONDS_TO_END

    def ended_by(self, moment: float) -> bool:
        """On the wall clock. One that was killed is taken to have ended at its last tick."""
        if self._is_broken or not self._tape:
            return True
        return self.has_ended() and self._tape.header().ticked_at + self.status.started - self.status.began <= moment

    def identify(self) -> None:
        with self._noting_damage():
            if self._is_broken:
                return
            tape = self._open()
            while not (self.info or self.is_spent) and self._take_reading(tape) and self._is_behind:
                pass
            if self.info and self.info.rank_may_change:
                self.status, self._plain_status = tape.status()
                is_young = time.time() - self.started < _SECONDS_WITHOUT_A_RANK
                self.awaits_rank = self.status.kvstore_rank is None and is_young and not self.has_ended()

    def read(self) -> bool:
        self.identify()
        with self._noting_damage():
            if self._is_broken or not (self._tape and self.info):
                return False
            self._fold()
            if self._take_reading(self._tape):
                self._fold()
        return self._is_behind and not self._is_broken

    @contextmanager
    def _noting_damage(self) -> Iterator[None]:
        try:
            yield
        except (DamagedFile, ArithmeticError, LookupError, ValueError) as error:  # or its values make no sense
            if isinstance(error, InputError):
                raise
            self.damaged[self._tape_path], self._is_broken, self.is_spent = str(error), True, True

    def _fold(self) -> None:
        self._follower.fold(lambda name: chunks_of(os.path.join(self.path, os.path.basename(name))), self.predecessor)
        self.run, self.predecessor = self._follower.run, None
        self.is_spent = self._follower.cursor.is_over

    def _take_reading(self, tape: TapeReader) -> bool:
        """If there is any news. For one that was killed, its `watch` may yet say how."""
        is_open_ended = not self.is_spent or (self.run is not None and not self.run.snapshot.latest.final)
        if not is_open_ended:
            return False
        has_ended, ticks, now = self.has_ended(), tape.header().ticks, time.monotonic()
        is_silent = now - self._read_at > self.status.options.interval + 0.5
        if not (ticks != self._ticks or is_silent or self._is_behind or (has_ended and not self.is_spent)):
            return False
        self.status, self._plain_status = tape.status()
        reading, self._ticks, self._read_at = tape.read(self.status, has_ended), ticks, now
        self._is_behind, reading.reader_seconds = not reading.tables, self.reader_seconds
        self._add_what_is_outside(reading, tape)
        self._follower.add(reading)
        self.info = self._follower.info
        self.is_spent |= self._follower.cursor.is_over and not self.info
        return True

    def _add_what_is_outside(self, reading: Reading, tape: TapeReader) -> None:
        """A job with no `watch` takes its own readings, but cannot while it is frozen."""
        requests = self._follower.requests
        if self._is_ours or (requests.own_stacks and not self.status.options.watched):
            self._host = self._host or Host(self._plain_status, self.path if self._is_ours else "")
            plain = self._host.read(self._plain_status, msgspec.to_builtins(requests))
        else:
            plain = read_json(os.path.join(self.path, READINGS))
        with suppress(*UNDECODABLE):
            reading.host = msgspec.convert(plain, HostReading, str_keys=True) if plain else None
        if reading.is_over and self._host:
            self._host.close()
        if reading.is_over and tape.counts().signal:
            with suppress(OSError), open(open_regular(os.path.join(self.path, layout.CRASH)), errors="replace") as file:
                reading.crash_stacks = file.read(MOST_STACK_CHARACTERS)

    @property
    def is_saved(self) -> bool:
        return self.run is not None if self._is_ours else super().is_saved

    def answer(self, save_now: bool) -> None:
        follower = self._follower
        if not self._tape or self._is_broken or not os.path.isdir(self.path):
            return
        try:
            if self.run and not self._is_ours and not follower.has_windows and self._is_save_due(save_now):
                self._save(self.run, follower.cursor)
                follower.requests.keep_from = follower.cursor.oldest_segment(self._tape.sizes)
            elif self._is_ours or not self.info:
                follower.requests.keep_from = follower.cursor.oldest_segment(self._tape.sizes)
        finally:
            if not self.is_spent:
                self._ask()

    def _ask(self) -> None:
        """In place, which still works on a full disk."""
        text, path = msgspec.json.encode(self._follower.requests).ljust(_REQUESTS_BYTES), requests_of(self.path)
        if text == self._asked:
            return
        if "requests" not in self._files:
            with suppress(FileNotFoundError):
                os.unlink(path)
            self._files["requests"] = os.open(
                path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode_in(os.path.dirname(path))
            )
        os.pwrite(self._files["requests"], text, 0)
        self._asked = text

    def remove(self) -> None:
        """If the directory is another user's, the job's side does it."""
        super().remove()
        if os.path.isdir(self.path):
            self._follower.requests.is_spent = True
            self._ask()

    def close(self) -> None:
        """Its checkpoint goes only now, or a new reader would count the tape again."""
        for descriptor in self._files.values():
            os.close(descriptor)
        self._files, self._tape, self._is_broken = {}, None, True
        if self._host:
            self._host.close()
        for path in (self._checkpoint_path, requests_of(self.path)):
            with suppress(OSError):
                os.unlink(path)

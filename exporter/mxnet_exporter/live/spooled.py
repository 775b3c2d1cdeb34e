"""Runs that are folded from a spool. Files go only once a checkpoint holds them, so a restart counts each once."""

from __future__ import annotations

import os
import shutil
import time
import zlib
from contextlib import suppress
from typing import Optional

import msgspec

from ..detect.detector import Detector
from ..health import Health
from ..log import logger
from ..model.records import UNDECODABLE
from ..model.window import FORMAT_VERSION, Window
from ..spool.directory import RUN_PREFIX, is_dead, subdirectories
from ..spool.reader import DamagedFile, RunFiles
from ..stats.totals import Totals
from .run import Run

_DETECTOR_VERSION = 1  # baselines of another version are learned again; the counters always carry over
_SECONDS_BETWEEN_CHECKPOINTS = 2.0
_MOST_WINDOWS_IN_A_TURN = 50
_MOST_DAMAGE_LOGGED = 20


class _Checkpoint(msgspec.Struct):
    version: int
    latest: msgspec.Raw
    totals: msgspec.Raw
    detector_version: int
    detector: bytes
    checksum: Optional[int] = None  # release 0.1 wrote none

    def sum_of_parts(self) -> int:
        return zlib.crc32(b"".join((self.latest, self.totals, self.detector)))

    def as_run(self) -> Run:
        if self.checksum not in (None, self.sum_of_parts()):
            raise DamagedFile("its checksum is wrong")
        decode, detector = msgspec.msgpack.decode, None
        if self.detector_version == _DETECTOR_VERSION:
            with suppress(*UNDECODABLE):
                detector = decode(self.detector, type=Detector)
        try:
            return Run(decode(self.latest, type=Window), decode(self.totals, type=Totals), detector)
        except UNDECODABLE as error:
            raise DamagedFile(error) from None


def _encode(latest: Window, totals: Totals, detector: Detector) -> bytes:
    encode = msgspec.msgpack.encode
    parts = msgspec.Raw(encode(latest)), msgspec.Raw(encode(totals)), _DETECTOR_VERSION, encode(detector)
    checkpoint = _Checkpoint(FORMAT_VERSION, *parts)
    checkpoint.checksum = checkpoint.sum_of_parts()
    return encode(checkpoint)


class SpooledRun:
    def __init__(self, path: str) -> None:
        self.run: Run | None = None
        self.behind = False
        self.damaged: dict[str, str] = {}  # what is wrong with each file, until it is set aside
        self._files = RunFiles(path)
        self._saved_sequence = -1
        self._saved_at = 0.0
        self._restored = False

    def _restore(self) -> None:
        try:
            self.run = self._files.load_checkpoint(_Checkpoint).as_run()
        except FileNotFoundError:
            return
        except DamagedFile as error:  # what it held shows as lost windows
            self.damaged[self._files.checkpoint_path] = str(error)
            return
        self.run.want_layers()
        self._saved_sequence = self._sequence

    @property
    def _sequence(self) -> int:
        return self.run.snapshot.latest.sequence if self.run else -1

    def read(self) -> None:
        if not self._restored:
            self._restore()
            self._restored = True
        dead = is_dead(self._files.path)  # asked first: by then its last window is in place
        folded = 0
        for path in self._files.windows_after(self._sequence):
            folded += self._fold(path)
            if folded == _MOST_WINDOWS_IN_A_TURN:
                break
        self.behind = folded == _MOST_WINDOWS_IN_A_TURN
        if self.run and not self.behind:
            self.run.set_crashed(dead and not self.run.snapshot.latest.final)

    def _fold(self, path: str) -> bool:
        """The gap that a pruned or damaged window leaves counts as lost."""
        if path in self.damaged:
            return False
        try:
            window, trace = self._files.load_window(path)
            self.run = self.run or Run(window)
            self.run.fold(window, trace, max(time.time() - window.time, 0.0))
        except FileNotFoundError:
            return False
        except (DamagedFile, ArithmeticError, LookupError) as error:  # the last two, for values that make no sense
            self.damaged[path] = str(error)
            return False
        return True

    def set_damaged_aside(self, health: Health) -> None:
        for path, reason in list(self.damaged.items()):
            with suppress(FileNotFoundError):
                self._files.set_aside(path)
            del self.damaged[path]
            health.dropped += 1
            if health.dropped <= _MOST_DAMAGE_LOGGED:
                logger.warning("%s is damaged (%s). It is set aside, and the counters lack what it held", path, reason)

    def answer(self) -> None:
        if self.run and self.run.snapshot.state in ("starting", "running"):
            self._files.send(self.run.take_request())

    def save(self, now: bool) -> None:
        if self.run is None or self._sequence == self._saved_sequence:
            return
        if not now and time.monotonic() - self._saved_at < _SECONDS_BETWEEN_CHECKPOINTS:
            return
        self._saved_at = time.monotonic()
        try:
            self._files.save_checkpoint(self.run.encode_state(_encode))
            self._saved_sequence = self._sequence
        finally:  # traces go in any case: on a full volume that is what makes room
            self._files.remove_up_to(window=self._saved_sequence, trace=self._sequence)


class SpoolReader:
    """Serves, for each rank, the trainer that started last."""

    def __init__(self, spool: str) -> None:
        self.health = Health("sidecar")
        self._spool = spool
        self._spooled: dict[str, SpooledRun] = {}
        self._runs: list[Run] = []

    def runs(self) -> list[Run]:
        return self._runs

    def poll(self, save_now: bool = False) -> bool:
        """True if there is more to read already."""
        with self.health.attempt():
            paths = subdirectories(self._spool, RUN_PREFIX) if os.path.isdir(self._spool) else []
            errors: list[Exception] = []
            for path in paths:
                spooled = self._spooled.get(path) or self._spooled.setdefault(path, SpooledRun(path))
                try:
                    spooled.read()
                    spooled.set_damaged_aside(self.health)
                    spooled.save(save_now)
                    spooled.answer()
                except Exception as error:  # one trainer's fault must not hide the others
                    spooled.behind = False
                    errors.append(error)
            self._choose(set(paths))
            if errors:
                raise errors[0]
        return any(spooled.behind for spooled in self._spooled.values())

    def _choose(self, present: set[str]) -> None:
        newest: dict[str, Run] = {}
        for spooled in self._spooled.values():
            run = spooled.run
            if run and (run.info.rank not in newest or run.info.started > newest[run.info.rank].info.started):
                newest[run.info.rank] = run
        self._runs = sorted(newest.values(), key=lambda run: (len(run.info.rank), run.info.rank))
        for path, spooled in list(self._spooled.items()):
            replaced = spooled.run is not None and spooled.run not in self._runs
            if replaced and is_dead(path):
                shutil.rmtree(path, ignore_errors=True)
            if path not in present:
                spooled.behind = False
                if replaced or spooled.run is None:
                    del self._spooled[path]

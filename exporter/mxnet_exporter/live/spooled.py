"""Runs that are folded from a spool. Files go only once a checkpoint holds them, so a restart counts each once."""

from __future__ import annotations

import os
import shutil
import time
from contextlib import suppress

import msgspec

from ..detect.detector import Detector
from ..health import Health
from ..model.records import UNDECODABLE
from ..model.window import FORMAT_VERSION, Window
from ..spool.directory import RUN_PREFIX, is_dead, subdirectories
from ..spool.reader import RunFiles
from ..stats.totals import Totals
from .run import Run

_DETECTOR_VERSION = 1  # baselines of another version are learned again; the counters always carry over
_SECONDS_BETWEEN_CHECKPOINTS = 2.0
_MOST_WINDOWS_IN_A_TURN = 50


class _Checkpoint(msgspec.Struct):
    version: int
    latest: Window
    totals: Totals
    detector_version: int
    detector: bytes


def _encode(latest: Window, totals: Totals, detector: Detector) -> bytes:
    encode = msgspec.msgpack.encode
    return encode(_Checkpoint(FORMAT_VERSION, latest, totals, _DETECTOR_VERSION, encode(detector)))


class SpooledRun:
    def __init__(self, path: str) -> None:
        self.run: Run | None = None
        self.behind = False
        self._files = RunFiles(path)
        self._saved_sequence = -1
        self._saved_at = 0.0
        self._restored = False

    def _restore(self) -> None:
        try:
            checkpoint = self._files.load_checkpoint(_Checkpoint)
        except (FileNotFoundError, *UNDECODABLE):  # what it held shows as lost windows
            return
        detector = None
        if checkpoint.detector_version == _DETECTOR_VERSION:
            with suppress(*UNDECODABLE):
                detector = msgspec.msgpack.decode(checkpoint.detector, type=Detector)
        self.run = Run(checkpoint.latest, checkpoint.totals, detector)
        self.run.want_layers()
        self._saved_sequence = checkpoint.latest.sequence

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
        try:
            window, trace = self._files.load_window(path)
        except (FileNotFoundError, *UNDECODABLE):  # pruned or damaged: the gap counts it as lost
            return False
        self.run = self.run or Run(window)
        self.run.fold(window, trace, max(time.time() - window.time, 0.0))
        return True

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

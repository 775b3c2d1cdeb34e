"""The sidecar's side of a spool. Files go only once a checkpoint holds them, so a restart counts each once."""

from __future__ import annotations

import os
import shutil
import time
from contextlib import suppress
from typing import Iterator, TypeVar

import msgspec

from ..health import Source
from ..read.records import UNDECODABLE
from ..read.trace import CHUNK_BYTES
from ..stats.detector import Detector
from ..stats.run import Run
from ..stats.totals import Totals
from ..window import FORMAT_VERSION, Window
from .directory import (
    REQUEST_LAYERS,
    REQUEST_TRACE,
    RUN_PREFIX,
    TRACE_SUFFIX,
    WINDOW_SUFFIX,
    is_dead,
    subdirectories,
    write_atomically,
)

T = TypeVar("T")
_CHECKPOINT = "checkpoint"
_DETECTOR_VERSION = 1  # baselines of another version are learned again; the counters always carry over
_SECONDS_BETWEEN_CHECKPOINTS = 2.0
_MOST_WINDOWS_IN_A_TURN = 50
_LARGEST_RECORD_BYTES = 64_000_000


class NewerFormatError(Exception):
    pass


class _Versioned(msgspec.Struct):
    version: int


class _Checkpoint(msgspec.Struct):
    version: int
    latest: Window
    totals: Totals
    detector_version: int
    detector: bytes


def file_chunks(path: str | None) -> Iterator[bytes]:
    if path:
        with suppress(FileNotFoundError), open(path, "rb") as file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")


def _load(path: str, kind: type[T]) -> T:
    with open(path, "rb") as file:
        data = file.read(_LARGEST_RECORD_BYTES)
    decode = msgspec.json.decode if kind is Window else msgspec.msgpack.decode
    version = decode(data, type=_Versioned).version
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade mxnet-exporter."
        )
    return decode(data, type=kind)


class SpooledRun:
    def __init__(self, path: str) -> None:
        self.path = path
        self.run: Run | None = None
        self.behind = False
        self._saved_sequence = -1
        self._saved_at = 0.0
        self._restored = False

    def _restore(self) -> None:
        try:
            checkpoint = _load(os.path.join(self.path, _CHECKPOINT), _Checkpoint)
        except (FileNotFoundError, *UNDECODABLE):  # what it held shows as lost windows
            return
        detector = None
        if checkpoint.detector_version == _DETECTOR_VERSION:
            with suppress(*UNDECODABLE):
                detector = msgspec.msgpack.decode(checkpoint.detector, type=Detector)
        self.run = Run(checkpoint.latest, checkpoint.totals, detector)
        self.run.received_at -= max(time.time() - checkpoint.latest.time, 0.0)
        self.run.want_layers()
        self._saved_sequence = checkpoint.latest.sequence

    def _sequences(self, suffix: str) -> list[tuple[int, str]]:
        names = (name for name in os.listdir(self.path) if name.endswith(suffix))
        stems = ((name[: -len(suffix)], os.path.join(self.path, name)) for name in names)
        return sorted((int(stem), path) for stem, path in stems if stem.isdecimal())

    def read(self) -> None:
        if not self._restored:
            self._restore()
            self._restored = True
        dead = is_dead(self.path)  # asked first: by then its last window is in place
        done = self.run.latest.sequence if self.run else -1
        waiting = [path for sequence, path in self._sequences(WINDOW_SUFFIX) if sequence > done]
        folded = 0
        for path in waiting:
            folded += self._fold(path)
            if folded == _MOST_WINDOWS_IN_A_TURN:
                break
        self.behind = folded == _MOST_WINDOWS_IN_A_TURN
        if self.run and not self.behind:
            self.run.crashed = dead and not self.run.latest.final

    def _fold(self, path: str) -> bool:
        try:
            window = _load(path, Window)
        except (FileNotFoundError, *UNDECODABLE):  # pruned or damaged: the gap counts it as lost
            return False
        trace = path[: -len(WINDOW_SUFFIX)] + TRACE_SUFFIX
        window.traced = window.traced and os.path.exists(trace)
        self.run = self.run or Run(window)
        self.run.fold(window, file_chunks(trace if window.traced else None), max(time.time() - window.time, 0.0))
        return True

    def answer(self) -> None:
        if self.run and self.run.state in ("starting", "running"):
            for name, wanted in zip((REQUEST_TRACE, REQUEST_LAYERS), self.run.take_request()):
                if wanted:
                    write_atomically(os.path.join(self.path, name), b"")

    def save(self, now: bool) -> None:
        run = self.run
        if run is None or run.latest.sequence == self._saved_sequence:
            return
        if not now and time.monotonic() - self._saved_at < _SECONDS_BETWEEN_CHECKPOINTS:
            return
        self._saved_at = time.monotonic()
        with run.lock:
            detector = msgspec.msgpack.encode(run.detector)
            data = msgspec.msgpack.encode(
                _Checkpoint(FORMAT_VERSION, run.latest, run.totals, _DETECTOR_VERSION, detector)
            )
        try:
            write_atomically(os.path.join(self.path, _CHECKPOINT), data)
            self._saved_sequence = run.latest.sequence
        finally:  # traces go in any case: on a full volume that is what makes room
            for suffix, done in ((TRACE_SUFFIX, run.latest.sequence), (WINDOW_SUFFIX, self._saved_sequence)):
                for sequence, path in self._sequences(suffix):
                    if sequence <= done:
                        with suppress(FileNotFoundError):
                            os.unlink(path)


class SpoolReader:
    """Serves, for each rank, the trainer that started last."""

    def __init__(self, spool: str) -> None:
        self.source = Source("sidecar")
        self._spool = spool
        self._spooled: dict[str, SpooledRun] = {}
        self._runs: list[Run] = []

    def runs(self) -> list[Run]:
        return self._runs

    def poll(self, save_now: bool = False) -> bool:
        """True if there is more to read already."""
        with self.source.attempt():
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

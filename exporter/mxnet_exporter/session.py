"""A recording under `run` or `start()`, with a thread beside it: its reader, or with a spool its host."""

from __future__ import annotations

import glob
import os
import shutil
import sys
import tempfile
import time
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Callable

from .host.spooling import HostWriter, until_just_before_a_tick
from .job import launcher
from .job.destination import Destination, Spool
from .job.files import identity_of
from .job.recording import Recording
from .job.threads import Flag
from .log import logger
from .settings import Settings
from .threads import start_thread

if TYPE_CHECKING:
    from .own_reader import OwnReader
    from .serve.in_process import OwnServing

_TRACES_PREFIX = "mxnet-exporter-run-"
_FIRST_WINDOW_SECONDS, _LAST_WINDOW_SECONDS, _FLUSH_SECONDS = 2.0, 20.0, 120.0


class _OwnMemory(Destination):
    def __init__(self) -> None:
        self.reader: OwnReader | None = None
        self.ticked, self.traces = Flag(), ""
        with suppress(OSError):  # where no directory can be written
            for path in glob.glob(os.path.join(glob.escape(tempfile.gettempdir()), f"{_TRACES_PREFIX}[0-9]*-*")):
                with suppress(ValueError):
                    if not identity_of(int(os.path.basename(path).split("-")[3])):
                        shutil.rmtree(path, ignore_errors=True)

    def requests(self) -> dict[str, Any]:
        return self.reader.requests if self.reader else {}

    def after_tick(self) -> None:
        self.ticked.set()

    def ask_for_gpus(self, cuda: Any) -> Any:
        return self.reader.host.gpus.read_now(cuda) if self.reader else None

    def trace_directory(self) -> str:
        """Its name has our process's number, by which the next start knows what a kill has left."""
        if not os.path.isdir(self.traces):
            self.traces = tempfile.mkdtemp(prefix=f"{_TRACES_PREFIX}{os.getpid()}-")
        return self.traces


class Session:
    def __init__(self, settings: Settings, at_exit: Callable[[bool], None], give_up: Callable[[str], None]) -> None:
        self.settings, self.process = settings, os.getpid()
        self.failed = False
        self.serving: OwnServing | None = None
        self._memory, self._is_closed = _OwnMemory(), False
        self._waiting: deque[Flag] = deque()
        destination: Destination = self._memory
        if settings.spool:
            destination = Spool(settings.spool)
            os.makedirs(settings.spool, exist_ok=True)
        else:  # with a spool, the job's own prometheus_client may be of any age
            from .serve.in_process import OwnServing

            self.serving = OwnServing(settings, lambda: self._memory.reader.runs() if self._memory.reader else [])
        options = {**settings.for_a_job(), "watched": False, "host_process": self.process}
        self.recording = Recording(options, destination, at_exit, give_up)

    def start(self) -> None:
        settings = self.settings
        self.recording.start(is_late="mxnet" in sys.modules)
        if self.serving:
            from .own_reader import OwnReader

            self._memory.reader = OwnReader(self.recording.tape, self.serving, lambda: self._memory.traces)
            start_thread("reader", self._follow, self._memory.reader.read, lambda: settings.interval + 1)
            self.flush(_FIRST_WINDOW_SECONDS)
            return self.serving.start(launcher.local_rank(os.environ))
        writer = HostWriter(str(settings.spool), lambda status: bool(status["id"] == self.recording.id))
        start_thread(
            "host",
            self._follow,
            lambda is_last: writer.close() if is_last else writer.write(),
            lambda: until_just_before_a_tick(settings.interval),
        )
        self.flush(_FIRST_WINDOW_SECONDS)
        logger.info("writing to %s, for 'mxnet-exporter sidecar' to serve", settings.spool)
        if settings.report or settings.pushgateway:
            logger.warning("with a spool, give report and pushgateway to the sidecar: they do nothing here")

    def _follow(self, read: Callable[[bool], None], pause: Callable[[], float]) -> None:
        is_last = False
        while not is_last:
            self._memory.ticked.wait(0 if self._waiting else pause())
            is_last, waiting = self._is_closed, [self._waiting.popleft() for _ in range(len(self._waiting))]
            try:
                read(is_last)
            finally:
                for flag in waiting:
                    flag.set()

    def _wait_for_a_reading(self, patience: float, is_last: bool = False) -> None:
        """On the script's own thread, our guards would swallow what its signals raise."""
        if not self._is_closed:
            done = Flag()
            self._waiting.append(done)
            self._is_closed = is_last
            self._memory.ticked.set()
            done.wait(patience)

    def flush(self, patience: float = _FLUSH_SECONDS) -> None:
        began = time.monotonic()
        if self.recording.flush(patience):
            self._wait_for_a_reading(patience - (time.monotonic() - began))

    def stop(self) -> None:
        try:
            self.recording.finish(self.failed)
            self._wait_for_a_reading(_LAST_WINDOW_SECONDS if self._memory.reader else 0, is_last=True)
            if self.serving and self._memory.reader:
                self.serving.deliver_last_figures(self._memory.reader.rank)
        finally:
            self.close()

    def close(self) -> None:
        self.recording.close()
        self._wait_for_a_reading(0, is_last=True)
        if self.serving:
            self.serving.close()
        else:
            self.recording.tape.begin_in_memory()
        if self._memory.traces:
            shutil.rmtree(self._memory.traces, ignore_errors=True)

    def leave_child(self) -> None:
        if self.serving:
            self.serving.server.close_in_child()

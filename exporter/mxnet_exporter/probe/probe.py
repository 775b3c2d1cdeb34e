"""The probe's thread: drains every source into one window record after another."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from contextlib import contextmanager, suppress
from typing import Any, Callable, Iterator

from ..health import Source
from ..pacing import be_polite
from ..read.records import OPERATOR_SECTIONS
from ..read.table import read_table
from ..settings import Settings
from ..spool.directory import RunDirectory
from ..window import FORMAT_VERSION, OWN_PREFIX, Request, RunInfo, Sink, Window
from .attachment import Attachment
from .gpus import Gpus
from .import_hook import OnMxnetImport
from .process import ProcessReader
from .schedule import Plan, Schedule

_SMALLEST_CLOCK_JUMP = 0.1
_EXIT_PATIENCE_SECONDS = 0.6
_FULL_MODE_PATIENCE_SECONDS = 10.0  # a window's whole trace may be under way
_QUEUED_WORK_SECONDS = 0.3


class Probe:
    def __init__(
        self, settings: Settings, run: RunInfo, directory: RunDirectory, sink: Sink, at_exit: Callable[[], None]
    ) -> None:
        self.attachment = Attachment(settings)
        self.sources = {name: Source(name) for name in ("trace", "process", "spool" if settings.spool else "stats")}
        self._sink_source = self.sources["spool" if settings.spool else "stats"]
        self._run, self._directory, self._sink, self._at_exit = run, directory, sink, at_exit
        self._schedule = Schedule(settings.mode, settings.trace_budget, settings.interval)
        self._plan = Plan(min(settings.interval, 0.3), settings.mode == "full" or settings.trace_budget > 0)
        self._process = ProcessReader()
        self._gpus: Gpus | None = None
        self._cycle_lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._loop, name="mxnet-exporter-probe", daemon=True)
        self._import_hook: OnMxnetImport | None = None
        self._sequence = 0
        self._state = "starting"
        self._began = self._ended = time.monotonic()
        self._clock_offset = time.time() - time.monotonic()
        self._clock_jump = 0.0
        self._trace_cpu = 0.0

    def start(self) -> None:
        imported_earlier = "mxnet" in sys.modules

        def attach(mx: Any) -> None:
            try:
                self.attachment.steps.mark_every_step = self._plan.trace
                self.attachment.attach(mx, imported_earlier)
            except Exception as error:
                self.attachment.sources["profiler"].failed(error)
            # Hooks run last first, and ours must run before MXNet shuts its engine down.
            atexit.unregister(self._at_exit)
            atexit.register(self._at_exit)

        atexit.register(self._at_exit)
        self._import_hook = OnMxnetImport(attach)
        try:
            self._gpus = Gpus()
        except Exception as error:
            self.sources["gpu"] = Source("gpu")
            self.sources["gpu"].failed(error)
        self.flush()
        self._thread.start()

    def flush(self) -> None:
        with self._cycle_lock:
            self._cycle()

    def stop(self, state: str) -> None:
        self._stopping.set()
        self.leave()
        # A probe stuck in a write to a dead volume must not hold up exit.
        if self._cycle_lock.acquire(
            timeout=_FULL_MODE_PATIENCE_SECONDS if self._run.mode == "full" else _EXIT_PATIENCE_SECONDS
        ):
            try:
                if state == "finished":
                    self._let_queued_work_finish()
                self._cycle(final_state=state)
            finally:
                self._cycle_lock.release()
        profiler = self.attachment.profiler
        if profiler and profiler.lock.acquire(timeout=_EXIT_PATIENCE_SECONDS):
            try:
                with suppress(Exception):
                    self.attachment.release_profiler()
                    profiler.drain(None)
            finally:
                profiler.lock.release()

    def _let_queued_work_finish(self) -> None:
        """Only briefly: at exit MXNet skips what is still queued, and waiting for all of it would delay the end."""
        steps, deadline = self.attachment.steps, time.monotonic() + _QUEUED_WORK_SECONDS
        while steps.marks and steps.recording() and time.monotonic() < deadline:
            with suppress(Exception):
                steps.marks.wait_for((), deadline - time.monotonic())
            if not self._cycle():
                return
            time.sleep(0.005)

    def leave(self) -> None:
        """Takes our hooks out. It is all that a forked child does."""
        atexit.unregister(self._at_exit)
        if self._import_hook:
            self._import_hook.cancel()
        if self._gpus and self._thread.is_alive():
            self._gpus.stop()
        self.attachment.detach()

    def _loop(self) -> None:
        be_polite()
        while not self._stopping.wait(self._plan.seconds):
            with self._cycle_lock:
                if not self._stopping.is_set():
                    self._cycle()

    def _cycle(self, final_state: str | None = None) -> int:
        """Makes and sends one window. Returns the number of the script's calls in it."""
        window, fragment, request = self._open_window(final_state), None, Request()
        started = time.thread_time()
        with self._guarding_profiler():
            fragment = self._drain(window)
        rows = [row for row in read_table(window.table).rows if row.section in OPERATOR_SECTIONS]
        calls = sum(row.count for row in rows)
        scripts_calls = sum(row.count for row in rows if not row.name.startswith(OWN_PREFIX))
        with self._sink_source.attempt():
            self._describe(window, scripts_calls, final_state)
            self._sink.accept(window, fragment)
            request = self._sink.request()
        if fragment:
            with suppress(OSError):
                os.unlink(fragment)
        trace_cpu = time.thread_time() - started if window.traced else None
        self._trace_cpu += trace_cpu or 0.0
        with self._guarding_profiler():
            self._schedule.observe(window.seconds, window.recorded_seconds, calls, len(window.steps), trace_cpu)
            if not self._stopping.is_set():
                self._prepare(request)
        return scripts_calls

    @contextmanager
    def _guarding_profiler(self) -> Iterator[None]:
        """Whatever broke, a profiler that nobody drains grows without bound."""
        try:
            yield
        except Exception as error:
            self.attachment.sources["profiler"].failed(error)
            with suppress(Exception):
                self.attachment.release_profiler()

    def _open_window(self, final_state: str | None) -> Window:
        now, wall = time.monotonic(), time.time()
        jump, self._clock_offset = wall - now - self._clock_offset, wall - now
        jump = jump if abs(jump) > _SMALLEST_CLOCK_JUMP else 0.0
        window = Window(FORMAT_VERSION, self._run, self._sequence, wall, now - self._began, now - self._ended, "")
        # A call that spans the jump may end in the next window.
        window.clock_jump, self._clock_jump = jump or self._clock_jump, jump
        window.final = final_state is not None
        self._sequence += 1
        self._ended = now
        return window

    def _drain(self, window: Window) -> str | None:
        attachment, source = self.attachment, self.attachment.sources["profiler"]
        profiler, mapper = attachment.profiler, attachment.steps.mapper
        if attachment.absence:
            source.stood_aside(attachment.absence)
        if profiler is None:
            return None
        if mapper:
            window.mapping, window.layer_maps = mapper.take()
        wanted = self._plan.trace or window.mapping or bool(window.layer_maps)
        if wanted and self._schedule.too_much(window.seconds):
            self.sources["trace"].dropped += 1
            wanted = False
        fragment = self._fragment_path() if wanted and profiler.held else None
        started = time.thread_time()
        with profiler.lock:
            window.traced = fragment is not None and profiler.held
            window.table, window.recorded_seconds = profiler.drain(fragment)
            window.untimed_calls, profiler.untimed_calls = profiler.untimed_calls, 0
            window.memory_complete = attachment.memory_complete
            if profiler.held:
                source.succeeded()
        source.cpu_seconds += time.thread_time() - started
        if mapper and mapper.busy:  # it may have begun during the drain
            window.mapping = window.traced
            if not window.traced:
                mapper.spoil()
        if not window.traced or fragment is None:
            return None
        window.devices = profiler.devices
        self._check_fragment(fragment, window)
        return fragment

    def _fragment_path(self) -> str | None:
        source = self.sources["trace"]
        if not source.ready():
            return None
        try:
            return self._directory.fragment_path()
        except OSError as error:
            source.failed(error)
            return None

    def _check_fragment(self, fragment: str, window: Window) -> None:
        """MXNet reports no failed write. A whole fragment ends with the brace of an event."""
        try:
            with open(fragment, "rb") as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(size - 7, 0))
                whole = file.read().endswith(b"\n    }\n") or not (size or "\noperator\n" in window.table)
        except OSError:
            whole = False
        if whole:
            self.sources["trace"].succeeded()
        else:
            self.sources["trace"].failed(f"the trace could not be written to {self._directory.path}")
            self.sources["trace"].dropped += 1

    def _describe(self, window: Window, calls: int, final_state: str | None) -> None:
        attachment = self.attachment
        window.steps = attachment.steps.take()
        if window.steps or calls:
            self._state = "running"
        window.state = final_state or self._state
        window.trace_cpu_seconds = self._trace_cpu
        window.mxnet_version = attachment.mx.__version__ if attachment.mx else ""
        if self.sources["process"].ready():
            with self.sources["process"].attempt():
                window.process = self._process.read()
                if window.recorded_seconds:
                    window.cpu_wait, window.wait_samples = attachment.steps.cpu_wait.read()
        if attachment.copies:
            window.copy_bytes = attachment.copies.totals.copy()
        if attachment.user_values:
            window.user_counters = attachment.user_values.counters()
            window.user_markers = attachment.user_values.markers()
        sources = {**self.sources, **(attachment.sources if attachment.mx else {})}
        for name in sources.keys() & {"steps", "copies", "user_ranges"}:
            # A hook has no round of its own: it is well if it has stayed on since the last window.
            if sources[name].on:
                sources[name].succeeded()
            sources[name].ready()
        if self._gpus:
            if window.steps:
                self._gpus.freeze_mapping()
            window.gpus = self._gpus.readings()
            if not self._gpus.absent and (window.gpus or not self._gpus.source.up):
                sources["gpu"] = self._gpus.source
        window.sources = {name: source.health() for name, source in sources.items()}

    def _prepare(self, request: Request) -> None:
        attachment, source = self.attachment, self.attachment.sources["profiler"]
        may_trace = self._sink.takes_traces() and self.sources["trace"].ready()
        plan = self._schedule.plan(request.trace, may_trace)
        mapper = attachment.steps.mapper
        if mapper and mapper.prepare(request.layers, may_trace and not attachment.absence):
            plan = plan._replace(record=True)
        self._plan = plan
        attachment.steps.mark_every_step = plan.trace
        if attachment.mx and source.ready():
            attachment.record(plan.record)
        attachment.steps.repeating = False  # the next step looks at the new plan

"""The probe's thread: reads every source into one window record after another."""

from __future__ import annotations

import atexit
import os
import resource
import sys
import threading
import time
from contextlib import suppress
from math import inf
from typing import Any, Callable

from ..faults import belongs_to_script, suppress_ours
from ..model.window import FORMAT_VERSION, Request, RunInfo, Sink, Window
from ..settings import Settings
from ..threads import patcher, start_thread
from .forks import wrap_fork
from .handoff import ProbeTask, ProbeTasks
from .job import Job
from .mxnet.import_hook import OnMxnetImport
from .patches import Patches
from .sources import SOURCES
from .sources.source import Source

_SMALLEST_CLOCK_JUMP = 0.1
_EXIT_PATIENCE_SECONDS = 0.6
_FULL_MODE_PATIENCE_SECONDS = 10.0  # a window's whole trace may be under way
_LAST_WINDOW_SECONDS = 20.0
_FIRST_WINDOW_SECONDS = 2.0
_FLUSH_SECONDS = 120.0
_QUEUED_WORK_SECONDS = 0.3
_SECONDS_BETWEEN_GLANCES = 0.1
_MOST_GROWTH_BYTES = 6_000_000


def _peak_bytes() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


class Probe:
    def __init__(
        self,
        settings: Settings,
        run: RunInfo,
        fragment_path: Callable[[], str],
        sink: Sink,
        at_exit: Callable[[], None],
        give_up: Callable[[str], None],
    ) -> None:
        self.mx: Any = None
        self._tasks = ProbeTasks()
        self.job = Job(settings, fragment_path, self._tasks.woken.set)
        self.job.is_watched, self.job.reader_cost = run.watched, sink.reader_cost
        self._sources = [kind() for kind in SOURCES]
        self._patches = Patches()
        self._run, self._sink, self._at_exit, self._give_up = run, sink, at_exit, give_up
        self._cycle_lock = threading.Lock()
        self._stopping = self._stopped = False
        self._import_hook: OnMxnetImport | None = None
        self._sequence = 0
        self._state = "starting"
        self._began = self._ended = time.monotonic()
        self._clock_offset = time.time() - time.monotonic()
        self._clock_jump = 0.0
        self._trace_cpu = 0.0

    def start(self) -> None:
        self.job.imported_earlier = "mxnet" in sys.modules
        atexit.register(self._at_exit)
        self._patches.wrap(os, "fork", wrap_fork)
        self._set_up(lambda source: source.start(self.job))
        self._import_hook = OnMxnetImport(self._attach)
        self._tasks.open()
        try:
            start_thread("probe", self._loop)
        except RuntimeError:
            self._tasks.close()
            raise
        if not self._run.watched:  # which shows nothing of a process until it is at work
            self.flush(_FIRST_WINDOW_SECONDS)

    def _attach(self, mx: Any) -> None:
        if patcher():
            return self.job.wake()
        # Hooks run last first, and ours must run before MXNet shuts its engine down.
        atexit.unregister(self._at_exit)
        atexit.register(self._at_exit)
        try:
            self._set_up(lambda source: source.attach(mx, self._patches))
        finally:
            self.mx = mx

    def _set_up(self, action: Callable[[Source], None]) -> None:
        """A source that cannot be set up stays off. So does one that an exception of the script's cut short."""
        scripts = None
        for source in list(self._sources):
            try:
                action(source)
            except BaseException as error:
                scripts = error if belongs_to_script(error) else scripts
                self._sources = [other for other in self._sources if other is not source]
                if not isinstance(error, SystemExit):  # as in a new worker whose pool is being closed
                    self.job.health(source.name).failed("its set-up was interrupted" if error is scripts else error)
                with suppress_ours():
                    source.close()
        names = {source.name for source in self._sources}
        if "profiler" not in names:  # nobody would drain it
            with suppress_ours():
                self.job.profiling.release()
        if "timer" not in names and self.job.timer:
            self.job.timer.turn_off()
        if scripts:
            raise scripts

    def flush(self, patience: float = _FLUSH_SECONDS) -> None:
        task = self._tasks.send(lambda: self._stopping or self._cycle(flushing=True))
        if not self._would_wait_for_itself():
            task.done.wait(patience)

    def _would_wait_for_itself(self) -> bool:
        """As when a signal's handler calls us in the middle of the script's own `mx.profiler.dump()`."""
        profiler = self.job.profiling.profiler
        return bool(profiler and profiler.lock._is_owned())  # type: ignore[attr-defined]

    def stop(self, state: str, last_window_seconds: float = _LAST_WINDOW_SECONDS) -> None:
        # A probe stuck in a write to a dead volume must not hold up exit.
        patience = _FULL_MODE_PATIENCE_SECONDS if self._run.mode == "full" else _EXIT_PATIENCE_SECONDS
        task = None
        try:
            self.leave()
            task = self._tasks.send(lambda: self._finish(state))
            if not self._would_wait_for_itself() and task.begun.wait(min(patience, last_window_seconds)):
                task.done.wait(last_window_seconds)
        except BaseException:  # the script's; but our thread must not be inside MXNet as that shuts down
            if task:
                task.done.wait(_EXIT_PATIENCE_SECONDS)
            raise
        finally:
            self._let_go()

    def _finish(self, state: str) -> None:
        try:
            if not self._stopped:
                if state == "finished":
                    self._let_queued_work_finish()
                self._cycle(final_state=state)
        finally:
            self._let_go()

    def _let_go(self) -> None:
        """Of the timer or the profiler, with no last window. Our thread ends."""
        profiler, stopped, self._stopped = self.job.profiling.profiler, self._stopped, True
        self.job.wake()
        if self.job.timer and not stopped:
            self.job.timer.turn_off()
        if profiler and not stopped and profiler.lock.acquire(timeout=_EXIT_PATIENCE_SECONDS):
            try:
                with suppress_ours():
                    profiler.release()
                    profiler.drain(None)
            finally:
                profiler.lock.release()

    def _let_queued_work_finish(self) -> None:
        """Only briefly: at exit MXNet skips what is still queued, and waiting for all of it would delay the end."""
        marks, deadline = self.job.recorder.marks, time.monotonic() + _QUEUED_WORK_SECONDS
        while marks and (self.job.timer or self.job.profiling.recording) and time.monotonic() < deadline:
            with suppress(Exception):
                marks.fence(()).wait(deadline - time.monotonic())
            if not self._cycle():
                return
            time.sleep(0.005)

    def leave(self) -> None:
        """Takes our hooks out. It is all that a forked child does."""
        self._stopping = True
        atexit.unregister(self._at_exit)
        if self._import_hook:
            self._import_hook.cancel()
        for source in reversed(self._sources):
            with suppress_ours():
                source.close()
        self._patches.undo()

    def _loop(self) -> None:
        try:
            while not self._stopped:
                self._wait_for_end_of_window()
                library = patcher()
                if library and not self._stopping:
                    return self._turn_off(library)
                tasks = list(self._tasks.take())
                for task in tasks:
                    self._run_task(task)
                if not tasks and not self._stopped:
                    self.make_window()
        finally:
            self._let_go()
            self._tasks.close()

    def _wait_for_end_of_window(self) -> None:
        """It ends early if memory reaches a new peak: the profiler's queue may be filling faster than expected."""
        profiling, recorder, peak = self.job.profiling, self.job.recorder, _peak_bytes()
        first = ends = recorder.ends
        end = time.monotonic() + self._window_seconds()
        is_quiet = not (profiling.recording or self.job.role.has_inferred or recorder.ends == 0)
        while not self._tasks.woken.wait(min(end - time.monotonic(), inf if is_quiet else _SECONDS_BETWEEN_GLANCES)):
            if profiling.recording and _peak_bytes() - peak > _MOST_GROWTH_BYTES:
                profiling.plan = profiling.schedule.cut_short(profiling.plan)
                return
            ends, before = recorder.ends, ends
            has_gone_quiet = self._run.watched and ends == before != first  # it may be killed at any time now
            if time.monotonic() >= end or (has_gone_quiet and self.job.role.has_inferred):
                return

    def _window_seconds(self) -> float:
        profiling, interval = self.job.profiling, self.job.settings.interval
        return profiling.plan.seconds if profiling.profiler else interval if self._sequence else min(interval, 0.3)

    def _run_task(self, task: ProbeTask) -> None:
        with self._cycle_lock:
            task.begun.set()
            try:
                task.work()
            finally:
                task.done.set()

    def _turn_off(self, library: str) -> None:
        """With a last window, as after `stop()`, so that a sidecar does not take the job for dead."""
        self.job.goes_on = True
        self.leave()
        self._cycle(final_state="finished")
        self._let_go()
        self._give_up(library)

    def make_window(self) -> None:
        with self._cycle_lock:
            if not self._stopping:
                self._cycle()

    def _cycle(self, final_state: str | None = None, flushing: bool = False) -> int:
        """Makes and sends one window. Returns the number of the script's calls in it."""
        job, started = self.job, time.thread_time()
        window, request, job.flushing = self._open_window(final_state), Request(), flushing
        for source in self._sources:
            if source.present:
                self._read(source, window)
        if window.steps or window.inferences or window.calls or window.out_of_memory:
            self._state = "running"
        window.state, window.trace_cpu_seconds = final_state or self._state, self._trace_cpu
        window.sources = {name: health.report() for name, health in list(job.healths.items())}
        trace, job.trace = job.trace, None
        with job.sink_health.attempt():
            self._sink.accept(window, trace)
            request = self._sink.request()
        if isinstance(trace, str):
            with suppress(OSError):
                os.unlink(trace)
        if job.profiling.profiler:
            trace_cpu = time.thread_time() - started if window.traced else None
            self._trace_cpu += trace_cpu or 0.0
            job.profiling.schedule.observe(window, trace_cpu)
        if not self._stopping:
            self._plan(request)
        return window.calls

    def _read(self, source: Source, window: Window) -> None:
        health, started = self.job.health(source.name), time.thread_time()
        stayed_on = health.on  # its hooks have not failed since the last window
        if not health.ready():
            return
        try:
            if source.read(window) and stayed_on:
                health.succeeded()
        except Exception as error:
            health.failed(error)
        health.cpu_seconds += time.thread_time() - started

    def _plan(self, request: Request) -> None:
        job = self.job
        job.may_trace = self._sink.takes_traces() and job.health("trace").ready()
        for source in self._sources:
            if source.present and job.health(source.name).on:
                try:
                    source.plan(request)
                except Exception as error:
                    job.health(source.name).failed(error)

    def _open_window(self, final_state: str | None) -> Window:
        now, wall = time.monotonic(), time.time()
        jump, self._clock_offset = wall - now - self._clock_offset, wall - now
        jump = jump if abs(jump) > _SMALLEST_CLOCK_JUMP else 0.0
        window = Window(FORMAT_VERSION, self._run, self._sequence, wall, now - self._began, now - self._ended, "")
        # A call that spans the jump may end in the next window.
        window.clock_jump, self._clock_jump = jump or self._clock_jump, jump
        window.final = final_state is not None
        window.mxnet_version = self.mx.__version__ if self.mx else ""
        self._sequence += 1
        self._ended = now
        return window

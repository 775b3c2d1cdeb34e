"""Without the timer: the profiler's table of every call and, in some windows, its trace."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

from ...model.window import Request, Window
from ..job import Job
from ..mxnet.marks import Marks
from ..mxnet.profiler import Profiler
from ..mxnet.schedule import calls_in
from ..patches import Patches
from .source import Source


class ProfilerSource(Source):
    name = "profiler"
    present = False

    def start(self, job: Job) -> None:
        self.job = job

    def attach(self, mx: Any, patches: Patches) -> None:
        job = self.job
        if not job.timer:
            self.present, self._trace = True, job.health("trace")
            job.profiling.attach(mx, patches, job.health(self.name), job.imported_earlier)
            if job.profiling.profiler:
                job.recorder.marks, job.recorder.profiling = Marks(mx), job.profiling

    def read(self, window: Window) -> bool:
        profiling, profiler = self.job.profiling, self.job.profiling.profiler
        if profiling.absence:
            self.job.health(self.name).stood_aside(profiling.absence)
        if profiler is None:
            return False
        with profiling.released_on_failure(), profiler.lock:
            window.memory_complete, fragment = profiling.memory_complete, self._fragment_for(profiler)
            window.table, window.recorded_seconds = profiler.drain(fragment)
            window.untimed_calls, profiler.untimed_calls = profiler.untimed_calls, 0
        window.calls = calls_in(window.table)
        if fragment:
            window.traced, window.devices, self.job.trace = True, profiler.devices, fragment
            self._check(fragment, window)
        return profiler.held

    def _fragment_for(self, profiler: Profiler) -> str | None:
        profiling = self.job.profiling
        if profiling.plan.trace and profiling.schedule.too_much(profiler.undrained_seconds):
            self._trace.dropped += 1
            return None
        if not (profiling.plan.trace and profiler.held and self._trace.ready()):
            return None
        try:
            return self.job.fragment_path()
        except OSError as error:
            self._trace.failed(error)
            return None

    def _check(self, fragment: str, window: Window) -> None:
        """MXNet reports no failed write. A whole fragment ends with the brace of an event."""
        whole = False
        with suppress(OSError), open(fragment, "rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - 7, 0))
            whole = file.read().endswith(b"\n    }\n") or not (size or "\noperator\n" in window.table)
        if whole:
            self._trace.succeeded()
        else:
            self._trace.failed(f"the trace could not be written to {os.path.dirname(fragment)}")
            self._trace.dropped += 1

    def plan(self, request: Request) -> None:
        profiling = self.job.profiling
        profiling.plan = profiling.schedule.plan(request.trace, self.job.may_trace)
        with profiling.released_on_failure():
            profiling.take_if_free()

    def close(self) -> None:
        self.job.profiling.close()


SOURCE = ProfilerSource

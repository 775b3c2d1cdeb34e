"""The profiler's table of every call and, in some windows, its trace."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

from ...model.window import Request, Window
from ..job import Job
from ..patches import Patches
from .source import Source


class ProfilerSource(Source):
    name = "profiler"
    present = False

    def start(self, job: Job) -> None:
        self.job, self._trace = job, job.health("trace")

    def attach(self, mx: Any, patches: Patches) -> None:
        self.present = True
        self.job.profiling.attach(mx, patches, self.job.health(self.name))

    def read(self, window: Window) -> bool:
        profiling, profiler = self.job.profiling, self.job.profiling.profiler
        if profiling.absence:
            self.job.health(self.name).stood_aside(profiling.absence)
        if profiler is None:
            return False
        needed = profiling.trace_needed()
        wanted = needed or profiling.plan.trace
        if wanted and profiling.schedule.too_much(window.seconds, needed):
            self._trace.dropped += 1
            wanted = False
        fragment = self._fragment_path() if wanted and profiler.held else None
        with profiling.released_on_failure(), profiler.lock:
            window.traced = fragment is not None and profiler.held
            window.table, window.recorded_seconds = profiler.drain(fragment)
            window.untimed_calls, profiler.untimed_calls = profiler.untimed_calls, 0
            window.memory_complete = profiling.memory_complete
        if window.traced and fragment:
            window.devices, profiling.fragment = profiler.devices, fragment
            self._check(fragment, window)
        return profiler.held

    def _fragment_path(self) -> str | None:
        if not self._trace.ready():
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
        with profiling.released_on_failure():
            profiling.record(profiling.plan.record or profiling.recording_needed())

    def close(self) -> None:
        self.job.profiling.close()


SOURCE = ProfilerSource

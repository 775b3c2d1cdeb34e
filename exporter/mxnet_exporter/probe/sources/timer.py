"""Every call and every allocation, as the timer has counted them."""

from __future__ import annotations

import time
from typing import Any

from ...log import logger
from ...model.window import Window
from ...settings import allowance_of, uses_profiler
from ..job import Job
from ..mxnet.contexts import find_existing
from ..mxnet.marks import Marks
from ..patches import Patches
from ..timer.build_check import UnknownBuild
from ..timer.gains import Gains
from ..timer.timer import Timer
from .source import Source

FALLBACK = (
    "The timer is off, since {}. MXNet's profiler takes its place: calls that MXNet runs in bulk count as (bulked), "
    "layers are known only by order, and bytes copied are not counted."
)
_NOTES = {  # by the count on the tape that calls for each
    "unseen_calls": "Some calls are not counted: their Module or static block was bound before start(), or their "
    "operator is from a library that was loaded after it. For the first, call start() sooner, or use watch.",
    "gpu_captures": "The job replays CUDA graphs, whose calls are not counted. "
    "Unset MXNET_ENABLE_CUDA_GRAPHS to see them.",
    "gpu_errors": "CUDA could not time some calls, so the times of operators on GPUs may be too low.",
}


class TimerSource(Source):
    name = "timer"
    present = False

    def start(self, job: Job) -> None:
        self.job = job
        self._said: set[str] = set()

    def attach(self, mx: Any, patches: Patches) -> None:
        job, settings = self.job, self.job.settings
        if uses_profiler(settings):
            return
        self.present = True
        try:
            has_arrays = job.imported_earlier and not Timer.is_installed() and find_existing(mx).arrays
            timer = Timer.of(mx, has_arrays)
        except UnknownBuild as difference:
            return job.health(self.name).stood_aside(FALLBACK.format(difference))
        self._zeros = {count: getattr(timer.tape, count) for count in (*_NOTES, "gpu_estimates", "gpu_events")}
        self._read_at = time.monotonic()
        job.gains, job.recorder.marks, job.timer = Gains(timer), Marks(mx, timer), timer
        timer.tape.mark = 0  # the numbers of spans begin anew
        timer.turn_on(settings.mode != "light", settings.layers != "off" and timer.knows_layers, allowance_of(settings))
        if not timer.sees_all_memory and settings.mode != "light" and not job.is_forked:
            logger.warning("started after arrays were allocated: memory figures leave those out")

    def read(self, window: Window) -> bool:
        timer, gains = self.job.timer, self.job.gains
        if not (timer and gains):
            return False
        tape, now = timer.tape, time.monotonic()
        window.by_timer, window.mark = True, tape.mark
        window.operators, window.recorded_seconds, self._read_at = gains.operators(), now - self._read_at, now
        window.calls = sum(one.calls for one in window.operators)
        if self.job.settings.mode != "light":
            window.memory, window.memory_complete = gains.memory(), timer.sees_all_memory
        gained = {count: getattr(tape, count) - zero for count, zero in self._zeros.items()}
        window.gpu_times_estimated = gained["gpu_estimates"] > 0 if gained["gpu_events"] else None
        self.job.gpu_events = gained["gpu_events"]
        for count, note in _NOTES.items():
            window.notes += [note] * bool(gained[count])
            if gained[count] and count not in self._said:
                self._said.add(count)
                logger.warning("%s", note)
        return True


SOURCE = TimerSource

"""Whether the process is idle, and whether its children do the work."""

from __future__ import annotations

import os
import time
from typing import Any

from ...log import logger
from ...model.window import Window
from .. import activity
from ..children import Child, children_with_mxnet, is_loader_worker
from ..job import Job
from ..patches import Function, Patches
from .source import Source

_QUIET_SECONDS = 3.0
_EARLY_SECONDS, _LATER_SECONDS_BETWEEN_SURVEYS = 60.0, 10.0
_FIX = "this exporter sees only its own process. To follow them all, run: mxnet-exporter watch -- COMMAND"
_IN_A_CHILD = f"A child process uses MXNet, and {_FIX}"
_PERHAPS_IN_A_CHILD = f"This process did not import MXNet. Its children may have, but {_FIX}"


class ActivitySource(Source):
    name = "activity"

    def start(self, job: Job) -> None:
        self.job = job
        self._busy_at = time.perf_counter()
        self._children: dict[int, Child] = {}
        self._surveyed_at = 0.0
        self._own_cpu, self._children_cpu = time.process_time(), os.times().children_user
        self._has_stepped = False
        self._forks = 0
        self._has_mxnet = False
        self._advice = _IN_A_CHILD

    def attach(self, mx: Any, patches: Patches) -> None:
        def wrap_fork(original: Function) -> Function:
            def fork() -> Any:
                self._forks += not is_loader_worker()
                return original()

            return fork

        self._has_mxnet = True
        patches.wrap(os, "fork", wrap_fork)

    def read(self, window: Window) -> bool:
        role, now = self.job.role, time.perf_counter()
        self._has_stepped |= bool(window.steps) and role.is_loop
        has_calls = window.calls or self.job.recorder.inferences.under_way
        self._busy_at = now if has_calls else max(self._busy_at, role.active_at or 0.0)
        if not self._has_stepped and not role.serves:
            self._look_at_children(window, is_quiet=now - self._busy_at >= window.seconds)
        window.idle = now - self._busy_at > _QUIET_SECONDS and not window.final and self._waits_for_work()
        window.notes += [self._advice] * self.job.has_pointed_to_watch
        return True

    def _waits_for_work(self) -> bool:
        role = self.job.role
        if activity.is_at_a_prompt():
            return True
        if role.serves or (self._children and not self._has_stepped):
            return not activity.is_inside_mxnet()
        may_serve = (role.has_inferred and not role.in_an_epoch) or activity.listens()
        return not role.trains and may_serve and not activity.is_inside_mxnet()

    def _look_at_children(self, window: Window, is_quiet: bool) -> None:
        """A loader's workers are busy only while the process that they work for is busy or waits for them."""
        own_cpu, self._own_cpu = self._own_cpu, time.process_time()
        waits = is_quiet and self._own_cpu - own_cpu < 0.5 * window.seconds
        is_due = window.elapsed < _EARLY_SECONDS or window.elapsed - self._surveyed_at > _LATER_SECONDS_BETWEEN_SURVEYS
        if window.final:  # a fork is at work at once, and may be gone before we look
            may_use_mxnet = self._forks > 0 or not self._has_mxnet
            worked = may_use_mxnet and os.times().children_user - self._children_cpu > 0.05
        elif waits and is_due:
            before, self._children, self._surveyed_at = self._children, children_with_mxnet(), window.elapsed
            busy = (
                pid not in before or child.cpu_seconds > before[pid].cpu_seconds
                for pid, child in self._children.items()
            )
            worked = any(busy) and not activity.is_inside_mxnet()
        else:
            return
        is_seen = self.job.is_watched or any(child.is_exported for child in self._children.values())
        if worked and not (is_seen or self.job.has_pointed_to_watch):
            self.job.has_pointed_to_watch = True
            self._advice = _PERHAPS_IN_A_CHILD if window.final and not self._has_mxnet else _IN_A_CHILD
            logger.warning("%s", self._advice)


SOURCE = ActivitySource

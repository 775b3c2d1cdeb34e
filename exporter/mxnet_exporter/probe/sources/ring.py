"""The timer's latest calls, one by one, for the detector and the timeline."""

from __future__ import annotations

import time
from typing import Any

import msgspec

from ...model.ring import TimedCalls, sites_in
from ...model.window import Request, Window
from ..patches import Patches
from ..timer.ring import CallBudget, RingReader
from .source import Source


class RingSource(Source):
    name = "trace"
    present = False

    def attach(self, mx: Any, patches: Patches) -> None:
        job = self.job
        if job.timer and job.gains and job.settings.mode != "light":
            self._sites, self._name_of, self._ring = job.timer.tape.sites, job.gains.name_of, RingReader(job.timer.tape)
            self._budget, self._is_urgent, self.present = CallBudget(), True, True

    def read(self, window: Window) -> bool:
        job = self.job
        wanted = new = self._ring.advance()
        if job.settings.mode != "full":
            wanted = self._budget.grant(new, len(window.steps), window.seconds, self._is_urgent)
        if window.by_timer and job.may_trace and (wanted or not new):
            records, sites, sizes = self._ring.latest(wanted), self._sites, self._ring.output_bytes()
            about = {
                one: (*self._name_of(sites[one].operator), job.layers.get(one, ""), sizes.get(one, 0))
                for one in sites_in(records)
            }
            calls = TimedCalls(records, about, time.time_ns() - time.monotonic_ns(), job.ranges)
            window.traced, window.partly_traced = True, not self._ring.gave_all
            job.trace = msgspec.msgpack.encode(calls)
        return True

    def plan(self, request: Request) -> None:
        self._is_urgent = request.trace


SOURCE = RingSource

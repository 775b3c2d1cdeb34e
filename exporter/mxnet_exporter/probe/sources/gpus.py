"""Finds the GPUs through NVML and gathers their samplers' readings. Only its own threads call the drivers."""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress
from typing import Any

from ...health import Health
from ...log import logger
from ...model.window import GpuReading, Window
from ...threads import start_thread
from ..job import Job
from ..nvml.card import code_of
from ..nvml.cuda import Cuda
from ..nvml.mapping import Uses
from ..nvml.sampler import GpuSampler
from .source import Source

_NO_DRIVER = (9, 12)  # driver not loaded, library not found
_PATIENCE_SECONDS = 5.0
_RETRY_SECONDS = 10.0
_SECONDS_BETWEEN_LOOKS = 0.25  # at which GPUs the job uses


class GpuSource(Source):
    name = "gpu"

    @property
    def present(self) -> bool:  # type: ignore[override]
        """Once the driver has answered, failed, or had its time."""
        known = any(sampler.up for sampler in self._samplers) or not self._health.up or self._has_had_time
        if known and not self._absent:
            self.job.healths[self.name] = self._health
        return known and not self._absent

    @property
    def _has_had_time(self) -> bool:
        return time.monotonic() - self._started_at > _PATIENCE_SECONDS

    def start(self, job: Job) -> None:
        import pynvml  # not on our thread: a fork during an import can leave the child locked

        self.job, self._health, self._process = job, Health(self.name), os.getpid()
        self._absent = False
        self._nvml: Any = pynvml
        self._samplers: list[GpuSampler] = []
        self._stopping, self._look_now, self._looked = threading.Event(), threading.Event(), threading.Event()
        self._started_at = time.monotonic()
        job.read_gpus_now = self._read_now
        start_thread("nvml", self._run)

    def close(self) -> None:
        if os.getpid() == self._process:  # in a forked child the event's lock may be held for ever
            self._stopping.set()

    def _run(self) -> None:
        while not self._discover():
            if self._absent or self._stopping.wait(_RETRY_SECONDS):
                return
        try:
            for sampler in self._samplers:
                start_thread(f"gpu-{sampler.index}", sampler.run, self._stopping)
            start_thread("xids", self._watch_xids)
            self._follow_uses()
        except Exception as error:
            self._health.failed(error)
            self._samplers = []
            self._stopping.set()

    def _discover(self) -> bool:
        try:
            self._nvml.nvmlInit()
            samplers = [GpuSampler(self._nvml, index, self._health) for index in range(self._nvml.nvmlDeviceGetCount())]
        except Exception as error:
            if code_of(error) not in _NO_DRIVER:
                self._health.failed(f"{type(error).__name__}: {error}", rest=False)
                return False
            samplers, reason = [], f"no NVIDIA driver ({error})"
        else:
            reason = "the NVIDIA driver shows no GPU"
        if not samplers:
            self._absent = True
            logger.info("no GPU metrics: %s", reason)
        for sampler in samplers:
            with suppress(Exception):  # its own thread tries again, and reports
                sampler.identify()
        self._samplers = samplers
        return bool(samplers)

    def _follow_uses(self) -> None:
        cuda, uses, samplers = Cuda(), Uses(), self._samplers
        while not self._stopping.is_set():
            listing_us = {sampler.index for sampler in samplers if sampler.lists_us}
            found = uses.update([sampler.uuid for sampler in samplers], cuda.devices(), listing_us, os.environ)
            for sampler in samplers:
                sampler.follow(found.get(sampler.index))
            self._looked.set()
            if self._look_now.wait(_SECONDS_BETWEEN_LOOKS):
                self._look_now.clear()

    def _watch_xids(self) -> None:
        nvml = self._nvml
        with suppress(Exception):  # not every driver or container offers events
            events = nvml.nvmlEventSetCreate()
            for card in filter(None, (sampler.card for sampler in self._samplers)):
                with suppress(Exception):
                    nvml.nvmlDeviceRegisterEvents(card.handle, nvml.nvmlEventTypeXidCriticalError, events)
            while not self._stopping.is_set():
                try:
                    event = nvml.nvmlEventSetWait(events, 1000)
                except nvml.NVMLError:
                    self._stopping.wait(0.2)
                    continue
                for sampler in self._samplers:
                    if sampler.card and sampler.card.is_at(event.device):  # one that has left the bus has no UUID
                        sampler.xids[event.eventData] = time.time()
            nvml.nvmlEventSetFree(events)

    def _read_now(self, patience: float) -> list[GpuReading]:
        """Those that give a new reading in time."""
        deadline = time.monotonic() + patience
        self._looked.clear()
        self._look_now.set()
        if self._absent or not self._looked.wait(patience):
            return []
        ours = [(one, one.use) for one in self._samplers]
        for sampler, _ in ours:
            sampler.wake()
        return [one.reading(use) for one, use in ours if use and one.sampled.wait(deadline - time.monotonic())]

    def read(self, window: Window) -> bool:
        uses = ((sampler, sampler.use) for sampler in self._samplers if not sampler.is_awaited)
        window.gpus = [sampler.reading(use) for sampler, use in uses if use]
        working = bool(self._samplers) and all(reading.up for reading in window.gpus)
        if not working and self._has_had_time and self._health.up:
            self._health.failed("the NVIDIA driver does not answer", rest=False)
        return working


SOURCE = GpuSource

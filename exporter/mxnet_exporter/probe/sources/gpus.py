"""Finds the GPUs through NVML and gathers their samplers' readings. Only its own threads call the driver."""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress
from typing import Any, Mapping

from ...health import Health
from ...log import logger
from ...model.window import Window
from ...threads import start_thread
from ..job import Job
from ..nvml.mapping import visible_gpus
from ..nvml.sampler import GpuSampler, text
from .source import Source

_NO_DRIVER = (9, 12)  # driver not loaded, library not found
_PATIENCE_SECONDS = 5.0
_RETRY_SECONDS = 10.0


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
        self._stopping = threading.Event()
        self._started_at = time.monotonic()
        self._environ: Mapping[str, str] = os.environ
        start_thread("nvml", self._run)

    def close(self) -> None:
        if os.getpid() == self._process:  # in a forked child the event's lock may be held for ever
            self._stopping.set()

    def _run(self) -> None:
        while not self._discover():
            if self._absent or self._stopping.wait(_RETRY_SECONDS):
                return
        for sampler in self._samplers:
            start_thread(f"gpu-{sampler.index}", sampler.run, self._stopping)
        with suppress(Exception):  # not every driver or container offers events
            self._watch_xids()

    def _discover(self) -> bool:
        try:
            self._nvml.nvmlInit()
            samplers = [GpuSampler(self._nvml, index, self._health) for index in range(self._nvml.nvmlDeviceGetCount())]
        except Exception as error:
            if getattr(error, "value", None) not in _NO_DRIVER:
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

    def _watch_xids(self) -> None:
        nvml = self._nvml
        events = nvml.nvmlEventSetCreate()
        for sampler in self._samplers:
            with suppress(Exception):
                nvml.nvmlDeviceRegisterEvents(sampler.handle, nvml.nvmlEventTypeXidCriticalError, events)
        while not self._stopping.is_set():
            try:
                event = nvml.nvmlEventSetWait(events, 1000)
                uuid = text(nvml.nvmlDeviceGetUUID(event.device))
            except nvml.NVMLError:
                self._stopping.wait(0.2)
                continue
            for sampler in self._samplers:
                if sampler.uuid == uuid:
                    sampler.xids[event.eventData] = time.time()
        nvml.nvmlEventSetFree(events)

    def read(self, window: Window) -> bool:
        if window.steps and self._environ is os.environ:  # CUDA has read its variables; later changes mean nothing
            self._environ = dict(os.environ)
        samplers = self._samplers
        visible = visible_gpus([sampler.uuid for sampler in samplers], self._environ)
        readings = [samplers[index].reading(device) for index, device in visible.items()]
        working = bool(samplers) and all(reading.up for reading in readings)
        if not working and self._has_had_time and self._health.up:
            self._health.failed("the NVIDIA driver does not answer", rest=False)
        # Until its first sample a GPU is neither up nor down.
        window.gpus = [reading for reading in readings if reading.up or not self._health.up]
        return working


SOURCE = GpuSource

"""Finds the GPUs through NVML and gathers their samplers' readings. Only its own threads call the driver."""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress
from typing import Any, Mapping

from ..health import Source
from ..log import logger
from ..window import GpuReading
from .gpu_mapping import visible_gpus
from .gpu_sampler import GpuSampler, text

_NO_DRIVER = (9, 12)  # driver not loaded, library not found
_PATIENCE_SECONDS = 5.0
_RETRY_SECONDS = 10.0


class Gpus:
    def __init__(self) -> None:
        import pynvml  # not on our thread: a fork during an import can leave the child locked

        self.source = Source("gpu")
        self.absent = False
        self._nvml: Any = pynvml
        self._samplers: list[GpuSampler] = []
        self._stopping = threading.Event()
        self._started_at = time.monotonic()
        self._environ: Mapping[str, str] = os.environ
        threading.Thread(target=self._run, name="mxnet-exporter-nvml", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def freeze_mapping(self) -> None:
        """CUDA has read its variables by now; later changes mean nothing."""
        if self._environ is os.environ:
            self._environ = dict(os.environ)

    def _run(self) -> None:
        while not self._discover():
            if self.absent or self._stopping.wait(_RETRY_SECONDS):
                return
        for sampler in self._samplers:
            name = f"mxnet-exporter-gpu-{sampler.index}"
            threading.Thread(target=sampler.run, args=(self._stopping,), name=name, daemon=True).start()
        with suppress(Exception):  # not every driver or container offers events
            self._watch_xids()

    def _discover(self) -> bool:
        try:
            self._nvml.nvmlInit()
            samplers = [GpuSampler(self._nvml, index, self.source) for index in range(self._nvml.nvmlDeviceGetCount())]
        except Exception as error:
            if getattr(error, "value", None) not in _NO_DRIVER:
                self.source.failed(error)
                return False
            samplers, reason = [], f"no NVIDIA driver ({error})"
        else:
            reason = "the NVIDIA driver shows no GPU"
        if not samplers:
            self.absent = True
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

    def readings(self) -> list[GpuReading]:
        samplers = self._samplers
        visible = visible_gpus([sampler.uuid for sampler in samplers], self._environ)
        readings = [samplers[index].reading(device) for index, device in visible.items()]
        settled = time.monotonic() - self._started_at > _PATIENCE_SECONDS
        if samplers and all(reading.up for reading in readings):
            self.source.succeeded()
        elif settled and self.source.up and not self.absent:
            self.source.failed("the NVIDIA driver does not answer")
        # Until its first sample a GPU is neither up nor down.
        return [reading for reading in readings if reading.up or settled or not self.source.up]

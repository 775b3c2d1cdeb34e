"""Finds a process's GPUs through NVML, and gathers their samplers' readings. Only its own threads call the driver."""

import threading
import time
from contextlib import suppress
from typing import Any, Callable, Dict, List, Mapping, Optional

import pynvml

from ..job.health import Part
from ..log import warn
from ..threads import start_thread
from .nvml.card import code_of
from .nvml.mapping import CudaDevice, Uses
from .nvml.sampler import GpuSampler

_NO_DRIVER = (9, 12)  # driver not loaded, library not found
_PATIENCE_SECONDS, _SECONDS_FOR_AN_ANSWER = 5.0, 0.4
_RETRY_SECONDS = 10.0
_SECONDS_BETWEEN_QUESTIONS = 0.1


class Gpus:
    """`answer` is called again and again, for as long as there is a GPU."""

    def __init__(self, process: int, variables: Mapping[str, str], answer: Optional[Callable[[], None]]) -> None:
        self.part, self.absence = Part("gpu", warn), ""
        self._process, self._variables, self._answer = process, dict(variables), answer
        self._samplers: List[GpuSampler] = []
        self._uses, self._lock = Uses(), threading.Lock()
        self._cuda: Any = []
        self._stopping, self._started_at = threading.Event(), time.monotonic()
        start_thread("nvml", self._run)

    @property
    def is_known(self) -> bool:
        """Once the driver has answered, failed, or had its time."""
        return not self.absence and (any(one.up for one in self._samplers) or not self.part.up or self._has_had_time)

    @property
    def _has_had_time(self) -> bool:
        return time.monotonic() - self._started_at > _PATIENCE_SECONDS

    def close(self) -> None:
        self._stopping.set()

    def _run(self) -> None:
        while not self._discover():
            if self.absence or self._stopping.wait(_RETRY_SECONDS):
                return
        try:
            self._follow(self._cuda)
            start_thread("xids", self._watch_xids)
            while self._answer and not self._stopping.wait(_SECONDS_BETWEEN_QUESTIONS):
                self._answer()
        except Exception as error:
            self.part.failed(error)

    def _discover(self) -> bool:
        try:
            pynvml.nvmlInit()
            indices = range(pynvml.nvmlDeviceGetCount())
            samplers = [GpuSampler(pynvml, index, self.part, self._process, self._variables) for index in indices]
        except Exception as error:
            if code_of(error) in _NO_DRIVER:
                self.absence = f"no NVIDIA driver ({error})"
            else:
                self.part.failed(f"{type(error).__name__}: {error}")
            return False
        for sampler in samplers:
            with suppress(Exception):  # its own thread tries again, and reports
                sampler.identify()
        self._samplers, self.absence = samplers, "" if samplers else "the NVIDIA driver shows no GPU"
        return bool(samplers)

    def _follow(self, cuda: Any) -> None:
        """`cuda` is what the job's own CUDA driver has said."""
        with self._lock:
            self._cuda, samplers = cuda, self._samplers
            devices = None if cuda is None else [CudaDevice(*one) for one in cuda]
            listing = {sampler.index for sampler in samplers if sampler.lists_process}
            found = self._uses.update([sampler.uuid for sampler in samplers], devices, listing, self._variables)
            for sampler in samplers:
                sampler.follow(found.get(sampler.index), self._stopping)

    def _watch_xids(self) -> None:
        with suppress(Exception):  # not every driver or container offers events
            events = pynvml.nvmlEventSetCreate()
            for card in filter(None, (sampler.card for sampler in self._samplers)):
                with suppress(Exception):
                    pynvml.nvmlDeviceRegisterEvents(card.handle, pynvml.nvmlEventTypeXidCriticalError, events)
            while not self._stopping.is_set():
                try:
                    event = pynvml.nvmlEventSetWait(events, 1000)
                except pynvml.NVMLError:
                    self._stopping.wait(0.2)
                    continue
                for sampler in self._samplers:
                    if sampler.card and sampler.card.is_at(event.device):  # one that has left the bus has no UUID
                        sampler.xids[event.eventData] = time.time()
            pynvml.nvmlEventSetFree(events)

    def read_now(self, cuda: Any) -> List[Dict[str, Any]]:
        """Those that give a new reading in time."""
        deadline = time.monotonic() + _SECONDS_FOR_AN_ANSWER
        self._follow(cuda)
        ours = [(one, one.use) for one in self._samplers]
        for sampler, _ in ours:
            sampler.wake()
        return [one.reading(use) for one, use in ours if use and one.sampled.wait(deadline - time.monotonic())]

    def read(self, cuda: Any, variables: Mapping[str, str]) -> List[Dict[str, Any]]:
        self._variables.update(variables)
        self._follow(cuda)
        uses = ((sampler, sampler.use) for sampler in self._samplers if not sampler.is_awaited)
        readings = [sampler.reading(use) for sampler, use in uses if use]
        if self._samplers and all(reading["up"] for reading in readings):
            self.part.succeeded()
        elif self._has_had_time and self.part.up and not self.absence:
            self.part.failed("the NVIDIA driver does not answer")
        return readings

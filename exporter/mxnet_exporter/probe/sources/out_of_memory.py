"""Notes when a GPU's memory runs out. Every error of MXNet's passes one function, also one that the script catches."""

from __future__ import annotations

import re
import sys
import time
from math import prod
from types import FrameType
from typing import Any

from ...faults import ours
from ...model.window import OutOfMemory, Window
from ..patches import Function, Patches
from .source import Source

_FAILED_ALLOCATION = re.compile(rb"(cudaMalloc|CUDA)\b.*out of memory|STATUS_ALLOC_FAILED|CUDA_ERROR_OUT_OF_MEMORY")
_PATIENCE_SECONDS = 0.5  # for the driver's figures
_SECONDS_APART = 1.0  # one failure is raised by every array that depends on it


class OutOfMemorySource(Source):
    name = "out_of_memory"
    present = False

    def attach(self, mx: Any, patches: Patches) -> None:
        if mx.runtime.Features().is_enabled("CUDA"):
            self._mx, self._health, self.present = mx, self.job.health(self.name), True
            self._latest: OutOfMemory | None = None
            self._noted_at = -_SECONDS_APART
            patches.wrap(mx.base._LIB, "MXGetLastError", self._wrap)

    def close(self) -> None:
        self._noted_at = float("inf")

    def _wrap(self, original: Function) -> Function:
        def last_error() -> Any:
            message = original()
            try:
                if time.monotonic() - self._noted_at >= _SECONDS_APART and _FAILED_ALLOCATION.search(message):
                    self._note(sys._getframe(1))
            except Exception as error:
                self._health.failed(ours(error))
            return message

        return last_error

    def _note(self, frame: FrameType) -> None:
        while frame.f_back and frame.f_globals.get("__name__") in ("mxnet.base", __name__):
            frame = frame.f_back
        self._noted_at, known = time.monotonic(), frame.f_locals
        found = OutOfMemory(time.time())
        if frame.f_code.co_name == "_new_alloc_handle":  # the script's own thread asked, so all is known
            found.device, found.is_device_certain = _gpu(known["ctx"]), True
            found.requested_bytes = prod(known["shape"]) * sys.modules["numpy"].dtype(known["dtype"]).itemsize
        elif isinstance(known.get("self"), self._mx.nd.NDArray):
            found.device = _gpu(known["self"].context)
        found.gpus = self.job.read_gpus_now(_PATIENCE_SECONDS)
        self._latest = found
        self.job.wake()

    def read(self, window: Window) -> bool:
        window.out_of_memory, self._latest = self._latest, None
        return True


def _gpu(context: Any) -> str | None:
    return f"gpu/{context.device_id}" if context.device_type == "gpu" else None


SOURCE = OutOfMemorySource

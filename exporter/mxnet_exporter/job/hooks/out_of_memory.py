"""Notes when a GPU's memory runs out. Every error of MXNet's passes one function, also one that the script catches."""

import json
import re
import sys
from time import monotonic
from types import FrameType
from typing import Any, Callable, Optional

from ..arrays import elements_in
from ..faults import ours
from ..health import Part
from ..recorder import Recorder
from .patches import Function

_FAILED_ALLOCATION = re.compile(rb"(cudaMalloc|CUDA)\b.*out of memory|STATUS_ALLOC_FAILED|CUDA_ERROR_OUT_OF_MEMORY")
_SECONDS_APART = 1.0  # one failure is raised by every array that depends on it


class OutOfMemoryHook:
    def __init__(self, mx: Any, recorder: Recorder, part: Part, ask_for_gpus: Callable[[], Any]) -> None:
        self._array, self._recorder, self._part, self._ask_for_gpus = mx.nd.NDArray, recorder, part, ask_for_gpus
        self._noted_at = -_SECONDS_APART

    def last_error(self, original: Function) -> Function:
        def last_error() -> Any:
            message = original()
            try:
                if monotonic() - self._noted_at >= _SECONDS_APART and _FAILED_ALLOCATION.search(message):
                    self._note(sys._getframe(1))
            except Exception as error:
                self._part.failed(ours(error))
            return message

        return last_error

    def _note(self, frame: FrameType) -> None:
        self._recorder.look_up(True)
        while frame.f_back and frame.f_globals.get("__name__") in ("mxnet.base", __name__):
            frame = frame.f_back
        self._noted_at, known, device, size = monotonic(), frame.f_locals, None, None
        is_certain = frame.f_code.co_name == "_new_alloc_handle"  # the script's own thread asked, so all is known
        if is_certain:
            device = _gpu(known["ctx"])
            size = elements_in(known["shape"]) * sys.modules["numpy"].dtype(known["dtype"]).itemsize
        elif isinstance(known.get("self"), self._array):
            device = _gpu(known["self"].context)
        if self._recorder.events:
            self._recorder.events.note_now("out_of_memory", device, is_certain, size, json.dumps(self._ask_for_gpus()))


def _gpu(context: Any) -> Optional[str]:
    return f"gpu/{context.device_id}" if context.device_type == "gpu" else None

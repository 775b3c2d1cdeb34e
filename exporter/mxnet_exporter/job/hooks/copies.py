"""Tells the timer why the copies that a thread is about to queue are made, from the part of MXNet that asks."""

import re
import sys
from functools import lru_cache
from types import FrameType
from typing import Any, Optional

from ..faults import ours
from ..frames import OUR_PACKAGES
from ..health import Part
from ..native import REASON
from ..recorder import Recorder
from .patches import Function, Wrap

BY_DIRECTION, OTHER, RECORDED, INPUT, RESULTS, GRADIENTS, CHECKPOINT, PARAMETERS, GRAPH = range(9)  # as on the tape

_RULES = (  # of "module:function"
    (CHECKPOINT, r".*:((save|load)(_\w+)?|export|imports|[gs]et_states|__[gs]etstate__)"),
    (PARAMETERS, r"mxnet\.(gluon\.parameter|initializer):.*|.*:(_?init|get|set|copy)_params\w*|.*:_initialize_kvstore"),
    (GRADIENTS, r"mxnet\.(model:_update_params\w*|gluon\.trainer:(_?allreduce_grads|_update))"),
    (RESULTS, r"mxnet\.(gluon\.)?metric:.*|.*:update_metric"),
    (INPUT, r"mxnet\.(io|image|gluon\.data)\b.*|.*:(split_and_load|_load_general)"),
)


@lru_cache(maxsize=4096)
def _reason_in(module: str, function: str) -> Optional[int]:
    """None outside MXNet and the exporter."""
    if not module.startswith("mxnet."):
        return 0 if module.partition(".")[0] in OUR_PACKAGES else None
    return next((reason for reason, pattern in _RULES if re.fullmatch(pattern, f"{module}:{function}")), 0)


class Reasons:
    def __init__(self, mx: Any, recorder: Recorder, part: Part) -> None:
        self._is_recording, self._local, self._part = mx.autograd.is_recording, recorder.local, part

    def asked_for(self, usual: int, frame: Optional[FrameType]) -> int:
        """The outermost of MXNet's functions that tells decides: a checkpoint reads parameters, for example."""
        try:
            while frame and self._part.on:
                reason = _reason_in(frame.f_globals.get("__name__") or "", frame.f_code.co_name)
                if reason is None:
                    break
                usual, frame = reason or usual, frame.f_back
        except Exception as error:
            self._part.failed(ours(error))
        return usual

    def because(self, usual: int, if_recording: Optional[int] = None) -> Wrap:
        def wrap(original: Function) -> Function:
            def copy(*arguments: Any, **named: Any) -> Any:
                words = self._local.thread.words
                reason = if_recording if if_recording and self._is_recording() else usual
                try:
                    words[REASON] = self.asked_for(reason, sys._getframe(1))
                    return original(*arguments, **named)
                finally:
                    words[REASON] = 0

            return copy

        return wrap

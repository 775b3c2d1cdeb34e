"""Tells the timer why the copies that a thread is about to queue are made, from the part of MXNet that asks."""

from __future__ import annotations

import re
import sys
from functools import lru_cache
from types import FrameType
from typing import Any, Callable

from ..faults import ours
from ..health import Health
from ..model.copies import CHECKPOINT, GRADIENTS, GRAPH, INPUT, OTHER, PARAMETERS, RESULTS
from .patches import Function, Patches

_BY_DIRECTION, _RECORDED = "by direction", "recorded"
_REASONS = (_BY_DIRECTION, OTHER, _RECORDED, INPUT, RESULTS, GRADIENTS, CHECKPOINT, PARAMETERS, GRAPH)  # by number
_USUAL = {"cpu_to_gpu": INPUT, "gpu_to_cpu": RESULTS}
_RULES = (  # of "module:function"
    (CHECKPOINT, r".*:((save|load)(_\w+)?|export|imports|[gs]et_states|__[gs]etstate__)"),
    (PARAMETERS, r"mxnet\.(gluon\.parameter|initializer):.*|.*:(_?init|get|set|copy)_params\w*|.*:_initialize_kvstore"),
    (GRADIENTS, r"mxnet\.(model:_update_params\w*|gluon\.trainer:(_?allreduce_grads|_update))"),
    (RESULTS, r"mxnet\.(gluon\.)?metric:.*|.*:update_metric"),
    (INPUT, r"mxnet\.(io|image|gluon\.data)\b.*|.*:(split_and_load|_load_general)"),
)
_FILES = ("Save", "Load", "LoadFromBuffer", "SaveRawBytes", "LoadFromRawBytes")


def reason_of(number: int, direction: str) -> str:
    reason = _REASONS[number] if number < len(_REASONS) else OTHER
    if reason == _RECORDED and direction == "gpu_to_gpu":
        return GRAPH
    return _USUAL.get(direction, OTHER) if reason in (_BY_DIRECTION, _RECORDED) else reason


@lru_cache(maxsize=4096)
def _reason_in(module: str, function: str) -> str | None:
    """None outside MXNet and the exporter."""
    if not module.startswith(("mxnet.", "mxnet_exporter.")):
        return None
    rules = _RULES if module.startswith("mxnet.") else ()
    return next((reason for reason, pattern in rules if re.fullmatch(pattern, f"{module}:{function}")), "")


def _asked_for(usual: str, frame: FrameType | None) -> str:
    """The outermost of MXNet's functions that tells decides: a checkpoint reads parameters, for example."""
    while frame:
        reason = _reason_in(frame.f_globals.get("__name__") or "", frame.f_code.co_name)
        if reason is None:
            break
        usual, frame = reason or usual, frame.f_back
    return usual


def install(mx: Any, patches: Patches, set_reason: Callable[[int], int], health: Health) -> None:
    def because(usual: str, if_recording: str | None = None) -> Callable[[Function], Function]:
        def wrap(original: Function) -> Function:
            def copy(*arguments: Any, **named: Any) -> Any:
                reason = usual
                try:
                    if health.on:
                        reason = if_recording if if_recording and mx.autograd.is_recording() else usual
                        reason = _asked_for(reason, sys._getframe(1))
                except Exception as error:
                    health.failed(ours(error))
                try:
                    set_reason(_REASONS.index(reason))
                    return original(*arguments, **named)
                finally:
                    set_reason(0)

            return copy

        return wrap

    has_gpus, store = mx.runtime.Features().is_enabled("CUDA"), mx.kvstore.KVStore
    patches.wrap(mx.nd.NDArray, "asnumpy", because(RESULTS))
    patches.wrap(mx.nd.NDArray, "_sync_copyfrom", because(INPUT))
    for kind in (mx.nd.NDArray, mx.np.ndarray, mx.nd.sparse.BaseSparseNDArray):
        if "copyto" in vars(kind):
            patches.wrap(kind, "copyto", because(_BY_DIRECTION, _RECORDED if has_gpus else None))
    for name in ("init", "broadcast", "push", "pull", "pushpull", "row_sparse_pull"):
        if hasattr(store, name):
            patches.wrap(store, name, because(PARAMETERS if name in ("init", "broadcast") else GRADIENTS))
    for name in (f"MXNDArray{name}" for name in _FILES if hasattr(mx.base._LIB, f"MXNDArray{name}")):
        patches.wrap(mx.base._LIB, name, because(CHECKPOINT))
    for name in ("MXAutogradBackwardEx", "MXExecutorForward", "MXExecutorBackwardEx") if has_gpus else ():
        if hasattr(mx.base._LIB, name):
            patches.wrap(mx.base._LIB, name, because(GRAPH))

"""Records the inferences of an executor that the script has bound itself."""

from __future__ import annotations

import re
import threading
import time
from typing import Any

from ..patches import Function, Patches
from .naming import name_of_symbol
from .recorder import Recorder
from .spans import Forward, Network

_KNOWN = "_mxnet_exporter_network"
_PARAMETER = re.compile(r"(weight|bias|gamma|beta|parameters|param)(_quantize\w*)?\d*$")


def install(mx: Any, patches: Patches, recorder: Recorder) -> None:
    def wrap_forward(original: Function) -> Function:
        def forward(executor: Any, /, is_train: bool = False, **inputs: Any) -> Any:
            thread = recorder.thread
            is_inner = is_train or thread.in_network or thread.loading
            if is_train and recorder.passes and not (thread.in_network or thread.loading):
                recorder.guarded(recorder.passes.begin_recording, recorder.phase, True)
            span = None if is_inner else recorder.guarded(begin, executor, inputs)
            if span is None:
                return original(executor, is_train, **inputs)
            try:
                thread.in_network = True
                outputs = original(executor, is_train, **inputs)
            finally:
                thread.in_network = False
            recorder.guarded(finish, span, outputs)
            return outputs

        return forward

    def begin(executor: Any, given: dict[str, Any]) -> Forward | None:
        start = time.perf_counter()
        if _KNOWN not in vars(executor):
            setattr(executor, _KNOWN, _as_network(executor, given))
        network, names = getattr(executor, _KNOWN)
        if network is None:
            return None
        arguments = executor.arg_dict
        shapes = tuple(arguments[name].shape for name in [one for one in given if one in arguments] or names)
        span = Forward(threading.get_ident(), start, start, network=network, shapes=shapes, bare=True)
        recorder.inferences.begin(span)
        if recorder.passes:
            recorder.passes.begin_forward(span, recorder.phase)
        return span

    def finish(span: Forward, outputs: Any) -> None:
        span.end = time.perf_counter()
        recorder.add(span)
        recorder.infer(span, [array.handle for array in outputs])

    if hasattr(mx, "module"):  # in version 2 an executor is a thin cover over Gluon's cached operator
        patches.wrap(mx.executor.Executor, "forward", wrap_forward)


def _as_network(executor: Any, given: dict[str, Any]) -> tuple[Network | None, list[str]]:
    """With the names of its inputs. One with no parameters is a formula, as from `Symbol.eval`."""
    arguments = executor.arg_dict
    parameters = [name for name in arguments if name not in given and (given or _PARAMETER.search(name))]
    inputs = [name for name in arguments if name not in parameters and not name.endswith("label")]
    if not parameters:
        return None, []
    key = hash(tuple(parameters))
    weights = hash(tuple(arguments[name].shape for name in parameters if _PARAMETER.search(name)))
    network = Network(key, weights, name=name_of_symbol(executor._symbol, executor))
    return network, [name for name in inputs if name.startswith("data")] or inputs[:1]

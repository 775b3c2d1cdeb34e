"""Records the passes and updates of a Module."""

from __future__ import annotations

import threading
import time
from itertools import islice
from typing import Any

from ..mxnet.marks import Handle
from ..patches import Function, Patches
from .naming import name_of_symbol
from .recorder import NOT_READ, Recorder
from .spans import Forward, Network, Update

_NETWORK = "_mxnet_exporter_network"  # on the executor group, which is replaced when the module is bound again


def install(mx: Any, patches: Patches, recorder: Recorder) -> None:
    if hasattr(mx, "module"):
        hooks = _ModuleHooks(recorder)
        patches.wrap(mx.module.Module, "forward", hooks.wrap_forward)
        patches.wrap(mx.module.Module, "update", hooks.wrap_update)


class _ModuleHooks:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def wrap_forward(self, original: Function) -> Function:
        recorder = self._recorder

        def forward(module: Any, data_batch: Any, is_train: bool | None = None) -> Any:
            thread = recorder.thread
            span = None if thread.loading else recorder.guarded(self._begin, module, data_batch, is_train)
            was_in_network = thread.in_network
            try:
                thread.in_network = True
                result = original(module, data_batch, is_train)
            finally:
                thread.in_network = was_in_network
            if span:
                recorder.guarded(self._finish, span, module, data_batch)
            return result

        return forward

    def _begin(self, module: Any, batch: Any, is_train: bool | None) -> Forward | None:
        start, group = time.perf_counter(), module._exec_group
        arrays = getattr(batch[0] if isinstance(batch, list) and batch else batch, "data", None)
        if group is None or not arrays:  # the call is about to fail
            return None
        if not hasattr(group, _NETWORK):
            shapes = tuple(arrays[0].shape for arrays in group.param_arrays)
            key = hash((tuple(group.param_names), module.for_training))
            accumulates, name = "add" in group.grad_req.values(), name_of_symbol(module._symbol, module)
            setattr(group, _NETWORK, Network(key, hash(shapes), accumulates=accumulates, name=name))
        training = bool(module.for_training if is_train is None else is_train)
        span = Forward(
            threading.get_ident(),
            start,
            start,
            network=getattr(group, _NETWORK),
            shapes=tuple([array.shape for array in arrays]),
            recorded=training and module.for_training,
            training=training,
            scope=next(self._recorder.numbers),
        )
        if span.is_inference:
            self._recorder.inferences.begin(span)
        if self._recorder.passes:
            self._recorder.passes.begin_forward(span, self._recorder.phase)
        return span

    def _finish(self, span: Forward, module: Any, batch: Any) -> None:
        recorder, group = self._recorder, module._exec_group
        span.end, span.samples = time.perf_counter(), int(group.batch_size - (getattr(batch, "pad", 0) or 0))
        recorder.add(span)
        recorder.read = NOT_READ
        if recorder.symbols:
            recorder.symbols.note(span, module._symbol)
        if span.is_inference:
            recorder.infer(span, [array.handle for executor in group.execs for array in executor.outputs])

    def wrap_update(self, original: Function) -> Function:
        def update(module: Any) -> Any:
            start = time.perf_counter()
            self._recorder.guarded(self._recorder.begin_update, _first_parameter, module)
            result = original(module)
            self._recorder.guarded(self._updated, module, start)
            return result

        return update

    def _updated(self, module: Any, start: float) -> None:
        # The modules of a BucketingModule share one optimizer.
        span = Update(threading.get_ident(), start, time.perf_counter(), optimizer=id(module._optimizer))
        self._recorder.end(span, lambda: _first_weights(module))


def _first_parameter(module: Any) -> str:
    return str(next(iter(module._param_names), ""))


def _first_weights(module: Any) -> list[Handle]:
    group = module._exec_group
    pairs = zip(group.param_arrays, group.grad_arrays or ())
    trained = (arrays for arrays, gradients in pairs if gradients[0] is not None)
    return [array.handle for arrays in islice(trained, 2) for array in arrays]

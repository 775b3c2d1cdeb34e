"""Records the calls of Gluon's networks, and its trainers' updates."""

from __future__ import annotations

import numbers
import threading
import time
from typing import Any, Iterable

from ..mxnet.arrays import Arrays
from ..mxnet.quick import Quick
from ..patches import Function, Patches, with_subclasses
from .networks import KnownBlock, KnownBlocks, first_weights
from .recorder import NOT_READ, Recorder
from .spans import Forward, Recurrence, Update

_MOST_INPUTS = 64
_TIME_MAJOR = Recurrence.TIME_MAJOR
_MADE_BY = "_mxnet_exporter_made_by"  # on an output's handle, since an array takes no attributes


def install(mx: Any, patches: Patches, recorder: Recorder) -> None:
    hooks = _GluonHooks(mx, recorder)
    patches.wrap(mx.gluon.rnn.rnn_layer._RNNLayer, "__call__", hooks.wrap_recurrent_layer)
    for block in with_subclasses(mx.gluon.Block):
        if "__call__" in vars(block):  # the use_np decorator copies it into a class
            patches.wrap(block, "__call__", hooks.wrap_block)
    patches.wrap(mx.gluon.HybridBlock, "_call_cached_op", hooks.wrap_block)  # for a script that calls forward()
    for method in ("step", "update"):
        patches.wrap(mx.gluon.Trainer, method, hooks.wrap_trainer)


def _first_parameter(trainer: Any) -> str:
    return str(trainer._params[0].name) if trainer._params else ""


class _GluonHooks:
    def __init__(self, mx: Any, recorder: Recorder) -> None:
        self._recorder, self._quick = recorder, Quick(mx)
        self._array, self._arrays = mx.nd.NDArray, Arrays(mx)
        self._known = KnownBlocks(mx.gluon.rnn.RecurrentCell)

    def wrap_block(self, original: Function) -> Function:
        recorder, thread = self._recorder, self._recorder.thread

        def call(block: Any, /, *inputs: Any, **named: Any) -> Any:
            if thread.loading:
                return original(block, *inputs, **named)
            # None for a block with no parameters or no arrays: the networks are those that it calls.
            begun = None if thread.in_network else recorder.guarded(self._begin, block, (*inputs, *named.values()))
            passes = recorder.passes
            depth = recorder.guarded(passes.enter_block, block, begun is not None) if passes else None
            try:
                if begun:
                    thread.in_network = True
                outputs = original(block, *inputs, **named)
            finally:
                if begun:
                    thread.in_network = False
                if passes and depth is not None:
                    passes.leave_block(depth)
            if begun:
                recorder.guarded(self._finish, *begun, outputs)
            return outputs

        return call

    def _begin(self, block: Any, inputs: Iterable[Any]) -> tuple[Forward, KnownBlock] | None:
        start, known = time.perf_counter(), self._known.of(block)
        network = known.network
        arrays = self._arrays_in(inputs, []) if network else []
        if not network or not arrays:
            return None
        shapes, device, recorded, training = self._quick.facts(arrays)
        span = Forward(
            threading.get_ident(),
            start,
            start,
            network=network,
            shapes=shapes,
            device=device,
            recorded=recorded,
            training=training,
            scope=self._recorder.thread.scope,
        )
        if len(arrays) > 1:
            span.continues = any(getattr(array.handle, _MADE_BY, None) == network.key for array in arrays)
        if network.recurrence is _TIME_MAJOR:
            self._recorder.thread.hints = ()
        if not (recorded or training):
            self._recorder.inferences.begin(span)
        if self._recorder.passes:
            self._recorder.passes.begin_forward(span, self._recorder.phase)
        return span, known

    def _finish(self, span: Forward, known: KnownBlock, outputs: Any) -> None:
        recorder = self._recorder
        arrays = self._arrays_in((outputs,), []) if len(span.shapes) > 1 or not span.training else ()
        if not known.is_settled:
            known.settle()
            known.is_settled, span.network = True, known.network or span.network
        if len(span.shapes) > 1:
            for array in arrays:
                setattr(array.handle, _MADE_BY, span.network.key)
        if span.network.recurrence is _TIME_MAJOR:
            span.hints = recorder.thread.hints
        span.end = time.perf_counter()
        recorder.add(span)
        recorder.read, recorder.latest_weights = NOT_READ, known.first_weights
        if recorder.symbols:
            graph = getattr(known.block(), "_cached_graph", None)
            recorder.symbols.note(span, graph[1] if graph else None)
        if not span.training:
            handles = [array.handle for array in arrays if self._arrays.exists(array.handle)]
            if span.is_inference:
                recorder.infer(span, handles)
            else:
                recorder.mark(span, lambda: handles[:1])

    def _arrays_in(self, values: Iterable[Any], found: list[Any], depth: int = 0) -> list[Any]:
        for value in values:
            if len(found) == _MOST_INPUTS:
                break
            if isinstance(value, self._array):
                found.append(value)
            elif depth < 4 and isinstance(value, (list, tuple, dict)):
                items = list(dict.values(value)) if isinstance(value, dict) else value
                self._arrays_in(items[:_MOST_INPUTS], found, depth + 1)
        return found

    def wrap_recurrent_layer(self, original: Function) -> Function:
        def note_batch(layer: Any, inputs: Any) -> None:
            if isinstance(inputs, self._array) and len(inputs.shape) == 3:
                self._recorder.thread.hints = (inputs.shape[layer._layout.find("N")],)

        def call(layer: Any, /, *inputs: Any, **named: Any) -> Any:
            self._recorder.guarded(note_batch, layer, inputs[0] if inputs else None)
            return original(layer, *inputs, **named)

        return call

    def wrap_trainer(self, original: Function) -> Function:
        def step(trainer: Any, batch_size: Any, *others: Any, **named: Any) -> Any:
            start = time.perf_counter()
            self._recorder.guarded(self._recorder.begin_update, _first_parameter, trainer)
            result = original(trainer, batch_size, *others, **named)
            self._recorder.guarded(self._updated, trainer, batch_size, start)
            return result

        return step

    def _updated(self, trainer: Any, batch_size: Any, start: float) -> None:
        told = int(batch_size) if isinstance(batch_size, (int, numbers.Integral)) else None
        span = Update(threading.get_ident(), start, time.perf_counter(), optimizer=id(trainer), told=told)
        self._recorder.end(span, lambda: first_weights(trainer._params))

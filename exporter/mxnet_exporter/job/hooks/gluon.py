"""The calls of Gluon's blocks, and its trainers' updates."""

import numbers
from time import monotonic
from typing import Any, Dict, Iterable, List, Optional, Tuple

from ..arrays import Arrays
from ..native import BLOCKS, DEPTH, FRESH, MOST_BLOCKS
from ..recorder import FORWARD, UPDATE, Recorder, Thread
from .networks import TIME_MAJOR, KnownBlock, KnownBlocks, first_weights
from .patches import Function

NAMELESS = "/"  # on the tape, the block of a network that has no prefix

_MOST_INPUTS = 64
_MADE_BY = "_mxnet_exporter_made_by"  # on an output's handle, since an array takes no attributes


class GluonHooks:
    def __init__(self, mx: Any, recorder: Recorder) -> None:
        self._recorder, self._arrays, self._known = recorder, Arrays(mx), KnownBlocks(recorder.text)
        self._array, self._cell = mx.nd.NDArray, mx.gluon.rnn.RecurrentCell
        self._nameless = recorder.text(NAMELESS) if recorder.text else 0

    def block(self, original: Function) -> Function:
        recorder, local, part, blocks = self._recorder, self._recorder.local, self._recorder.part, self._known

        def call(*arguments: Any, **named: Any) -> Any:
            thread = local.thread
            if thread.loading or not part.on:
                return original(*arguments, **named)
            depth, words, begun, text = thread.depth, thread.words, None, 0
            try:
                known = blocks.by_id.get(id(arguments[0]))
                if known is None or known.block() is not arguments[0]:
                    known = blocks.add(arguments[0])
                if not thread.in_network and (known.network or not known.is_settled):
                    begun = self._begin(thread, known, arguments, named)
                text = (known.text or (self._nameless if begun else 0)) if depth < MOST_BLOCKS - 1 else 0
            except Exception as error:
                recorder.failed(error)
            try:
                if text:
                    words[BLOCKS + depth + 1] = text | FRESH
                    thread.depth = words[DEPTH] = depth + 1
                if begun:
                    thread.in_network = True
                outputs = original(*arguments, **named)
            finally:
                if begun:
                    thread.in_network = False
                if text:
                    thread.depth = words[DEPTH] = depth
            if begun:
                try:
                    self._finish(thread, begun, outputs)
                except Exception as error:
                    recorder.failed(error)
            return outputs

        return call

    def cached_graph(self, original: Function) -> Function:
        """For a script that calls `forward()` itself."""
        local, as_a_block = self._recorder.local, self.block(original)

        def call(*arguments: Any, **named: Any) -> Any:
            return (original if local.thread.in_network else as_a_block)(*arguments, **named)

        return call

    def _begin(self, thread: Thread, known: KnownBlock, given: Tuple[Any, ...], named: Dict[str, Any]) -> Any:
        """None for a block with no parameters or no arrays: the networks are those that it calls."""
        start, recorder = monotonic(), self._recorder
        if not known.network:
            known.learn(self._cell)
        network = known.network
        arrays = self._arrays_in((*given[1:], *named.values()) if named else given[1:], []) if network else []
        if not (network and arrays):
            return None
        shapes, device, recorded, training = self._arrays.facts(arrays)
        continues = len(arrays) > 1 and any(getattr(array.handle, _MADE_BY, None) == network[0] for array in arrays)
        if network[2] == TIME_MAJOR:
            thread.hints = ()
        recorder.begin_work(thread, (FORWARD, recorder.phase, network[4], recorded, training))
        return known, start, shapes, device, recorded, training, continues

    def _finish(self, thread: Thread, begun: Any, outputs: Any) -> None:
        known, start, shapes, device, recorded, training, continues = begun
        if not known.is_settled:
            known.learn(self._cell)
        recorder, network, written = self._recorder, known.network, None
        arrays = self._arrays_in((outputs,), []) if len(shapes) > 1 or not training else ()
        for array in arrays if len(shapes) > 1 else ():
            setattr(array.handle, _MADE_BY, network[0])
        if not training:
            written = [array.handle for array in arrays if self._arrays.exists(array.handle)][: 1 if recorded else None]
            thread.awaited = () if recorded else written
        opens, thread.opens_scope, recorder.latest_weights = thread.opens_scope, False, known.first_weights
        hints, count = thread.hints if network[2] == TIME_MAJOR else (), len(written) if written else 0
        mode = recorded, training, opens, continues
        facts = ("forward", thread.id, recorder.phase, network, shapes, device, *mode, None, hints, False, count)
        recorder.note_forward(facts, start, recorded, written)
        if recorder.on_symbol:
            graph = getattr(known.block(), "_cached_graph", None)
            recorder.on_symbol(graph[1] if graph else None, recorded)

    def _arrays_in(self, values: Iterable[Any], found: List[Any], depth: int = 0) -> List[Any]:
        for value in values:
            if len(found) == _MOST_INPUTS:
                break
            if isinstance(value, self._array):
                found.append(value)
            elif depth < 4 and isinstance(value, (list, tuple, dict)):
                items = list(dict.values(value)) if isinstance(value, dict) else value
                self._arrays_in(items[:_MOST_INPUTS], found, depth + 1)
        return found

    def recurrent_layer(self, original: Function) -> Function:
        def call(*arguments: Any, **named: Any) -> Any:
            try:
                if len(arguments) > 1 and isinstance(arguments[1], self._array) and len(arguments[1].shape) == 3:
                    self._recorder.local.thread.hints = (arguments[1].shape[arguments[0]._layout.find("N")],)
            except Exception as error:
                self._recorder.failed(error)
            return original(*arguments, **named)

        return call

    def trainer(self, original: Function) -> Function:
        recorder, local, part = self._recorder, self._recorder.local, self._recorder.part

        def step(self: Any, batch_size: Any, *others: Any, **named: Any) -> Any:
            if not part.on:
                return original(self, batch_size, *others, **named)
            start, thread, phase = monotonic(), local.thread, recorder.phase
            try:
                recorder.begin_work(thread, (UPDATE, phase, self._params[0].name if self._params else "", True, True))
            except Exception as error:
                recorder.failed(error)
            result = original(self, batch_size, *others, **named)
            try:
                told: Optional[int] = int(batch_size) if isinstance(batch_size, (int, numbers.Integral)) else None
                recorder.note_end(
                    thread, ("update", thread.id, phase, id(self), told), start, first_weights(self._params)
                )
            except Exception as error:
                recorder.failed(error)
            return result

        return step

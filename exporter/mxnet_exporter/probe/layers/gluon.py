"""Follows a Gluon step: imperative calls one by one, hybridized blocks through a hooked twin."""

from __future__ import annotations

import ctypes
from collections import Counter
from typing import Any, Sequence

from ...read.symbol import read_symbol
from ...stats.kinds import is_update
from ...window import Visit
from ..arrays import bytes_of, device_of
from ..marks import Marks
from ..patches import Function, Patches
from .gradients import ordered_gradients
from .kept_outputs import KeptOutputs
from .operator_hooks import OperatorHooks
from .recording import Feed, Recording, Weight, now
from .symbolic import SymbolRun, keeps_state

_VIEWS = ("reshape", "_slice", "_at", "__getitem__")


class GluonFollower:
    def __init__(self, recording: Recording, marks: Marks, patches: Patches) -> None:
        self.gradients_marked = False
        self._recording, self._marks = recording, marks
        self._mx = mx = recording.mx
        self._blocks: list[tuple[Any, list[int]]] = []  # being called, each with its own nodes
        self._producers: dict[int, int] = {}  # an array's id to its node
        self._weights: dict[int, Weight] = {}
        self._outputs = KeptOutputs()
        self._runs: list[SymbolRun] = []
        self._backward_passes = 0
        self._in_backward = False
        self._hooks = OperatorHooks()
        patches.wrap(mx.ndarray.register, "_imperative_invoke", self._wrap_invoke)
        patches.wrap(mx.gluon.HybridBlock, "_call_cached_op", self._wrap_cached_op)
        patches.wrap(mx.gluon.Block, "__call__", self._wrap_block)
        patches.wrap(mx.base._LIB, "MXAutogradBackwardEx", self._wrap_backward)
        patches.wrap(mx.nd.NDArray, "__del__", self._wrap_delete)
        for kind in (mx.nd.NDArray, mx.np.ndarray):
            patches.wrap(kind, "detach", self._wrap_detach)
        for view in _VIEWS:
            patches.wrap(mx.nd.NDArray, view, self._wrap_view)

    def close(self) -> None:
        self._outputs.take()
        self._hooks.close()

    def _wrap_block(self, original: Function) -> Function:
        return lambda block, *inputs, **named: self.call_block(original, block, inputs, named)

    def call_block(self, original: Function, block: Any, inputs: Sequence[Any], named: dict[str, Any]) -> Any:
        if not self._recording.live or (self._blocks and self._blocks[-1][0] is block):
            return original(block, *inputs, **named)
        with self._recording.guard():
            if not self._blocks:
                self._learn_weights(block)
                self._recording.begin([weight.data for weight in self._weights.values()])
        self._blocks.append((block, []))
        try:
            return original(block, *inputs, **named)
        finally:
            with self._recording.guard():
                self._name_after(*self._blocks.pop())

    def _learn_weights(self, block: Any) -> None:
        for parameter in block.collect_params().values():
            for index, data in enumerate(parameter._data or ()):
                gradient = parameter._grad[index] if parameter._grad else None
                self._weights[id(data)] = Weight(parameter.name, data, gradient)

    def _name_after(self, block: Any, own: list[int]) -> None:
        """A layer's own operator takes the layer's name, as it does once hybridized."""
        nodes, weights = self._recording.nodes, self._recording.weights
        prepared = {nodes[index].layer for index in own if weights[index] and not nodes[index].inputs}
        main = [index for index in own if nodes[index].inputs and (weights[index] or prepared & {*nodes[index].inputs})]
        main = own if len(own) == 1 and not block._children else main
        if len(main) == 1:
            self._recording.rename(main[0], block.name)

    def _feed(self, array: Any) -> Feed:
        producer = self._producers.get(id(array))
        return Feed("data" if producer is None else self._recording.nodes[producer].layer, list(array.shape))

    def _wrap_invoke(self, original: Function) -> Function:
        recording = self._recording

        def invoke(handle: int, inputs: Sequence[Any], keys: Any, values: Any, out: Any, *flags: Any) -> Any:
            operator = ""
            with recording.guard():
                if recording.live and (self._blocks or self._mx.autograd.is_recording()):
                    operator = self._operator_name(handle)
                    recording.admit(operator)
            if not operator or not recording.live or is_update(operator):
                return original(handle, inputs, keys, values, out, *flags)
            recording.since = now()
            outputs = original(handle, inputs, keys, values, out, *flags)
            interval = recording.settle(_listed(outputs))
            with recording.guard():
                self._note_call(operator, inputs, _listed(outputs), interval)
                if out is None and self._awaits_backward():
                    node = len(recording.nodes) - 1
                    trained = recording.nodes[node].has_parameters
                    self._outputs.recorded(node, operator, inputs, _listed(outputs), trained)
            return outputs

        return invoke

    def _awaits_backward(self) -> bool:
        return not self._backward_passes and not self._runs and self._mx.autograd.is_recording()

    def _operator_name(self, handle: int) -> str:
        name = ctypes.c_char_p()
        self._mx.base._LIB.MXSymbolGetAtomicSymbolName(ctypes.c_void_p(handle), ctypes.byref(name))
        return (name.value or b"").decode()

    def _note_call(
        self, operator: str, inputs: Sequence[Any], outputs: Sequence[Any], interval: tuple[int, int]
    ) -> None:
        recording = self._recording
        weights = [self._weights[id(array)] for array in inputs if id(array) in self._weights]
        feeds = [self._feed(array) for array in inputs if id(array) not in self._weights]
        block, own = self._blocks[-1] if self._blocks else (None, [])
        stem = operator.strip("_").lower()
        name = recording.numbered(f"{block.name}_{stem}" if block else stem)
        index = recording.add_node(name, operator, feeds, weights, device_of(outputs[0]))
        own.append(index)
        recording.nodes[index].activation_bytes = bytes_of(outputs[0])
        recording.visits.append(Visit(index, False, operator, *interval))
        self._producers.update((id(array), index) for array in outputs)

    def _wrap_view(self, original: Function) -> Function:
        def view(array: Any, *others: Any, **named: Any) -> Any:
            result = original(array, *others, **named)
            if id(array) in self._weights:
                self._weights[id(result)] = self._weights[id(array)]
            elif id(array) in self._producers:
                self._producers.setdefault(id(result), self._producers[id(array)])
                self._outputs.viewed(array, result)
            return result

        return view

    def _wrap_detach(self, original: Function) -> Function:
        def detach(array: Any) -> Any:
            self._outputs.detached(array)
            return original(array)

        return detach

    def _wrap_delete(self, original: Function) -> Function:
        def delete(array: Any) -> None:  # or a new array at the same address would inherit its history
            self._producers.pop(id(array), None)
            self._weights.pop(id(array), None)
            self._outputs.deleted(array)
            original(array)

        return delete

    def _wrap_cached_op(self, original: Function) -> Function:
        recording = self._recording

        def call(block: Any, *inputs: Any) -> Any:
            run = twin = None
            with recording.guard():
                if recording.live and block._cached_op is not None:
                    run, twin = self._prepare(block, inputs)
            if run is None:
                return original(block, *inputs)
            recording.since = now()
            cached, block._cached_op = block._cached_op, twin or block._cached_op
            try:
                with recording.calling_back():
                    outputs = original(block, *inputs)
            finally:
                block._cached_op = cached
            with recording.guard():
                heads = self._mx.gluon.block._flatten(outputs, "output")[0]
                self._producers.update(
                    (id(array), index) for array, index in zip(heads, run.head_nodes()) if index is not None
                )
            return outputs

        return call

    def _prepare(self, block: Any, inputs: Sequence[Any]) -> tuple[SymbolRun, Any]:
        variables, symbol = block._cached_graph
        graph = read_symbol(symbol.tojson(remove_amp_cast=False))
        arrays = [array for array in self._mx.gluon.block._flatten(inputs, "input")[0] if array is not None]
        context = arrays[0].context
        weights = {}
        for is_data, parameter in block._cached_op_args:
            if not is_data:
                gradient = parameter.grad(context) if parameter._grad else None
                weights[parameter.name] = Weight(parameter.name, parameter.data(context), gradient)
        feeds = {variable.name: self._feed(array) for variable, array in zip(variables, arrays)}
        run = SymbolRun(self._recording, graph, feeds, weights, device_of(arrays[0]))
        self._runs.append(run)
        static = bool(dict(block._flags).get("static_alloc"))
        custom = any(node.op == "Custom" for node in graph.nodes)
        if not self._recording.live or block._callback or custom or (static and keeps_state(graph, run.device)):
            return run, None  # its calls are placed by order alone
        # A hook cannot be taken off a cached operator, and under static_shape it misses nodes.
        twin = self._cached_op(block, static_shape=False)
        self._hooks.attach(self._mx, twin.handle, lambda *hooked: self._on_output(run, *hooked))
        if static:  # two sets of static buffers might not fit: the old one goes, and a fresh one follows
            block._cached_op = self._cached_op(block)
        return run, twin

    def _cached_op(self, block: Any, **changes: Any) -> Any:
        kinds = [is_data for is_data, _ in block._cached_op_args]
        flags = {
            "data_indices": [index for index, is_data in enumerate(kinds) if is_data],
            "param_indices": [index for index, is_data in enumerate(kinds) if not is_data],
            **dict(block._flags),
            **changes,
        }
        return self._mx.nd.CachedOp(block._cached_graph[1], list(flags.items()))

    def _on_output(self, run: SymbolRun, name: bytes, operator: bytes, handle: int) -> None:
        def note(array: Any, interval: tuple[int, int]) -> None:
            if not self._in_backward:
                return run.forward(name.decode(), array, interval)
            index = run.backward_node(name.decode())
            if index is not None:
                self._recording.visits.append(Visit(index, True, operator.decode(), *interval))

        self._recording.from_engine(handle, note)

    def _wrap_backward(self, original: Function) -> Function:
        recording = self._recording

        def backward(*arguments: Any) -> Any:
            if not recording.live:
                return original(*arguments)
            recording.since = now()
            self._backward_passes += 1
            self._in_backward = True
            try:
                if self._runs or self._backward_passes > 1:  # a hook that waits would wait for the gate
                    self.gradients_marked = False
                    self._outputs.take()
                    with recording.calling_back():
                        return original(*arguments)
                with ordered_gradients(recording, self._marks, self._sole_gradients(), self._outputs.take()) as gate:
                    status = original(*arguments)
                self.gradients_marked = not gate.timed_out
                return status
            finally:
                self._in_backward = False

        return backward

    def _sole_gradients(self) -> dict[int, Any]:
        """For each node that alone uses a parameter, that parameter's gradient."""
        all_weights = self._recording.weights
        uses = Counter(id(weight.data) for weights in all_weights for weight in weights)
        gradients: dict[int, Any] = {}
        for index, weights in enumerate(all_weights):
            for weight in weights:
                if weight.gradient is not None and uses[id(weight.data)] == 1:
                    gradients[index] = weight.gradient
        return gradients


def _listed(outputs: Any) -> Sequence[Any]:
    return outputs if isinstance(outputs, (list, tuple)) else [outputs]

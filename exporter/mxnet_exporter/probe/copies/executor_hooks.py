"""An executor's copies: of the gradients that it is given, and between the devices of a `group2ctx`."""

from __future__ import annotations

from math import prod
from typing import Any, Iterator, NamedTuple

from ...model.copies import GRAPH
from ...model.symbol import SymbolGraph
from ..mxnet.arrays import Arrays
from ..mxnet.symbols import graph_in
from ..patches import Patches
from .ledger import Ledger

_CROSSINGS = "_mxnet_exporter_crossings"  # on an executor's handle, so that they go with it


class Crossing(NamedTuple):
    source: str
    target: str
    size: int
    has_gradient: bool


class ExecutorHooks:
    def __init__(self, mx: Any, patches: Patches, ledger: Ledger) -> None:
        self._mx, self._ledger, self._arrays = mx, ledger, Arrays(mx)
        patches.wrap(mx.executor.Executor, "forward", ledger.after(self._forward))
        patches.wrap(mx.executor.Executor, "backward", ledger.after(self._backward))

    def _forward(self, _result: Any, executor: Any, /, *_: Any, **__: Any) -> None:
        if executor._group2ctx:
            if not hasattr(executor.handle, _CROSSINGS):
                setattr(executor.handle, _CROSSINGS, self._crossings_of(executor))
            for crossing in getattr(executor.handle, _CROSSINGS):
                self._ledger.add(crossing.source, crossing.target, crossing.size, GRAPH)

    def _backward(self, _result: Any, executor: Any, /, out_grads: Any = None, is_train: bool = True) -> None:
        if isinstance(out_grads, dict):
            out_grads = [out_grads[name] for name in executor._symbol.list_outputs()]
        given = [out_grads] if isinstance(out_grads, self._mx.nd.NDArray) else out_grads or ()
        for gradient, output in zip(given, executor.outputs):
            size = self._arrays.bytes(gradient.handle, gradient.shape)
            self._ledger.add(self._arrays.device(gradient.handle), self._arrays.device(output.handle), size, GRAPH)
        for crossing in getattr(executor.handle, _CROSSINGS, ()):
            if crossing.has_gradient:
                self._ledger.add(crossing.target, crossing.source, crossing.size, GRAPH)

    def _crossings_of(self, executor: Any) -> list[Crossing]:
        from numpy import dtype  # MXNet has imported it

        internals, arguments = executor._symbol.get_internals(), executor.arg_dict
        shapes = internals.infer_shape(**{name: array.shape for name, array in arguments.items()})[1]
        types = internals.infer_type(**{name: array.dtype for name, array in arguments.items()})[1]
        graph = graph_in(self._mx, internals)
        sizes = {
            (head[0], head[1]): prod(shape) * dtype(kind).itemsize
            for head, shape, kind in zip(graph.heads, shapes, types)
        }
        variables = {
            name: self._arrays.device(array.handle) for name, array in {**arguments, **executor.aux_dict}.items()
        }
        groups = {group: f"{place.device_type}/{place.device_id}" for group, place in executor._group2ctx.items()}
        trained = {name for name, gradient in executor.grad_dict.items() if gradient is not None}
        return [
            Crossing(source, target, sizes[output], has_gradient)
            for output, source, target, has_gradient in set(_crossings(graph, variables, groups, trained))
        ]


def _crossings(
    graph: SymbolGraph, variables: dict[str, str], groups: dict[str, str], trained: set[str]
) -> Iterator[tuple[tuple[int, int], str, str, bool]]:
    """An operator runs on its group's device, or else on that of its first input."""
    devices: list[str | None] = []
    has_gradient: list[bool] = []
    for node in graph.nodes:
        inherited = next(filter(None, (devices[entry[0]] for entry in node.inputs)), None)
        grouped = groups.get(node.attrs.get("__ctx_group__") or node.attrs.get("ctx_group") or "")
        device = variables.get(node.name) if node.op == "null" else grouped or inherited
        devices.append(device)
        has_gradient.append(node.name in trained or any(has_gradient[entry[0]] for entry in node.inputs))
        for producer, output, *_ in node.inputs:
            source = devices[producer]
            if source and device and source != device:
                yield (producer, output), source, device, has_gradient[producer]

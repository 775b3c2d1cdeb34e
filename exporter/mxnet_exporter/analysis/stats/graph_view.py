"""A timed graph as `/graph.json`, reports and metrics give it: each layer once, with all its calls summed."""

from __future__ import annotations

from collections import Counter
from typing import Iterable
from weakref import WeakKeyDictionary

from ...model.report import DeviceShare, Graph, GraphMemory, GraphNode
from ...model.window import BY_TIMER
from .graph import TimedGraph
from .rates import rates_of
from .snapshot import Snapshot

_MOST_CANDIDATES = 100
_BASIS = {"activations": "from shapes: every output, though MXNet reuses their memory"}
_TIMERS_PEAK, _PROFILERS_PEAK = "measured: every allocation", "measured: the profiler's own counter"
_known: WeakKeyDictionary[TimedGraph, list[GraphNode]] = WeakKeyDictionary()  # a graph never changes


def layers_of(graph: TimedGraph) -> list[GraphNode]:
    if graph not in _known:
        calls: dict[int, list[int]] = {}
        for index, layer in enumerate(graph.order.layers):
            calls.setdefault(layer, []).append(index)
        critical = graph.critical_path()
        names = {node.layer: node.same_as for node in graph.nodes if node.same_as}
        _known[graph] = [_layer(graph, indices, names, not critical.isdisjoint(indices)) for indices in calls.values()]
    return _known[graph]


def _layer(graph: TimedGraph, calls: list[int], names: dict[str, str], critical: bool) -> GraphNode:
    first = graph.nodes[calls[0]]
    forward, backward = (max((graph.doubts.get((index, way), ()) for index in calls), key=len) for way in (False, True))
    doubts = max(forward, backward, key=len)[:_MOST_CANDIDATES]
    by_device: dict[str, list[int]] = {}
    for index in calls:
        by_device.setdefault(graph.nodes[index].device or "", []).append(index)
    whole = _share(graph, calls)
    untimed = [graph.has_unplaced_fusion and time is None for time in (whole.forward_seconds, whole.backward_seconds)]
    layer = GraphNode(
        first.layer,
        first.operator,
        [names.get(name, name) for name in first.inputs],
        first.input_shapes,
        whole.forward_seconds,
        whole.backward_seconds,
        not doubts and not any(untimed),
        list(dict.fromkeys(graph.layer_of(other).layer for other in doubts)),
        first.device if len(by_device) == 1 else None,
        critical,
        whole.memory_bytes,
        sum(graph.nodes[index].calls for index in calls),
        not forward and not untimed[0],
        {device: _share(graph, own) for device, own in by_device.items()} if len(by_device) > 1 else {},
        first.fused,
    )
    _add_rates(layer, graph, calls)
    return layer


def _add_rates(layer: GraphNode, graph: TimedGraph, calls: list[int]) -> None:
    nodes, rates = [graph.nodes[index] for index in calls], rates_of(graph)
    layer.forward_flops = _known_sum(node.forward_work.flops for node in nodes if node.forward_work)
    layer.backward_flops = _known_sum(node.backward_work.flops for node in nodes if node.backward_work)
    own = [rates[index, way] for index in calls for way in (False, True) if (index, way) in rates]
    layer.spare_seconds = _known_sum(rate.spare_seconds for rate in own)
    layer.flops_per_second = _per_second([(rate.work.flops, rate.seconds) for rate in own])
    if not layer.flops_per_second:
        layer.bytes_per_second = _per_second([(rate.work.bytes, rate.seconds) for rate in own])


def _known_sum(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _per_second(amounts: list[tuple[float | None, float]]) -> float | None:
    total = _known_sum(amount for amount, _ in amounts)
    return total / sum(seconds for amount, seconds in amounts if amount) if total else None


def _share(graph: TimedGraph, calls: list[int]) -> DeviceShare:
    memory: Counter[str] = Counter()
    for index in calls:
        memory.update(graph.nodes[index].memory())
    return DeviceShare(_total(graph, calls, backward=False), _total(graph, calls, backward=True), dict(memory))


def shares_of(layer: GraphNode) -> dict[str, DeviceShare]:
    """By device, also for a layer that runs on one."""
    whole = DeviceShare(layer.forward_seconds, layer.backward_seconds, layer.memory_bytes)
    return layer.by_device or ({layer.device: whole} if layer.device else {})


def _total(graph: TimedGraph, calls: list[int], backward: bool) -> float | None:
    known = [time for time in (graph.mean(index, backward) for index in calls) if time is not None]
    return sum(known) * (len(calls) / len(known) if graph.in_stretches else 1) if known else None


def view_of(graph: TimedGraph, peak_bytes: int | None = None) -> Graph:
    layers = layers_of(graph)
    sums: Counter[str] = Counter()
    for layer in layers:
        sums.update(layer.memory_bytes)
    memory = [GraphMemory(kind, size, _BASIS.get(kind, "measured: the live arrays")) for kind, size in sums.items()]
    if memory and peak_bytes is not None:
        memory += [
            GraphMemory("remainder", peak_bytes - sum(sums.values()), "workspace, data and other arrays, less reuse"),
            GraphMemory("profiler peak", peak_bytes, _TIMERS_PEAK if BY_TIMER in graph.methods else _PROFILERS_PEAK),
        ]
    return Graph(
        nodes=layers,
        phase=graph.phase or None,
        shape=graph.shape or None,
        steps=graph.steps,
        attributed_share=graph.attributed_share,
        update_seconds=graph.update_seconds / graph.steps if graph.steps else None,
        memory=memory,
        methods=list(graph.methods),
    )


def live_view(snapshot: Snapshot, phase: str | None = None) -> Graph | None:
    """With the recent peak on the graph's devices, if every allocation was seen."""
    graph = snapshot.graphs.latest(phase)
    if graph is None:
        return None
    devices = {node.device for node in graph.nodes}
    peaks = [memory.peak for device, memory in snapshot.totals.memory.items() if device in devices]
    return view_of(graph, sum(peaks) if peaks and snapshot.latest.memory_complete else None)

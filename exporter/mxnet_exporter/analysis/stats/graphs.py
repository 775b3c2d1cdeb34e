"""The last few networks of a live run, by phase and input shape."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from typing import NamedTuple, Sequence

from msgspec import structs

from ...model.kinds import is_update
from ...model.records import Call
from ...model.shapes import shape_class
from ...model.window import BY_ORDER, TRAIN, LayerMap, LayerTimes, Node
from .engine_steps import EngineStep
from .graph import TimedGraph
from .placement import Placement, is_network_work, place_by_order, place_serialized

_MOST_GRAPHS = 40
_ROUND_SECONDS = 2.0
_MOST_STEPS_BY_ORDER, _STEPS_BY_ORDER_AT_ONCE = 50, 3
_MOST_NODES = 100_000  # in all of them


class Graphs(NamedTuple):
    all: tuple[TimedGraph, ...] = ()  # the most recently measured last
    unfinished: TimedGraph | None = None  # one that is being timed a stretch at a time, and is not shown yet

    def with_times(self, times: LayerTimes, now: float) -> Graphs:
        """They replace all that was known of their phase."""
        old = self.latest(times.phase)
        if old is None:
            graph = TimedGraph(times.nodes, times.phase, times.shape)
        elif times.method == BY_ORDER and _has_nodes(old, times.nodes):
            return self
        else:
            graph = old if _has_edges(old, times.nodes) else TimedGraph(times.nodes, old.phase, old.shape)
        others = [other for other in self.all if other.phase != times.phase]
        return Graphs((*others, graph.timed(times, now))[-_MOST_GRAPHS:])

    def with_steps(self, steps: Sequence[EngineStep], now: float) -> Graphs:
        """Traced ones, for the graphs whose times are known only by the order of the calls."""
        graphs = list(self.all)
        for step in steps[-_STEPS_BY_ORDER_AT_ONCE:]:
            for at, graph in enumerate(graphs):
                if graph.phase == step.step.phase and graph.methods == (BY_ORDER,):
                    graph = graph.restarted() if graph.steps >= _MOST_STEPS_BY_ORDER else graph
                    graph = graph.plus(step.calls, place_by_order(step.calls, graph.order))
                    graphs[at] = graph.measured(graph.nodes, graph.methods, now)
        return self._replace(all=tuple(graphs))

    def plus(self, layer_map: LayerMap, calls: Sequence[Call], now: float) -> tuple[Graphs, list[Placement]]:
        """For a spool of format 1. `calls` are in order of their start, and may go beyond the map."""
        starts = [call.start for call in calls]

        def between(start: int, end: int) -> Sequence[Call]:
            return calls[bisect_left(starts, start) : bisect_right(starts, end)]

        own = between(layer_map.start, layer_map.end)
        if not own and not layer_map.continues:
            return self._replace(unfinished=None), []
        # Clipping the gradients, and an optimizer made of ordinary operators, are no work of the network's.
        updates = {
            id(call): call
            for interval in layer_map.updates
            for call in between(*interval)
            if is_network_work(call.name) or is_update(call.name)
        }
        own = [call for call in own if id(call) not in updates]
        if layer_map.continues and not (self.unfinished and _has_nodes(self.unfinished, layer_map.nodes)):
            return self._replace(unfinished=None), []
        first = self.unfinished if layer_map.continues and self.unfinished else layer_map
        alike = [graph for graph in self.all if (graph.phase, graph.shape) == (first.phase, first.shape)]
        shown = next((graph for graph in alike if _has_nodes(graph, layer_map.nodes)), None)
        earlier = self.unfinished if layer_map.continues else shown
        graph = _resumed(earlier or TimedGraph(layer_map.nodes, layer_map.phase, layer_map.shape), layer_map, now)
        placements = place_serialized(layer_map, own, graph.order)
        graph = graph.plus(own, placements, updates.values(), steps=not layer_map.continues)
        if layer_map.unfinished:
            return self._replace(unfinished=graph), placements
        kept = [graph]
        for other in reversed(self.all):
            if other is not shown and sum(len(one.nodes) for one in (other, *kept)) <= _MOST_NODES:
                kept.insert(0, other)
        return Graphs(tuple(kept[-_MOST_GRAPHS:])), placements

    def find(self, phase: str, shape: str | None = None) -> TimedGraph | None:
        """The latest graph for such an input, or for any, unless two different networks take it."""
        found = [graph for graph in self.all if graph.phase == phase]
        found = [graph for graph in found if shape is None or shape_class(graph.shape) == shape_class(shape)]
        exact = [graph for graph in found if graph.shape == shape] or found
        is_one_network = all(_lives_on_in(graph, exact[-1].nodes) for graph in exact[:-1])
        return exact[-1] if exact and is_one_network else None

    def latest(self, phase: str | None = None) -> TimedGraph | None:
        """With no phase given: that of training, or else any."""
        found = [graph for graph in self.all if graph.phase == (phase or TRAIN)] or ([] if phase else self.all)
        # An epoch's short last batch may be in a round too, and is not what the network usually takes.
        last_round = [graph for graph in reversed(found) if found[-1].measured_at - graph.measured_at < _ROUND_SECONDS]
        return max(last_round, key=lambda graph: graph.steps, default=None)


def _has_nodes(graph: TimedGraph, nodes: Sequence[Node]) -> bool:
    return [(node.layer, node.operator) for node in graph.nodes] == [(node.layer, node.operator) for node in nodes]


def _has_edges(graph: TimedGraph, nodes: Sequence[Node]) -> bool:
    return _has_nodes(graph, nodes) and all(old.inputs == new.inputs for old, new in zip(graph.nodes, nodes))


def _lives_on_in(graph: TimedGraph, nodes: Sequence[Node]) -> bool:
    names = {node.layer for node in graph.nodes}
    return len(names.intersection(node.layer for node in nodes)) >= 0.8 * len(names)


def _resumed(graph: TimedGraph, layer_map: LayerMap, now: float) -> TimedGraph:
    nodes = layer_map.nodes
    if layer_map.continues:
        nodes = list(map(_completed, nodes, graph.nodes))
    elif layer_map.opens_round or graph.steps >= 3:
        graph = graph.restarted()
    return graph.measured(nodes, layer_map.methods, now)


def _completed(node: Node, earlier: Node) -> Node:
    """A step shows the shapes only of the stretch that it timed."""
    shapes = [new or old for new, old in zip(node.input_shapes, earlier.input_shapes)]
    return structs.replace(
        node, input_shapes=shapes, activation_bytes=node.activation_bytes or earlier.activation_bytes
    )

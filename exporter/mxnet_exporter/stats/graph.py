"""Networks with their nodes' times."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from typing import Iterable, NamedTuple, Sequence

from ..pacing import paced
from ..read.records import Call
from ..window import TRAIN, LayerMap, Node
from .baselines import shape_class
from .excess import Excess
from .kinds import BACKWARD, is_update
from .order import Order
from .placement import Placement, is_network_work, place_serialized

_MOST_GRAPHS = 8


class NodeTime(NamedTuple):
    forward: float | None
    backward: float | None
    candidates: frozenset[int]  # empty where exact


class TimedGraph:
    """A network, and its nodes' times as means over the steps added."""

    def __init__(self, nodes: Sequence[Node], phase: str = "", shape: str = "") -> None:
        self.nodes, self.phase, self.shape = nodes, phase, shape
        self.order = Order(nodes)
        self.measured_at = 0.0
        self.shortest: dict[tuple[int, bool], float] = {}  # ever: the reference for a slowdown
        self.restart()

    def restart(self) -> None:
        self.steps = 0
        self.work_seconds = self.exact_seconds = self.update_seconds = 0.0
        self.latest_shortest: dict[tuple[int, bool], float] = {}
        self._sums: dict[tuple[int, bool], list[float]] = {}
        self._doubts: dict[int, frozenset[int]] = {}

    def add_step(self, calls: Sequence[Call], placements: Iterable[Placement]) -> None:
        self.steps += 1
        self.work_seconds += sum(call.duration for call in calls if is_network_work(call.name)) / 1e6
        self.update_seconds += sum(call.duration for call in calls if is_update(call.name)) / 1e6
        step: defaultdict[tuple[int, bool], float] = defaultdict(float)
        groups: dict[tuple[str, str], list[Placement]] = {}
        for placement in paced(placements):
            if len(placement.candidates) == 1:
                step[placement.candidates[0], placement.backward] += placement.call.duration / 1e6
                self.exact_seconds += placement.call.duration / 1e6
            else:
                groups.setdefault((placement.call.name, placement.call.device), []).append(placement)
        for key, seconds in step.items():
            self.latest_shortest[key] = min(seconds, self.latest_shortest.get(key, seconds))
            self.shortest[key] = min(seconds, self.shortest.get(key, seconds))
        for alike in groups.values():
            self._share_out(alike, step)
        for key, seconds in step.items():
            total = self._sums.setdefault(key, [0.0, 0])
            total[0] += seconds
            total[1] += 1

    def _share_out(self, placements: list[Placement], step: dict[tuple[int, bool], float]) -> None:
        """Nodes that could have swapped calls form a group, and each gets the group's mean."""
        groups: list[tuple[set[int], int]] = []
        for placement in paced(placements, 4):
            members, duration = set(placement.candidates), placement.call.duration
            if groups and groups[-1][0] & members:
                earlier, so_far = groups.pop()
                members, duration = members | earlier, duration + so_far
            groups.append((members, duration))
        for members, duration in groups:
            group = frozenset(members)
            for index in members:
                step[index, placements[0].backward] += duration / 1e6 / len(members)
                known = self._doubts.get(index)
                self._doubts[index] = group if known is None else known if group <= known else known | group

    def time_of(self, index: int) -> NodeTime:
        forward, backward = (self._sums.get((index, way)) for way in (False, True))
        return NodeTime(
            forward[0] / forward[1] if forward else None,
            backward[0] / backward[1] if backward else None,
            self._doubts.get(index, frozenset()),
        )

    def seconds_of(self, index: int) -> float:
        time = self.time_of(index)
        return (time.forward or 0.0) + (time.backward or 0.0)

    @property
    def attributed_share(self) -> float | None:
        return self.exact_seconds / self.work_seconds if self.work_seconds else None

    def critical_path(self) -> set[int]:
        """The chain of dependent nodes that takes longest."""
        lengths: list[float] = []
        for index in paced(range(len(self.nodes))):
            lengths.append(self.seconds_of(index) + max((lengths[p] for p in self.order.parents[index]), default=0))
        path: set[int] = set()
        choices = list(reversed(range(len(lengths)))) if any(lengths) else []
        while choices:
            longest = max(choices, key=lengths.__getitem__)
            path.add(longest)
            choices = self.order.parents[longest]
        return path

    def culprit(self, excess: Excess, trigger: float) -> Node | None:
        """The node behind a slowdown, if only one can be."""
        candidates = self.order.callers_on(excess.operator, excess.device)
        by_position = self.order.candidates_of(excess.operator, excess.device, excess.positions)
        if len(candidates) == 1 and excess.positions <= 1:
            return self.nodes[candidates[0]]
        if excess.position is not None and by_position and len(by_position[excess.position]) == 1:
            return self.nodes[by_position[excess.position][0]]
        keys = [(index, excess.operator.startswith(BACKWARD)) for index in candidates]
        slowed = [
            key[0]
            for key in keys
            if key in self.latest_shortest
            and self.latest_shortest[key] >= trigger * self.shortest[key]
            and self.latest_shortest[key] - self.shortest[key] >= 0.25 * (excess.ratio - 1) * excess.baseline
        ]
        return self.nodes[slowed[0]] if len(slowed) == 1 else None


class Graphs:
    """The last few networks of a live run, by phase and input shape."""

    def __init__(self) -> None:
        self.all: list[TimedGraph] = []  # the most recently measured last
        self._calls: list[Call] = []

    def add(
        self, calls: list[Call], layer_maps: Iterable[LayerMap], mapping: bool, now: float
    ) -> list[tuple[TimedGraph, list[Placement]]]:
        """A serialized step may span windows, so its calls are held until its map comes."""
        layer_maps = list(layer_maps)
        if not layer_maps and not mapping:
            self._calls = []
            return []
        held = sorted(self._calls + calls, key=lambda call: call.start)
        self._calls = held[-100_000:] if mapping else []
        starts = [call.start for call in held]
        results = []
        for layer_map in layer_maps:
            own = held[bisect_left(starts, layer_map.start) : bisect_right(starts, layer_map.end)]
            if own:
                graph = self._graph_for(layer_map, now)
                placements = place_serialized(layer_map, own, graph.order)
                graph.add_step(own, placements)
                results.append((graph, placements))
        return results

    def _graph_for(self, layer_map: LayerMap, now: float) -> TimedGraph:
        structure = [(node.layer, node.operator) for node in layer_map.nodes]
        for graph in self.all:
            same_input = (graph.phase, graph.shape) == (layer_map.phase, layer_map.shape)
            if same_input and structure == [(node.layer, node.operator) for node in graph.nodes]:
                self.all.remove(graph)
                graph.nodes = layer_map.nodes
                if graph.steps >= 3:
                    graph.restart()
                break
        else:
            graph = TimedGraph(layer_map.nodes, layer_map.phase, layer_map.shape)
        graph.measured_at = now
        self.all = [*self.all[1 - _MOST_GRAPHS :], graph]
        return graph

    def find(self, phase: str, shape: str) -> TimedGraph | None:
        """The latest graph for such an input, unless two different networks take it."""
        wanted = (phase, shape_class(shape))
        found = [graph for graph in self.all if (graph.phase, shape_class(graph.shape)) == wanted]
        exact = [graph for graph in found if graph.shape == shape] or found
        layers = [{node.layer for node in graph.nodes} for graph in exact]
        one_network = exact and all(len(names & layers[-1]) >= 0.8 * len(names) for names in layers)
        return exact[-1] if one_network else None

    def latest(self, phase: str | None = None) -> TimedGraph | None:
        """With no phase given: that of training, or else any."""
        found = [graph for graph in self.all if graph.phase == (phase or TRAIN)] or ([] if phase else self.all)
        return found[-1] if found else None

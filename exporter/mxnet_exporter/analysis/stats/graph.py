"""A network with the times of its layers."""

from __future__ import annotations

import copy
from collections import Counter
from typing import Iterable, Sequence, Tuple

from ...model.kinds import FUSED, is_update
from ...model.records import Call
from ...model.window import BY_ORDER, LayerTimes, Node
from .order import Order
from .placement import Placement, is_network_work

Pass = Tuple[int, bool]  # a node, and whether it is its gradient


class TimedGraph:
    """Times are means over the steps added. It is never changed: adding a step gives a new one."""

    def __init__(self, nodes: Sequence[Node], phase: str = "", shape: str = "") -> None:
        self.nodes, self.phase, self.shape = nodes, phase, shape
        self.order = Order(nodes)
        self.methods: Sequence[str] = (BY_ORDER,)
        self.measured_at = 0.0
        self._forget_times()

    def _forget_times(self) -> None:
        self.steps = 0
        self.in_stretches = False  # timed a stretch at a time, so that a call here and there may have been missed
        self.has_unplaced_fusion = False  # so a node without a time may have run in a fused kernel
        self.work_seconds = self.exact_seconds = self.update_seconds = 0.0
        self.doubts: dict[Pass, Sequence[int]] = {}  # the nodes with which it shares its time
        self._sums: dict[Pass, tuple[float, int]] = {}

    def restarted(self) -> TimedGraph:
        graph = copy.copy(self)
        graph._forget_times()
        return graph

    def measured(self, nodes: Sequence[Node], methods: Sequence[str], now: float) -> TimedGraph:
        """`nodes` are the same ones, with the shapes and the memory that they have now."""
        graph = copy.copy(self)
        graph.nodes, graph.methods, graph.measured_at = nodes, methods, now
        return graph

    def timed(self, times: LayerTimes, now: float) -> TimedGraph:
        """With the timer's figures in place of its own."""
        graph = self.restarted().measured(times.nodes, (times.method,), now)
        graph.steps, graph.shape = times.steps, times.shape
        graph.work_seconds, graph.update_seconds = times.work_seconds * times.steps, times.update_seconds * times.steps
        passes = ((False, times.forward), (True, times.backward))
        graph._sums = {(at, of): (one, 1) for of, own in passes for at, one in enumerate(own) if one is not None}
        graph.exact_seconds = sum(seconds for seconds, _ in graph._sums.values()) * times.steps
        for shared in times.shared:
            for index in shared.nodes:
                graph._sums[index, True] = (graph.mean(index, True) or 0.0) + shared.seconds / len(shared.nodes), 1
                graph.doubts[index, True] = shared.nodes
        return graph

    def plus(
        self, calls: Sequence[Call], placements: Sequence[Placement], updates: Iterable[Call] = (), steps: int = 1
    ) -> TimedGraph:
        """`updates` are calls that belong to the optimizer, whatever their names."""
        graph = copy.copy(self)
        graph.steps += steps
        graph.in_stretches |= not steps
        graph.work_seconds += sum(call.duration for call in calls if is_network_work(call.name)) / 1e6
        graph.update_seconds += sum(call.duration for call in calls if is_update(call.name)) / 1e6
        graph.update_seconds += sum(call.duration for call in updates) / 1e6
        placed = {id(placement.call) for placement in placements}
        graph.has_unplaced_fusion |= any(call.name == FUSED and id(call) not in placed for call in calls)
        graph.doubts, graph._sums = dict(self.doubts), dict(self._sums)
        graph._add(placements)
        return graph

    def _add(self, placements: Iterable[Placement]) -> None:
        step: dict[Pass, float] = {}
        groups: dict[int, Placement] = {}  # by the id of their candidates, which a group's calls share
        shared: Counter[int] = Counter()
        for placement in placements:
            if len(placement.candidates) == 1:
                key = (placement.candidates[0], placement.backward)
                step[key] = step.get(key, 0.0) + placement.call.duration / 1e6
            else:
                groups[id(placement.candidates)] = placement
                shared[id(placement.candidates)] += placement.call.duration
        self.exact_seconds += sum(step.values())
        for identity, (_, members, backward) in groups.items():  # each node gets its group's mean
            seconds, certain = shared[identity] / 1e6, self.only_layer(members) is not None
            self.exact_seconds += seconds * certain
            for index in members:
                step[index, backward] = step.get((index, backward), 0.0) + seconds / len(members)
                if not certain:
                    self.doubts[index, backward] = max(self.doubts.get((index, backward), ()), members, key=len)
        for key, seconds in step.items():
            total, count = self._sums.get(key, (0.0, 0))
            self._sums[key] = (total + seconds, count + 1)

    def layer_of(self, index: int) -> Node:
        return self.nodes[self.order.layers[index]]

    def only_layer(self, candidates: Sequence[int]) -> Node | None:
        """The layer of which all these nodes are calls, if there is one."""
        return self.layer_of(candidates[0]) if len({self.order.layers[index] for index in candidates}) == 1 else None

    def mean(self, index: int, backward: bool) -> float | None:
        total, count = self._sums.get((index, backward), (0.0, 0))
        return total / count if count else None

    def seconds_of(self, index: int) -> float:
        return (self.mean(index, False) or 0.0) + (self.mean(index, True) or 0.0)

    @property
    def attributed_share(self) -> float | None:
        return min(self.exact_seconds / self.work_seconds, 1.0) if self.work_seconds else None

    def critical_path(self) -> set[int]:
        """The chain of dependent nodes that takes longest."""
        lengths: list[float] = []
        for index, parents in enumerate(self.order.parents):
            lengths.append(self.seconds_of(index) + max((lengths[parent] for parent in parents), default=0))
        path: set[int] = set()
        choices = list(reversed(range(len(lengths)))) if any(lengths) else []
        while choices:
            longest = max(choices, key=lengths.__getitem__)
            path.add(longest)
            choices = self.order.parents[longest]
        return path

"""Which nodes a call can belong to, going only by the order that dependencies force."""

from __future__ import annotations

from typing import Iterable, Mapping, Sequence

from ...model.kinds import BACKWARD, gradient_operator
from ...model.window import Node

_REMEMBERED = 512  # calls of one operator whose order is followed exactly; this keeps the work linear


class Order:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._devices = [node.device for node in nodes]
        index_of = {node.layer: index for index, node in enumerate(nodes)}
        self.parents = [
            [index_of[name] for name in node.inputs if index_of.get(name, index) < index]
            for index, node in enumerate(nodes)
        ]
        # A layer that runs several times in a step has a node for each call. This leads from each to the first.
        self.layers = [index_of.get(node.same_as or node.layer, index) for index, node in enumerate(nodes)]
        self.callers: dict[str, list[int]] = {}  # by the name in the trace
        has_gradient: list[bool] = []
        for index, node in enumerate(nodes):
            has_gradient.append(node.has_parameters or any(has_gradient[parent] for parent in self.parents[index]))
            self.callers.setdefault(node.operator, []).append(index)
            if has_gradient[index]:
                self.callers.setdefault(gradient_operator(node.operator), []).append(index)
        self._known: dict[tuple[str, str | None], list[Sequence[int]]] = {}

    def callers_on(self, operator: str, device: str | None) -> list[int]:
        return [
            index for index in self.callers.get(operator, ()) if not device or self._devices[index] in (None, device)
        ]

    def candidates_of(self, operator: str, device: str | None, calls: int) -> list[Sequence[int]] | None:
        """For each of a step's calls of this operator, in order; None if their number is not the graph's."""
        if (operator, device) not in self._known:
            nodes = self.callers_on(operator, device)
            if not nodes or len(nodes) != calls:
                return None
            self._known[operator, device] = self.candidates(nodes, operator)
        found = self._known[operator, device]
        return found if len(found) == calls else None

    def candidates(self, nodes: Sequence[int], operator: str) -> list[Sequence[int]]:
        """For each position among these nodes' calls, the group of nodes that can swap places there."""
        places = self.places(nodes, operator)
        positions: list[Sequence[int]] = []
        group: list[int] = []
        end = 0
        for index in sorted(nodes, key=lambda index: places[index].start):
            group.append(index)
            end = max(end, places[index].stop)
            if len(positions) + len(group) == end:
                positions += [tuple(sorted(group))] * len(group)
                group = []
        return positions

    def places(self, nodes: Sequence[int], operator: str) -> dict[int, range]:
        """For each of these nodes, the positions among their calls at which it can run."""
        among, first, last = set(nodes), min(nodes), max(nodes)  # every path between them lies in this span
        parents = {index: [one for one in self.parents[index] if one >= first] for index in range(first, last + 1)}
        children: dict[int, list[int]] = {index: [] for index in parents}
        for index, own in parents.items():
            for parent in own:
                children[parent].append(index)
        before = _count_reachable(among, parents, parents)
        after = _count_reachable(among, reversed(children), children)
        if operator.startswith(BACKWARD):
            before, after = after, before
        return {index: range(before[index], len(nodes) - after[index]) for index in nodes}


def _count_reachable(among: set[int], order: Iterable[int], links: Mapping[int, Sequence[int]]) -> dict[int, int]:
    """How many of `among` each of them reaches, or a few less in a very wide graph. `order` puts links first.

    What a node reaches is a set of bits for the last few that were visited, and a plain count for earlier ones.
    """
    reached: dict[int, tuple[int, int, int]] = {}  # the number of the lowest bit, the count below it, and the bits
    counts: dict[int, int] = {}
    for index in order:
        lowest, below, bits = max(len(counts) - _REMEMBERED, 0), 0, 0
        for link in links[index]:
            its_lowest, its_below, its_bits = reached[link]
            shift = min(lowest - its_lowest, _REMEMBERED + 1)
            below = max(below, its_below + (_count(its_bits & ((1 << shift) - 1)) if shift else 0))
            bits |= its_bits >> shift
        if index in among:
            counts[index] = below + _count(bits)
            bits |= 1 << (len(counts) - 1 - lowest)
        reached[index] = (lowest, below, bits)
    return counts


def _count(bits: int) -> int:
    return bin(bits).count("1")

"""Which nodes a call can belong to, going only by the order that dependencies force."""

from __future__ import annotations

from typing import Iterable, Sequence

from ..pacing import breathe, paced
from ..window import Node
from .kinds import BACKWARD, gradient_operator


class Order:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        index_of = {node.layer: index for index, node in enumerate(nodes)}
        self.parents = [
            [index_of[name] for name in node.inputs if index_of.get(name, index) < index]
            for index, node in enumerate(nodes)
        ]
        # Sets of nodes, as bits.
        self._before = [0] * len(nodes)
        self._after = [0] * len(nodes)
        for index in paced(range(len(nodes))):
            for parent in self.parents[index]:
                self._before[index] |= self._before[parent] | 1 << parent
        for index in paced(reversed(range(len(nodes)))):
            for parent in self.parents[index]:
                self._after[parent] |= self._after[index] | 1 << index
        trained = _bits(index for index, node in enumerate(nodes) if node.has_parameters)
        self.callers: dict[str, list[int]] = {}  # by the name in the trace
        for index, node in enumerate(nodes):
            self.callers.setdefault(node.operator, []).append(index)
            if (self._before[index] | 1 << index) & trained:
                self.callers.setdefault(gradient_operator(node.operator), []).append(index)
        self._known: dict[tuple[str, str | None], list[list[int]]] = {}

    def callers_on(self, operator: str, device: str | None) -> list[int]:
        return [
            index
            for index in self.callers.get(operator, ())
            if not device or self._nodes[index].device in (None, device)
        ]

    def candidates_of(self, operator: str, device: str | None, calls: int) -> list[list[int]] | None:
        """For each of a step's calls of this operator, in order; None if their number is not the graph's."""
        if (operator, device) not in self._known:
            if operator not in self.callers:
                return None
            self._known[operator, device] = self.candidates(self.callers_on(operator, device), operator)
        found = self._known[operator, device]
        return found if len(found) == calls else None

    def candidates(self, nodes: Sequence[int], operator: str) -> list[list[int]]:
        """For each position among these nodes' calls, the nodes that can run there."""
        earlier, later = (self._after, self._before) if operator.startswith(BACKWARD) else (self._before, self._after)
        among = _bits(nodes)
        positions: list[list[int]] = [[] for _ in nodes]
        for index in nodes:
            breathe()
            for position in range(_count(earlier[index] & among), len(nodes) - _count(later[index] & among)):
                positions[position].append(index)
        return positions


def _bits(indices: Iterable[int]) -> int:
    return sum(1 << index for index in indices)


def _count(bits: int) -> int:
    return bin(bits).count("1")

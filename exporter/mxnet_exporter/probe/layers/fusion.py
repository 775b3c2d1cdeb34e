"""Finds the operators that MXNet fused in a hybridized block. It tells only by what a hook is shown.

A fused kernel is named after its operators, as in `elemwise_add_relu_`, and its members are shown no more.
"""

from __future__ import annotations

import re
from collections import Counter
from itertools import islice
from typing import Iterable, Iterator, NamedTuple, Sequence

from ...model.kinds import FUSED
from ...model.symbol import Member, Subgraph, SymbolGraph, SymbolNode
from .events import Output

_FUSED_OUTPUT = re.compile(r"(.+_)_(?:output)?(\d*)")
_MOST_READY = 2000  # nodes among which one kernel's members are sought, which keeps the work linear
_UNKNOWN_OUTPUT = 10**6


class _Call(NamedTuple):
    name: str
    is_fused: bool
    outputs: list[Output]


def fused_name(output: Output) -> tuple[str, int] | None:
    """The kernel's name, and which of its outputs this is."""
    match = _FUSED_OUTPUT.fullmatch(output.name) if output.operator in (FUSED, None) else None
    return (match[1], int(match[2] or 0)) if match else None


def operators_in(name: str, known: Iterable[str]) -> Counter[str]:
    """Those of `known` that a kernel's name lists."""
    choices = "|".join(map(re.escape, sorted(known, key=lambda operator: (-len(operator), operator))))
    return Counter(re.findall(f"({choices})_(?!scalar)", name) if choices else ())


def as_it_ran(graph: SymbolGraph, outputs: Sequence[Output]) -> SymbolGraph:
    """In the order of the calls, with one node for each fused kernel whose members were found."""
    if not any(output.operator == FUSED for output in outputs):
        return graph
    by_name: dict[str, list[int]] = {}
    for index, node in reversed(list(enumerate(graph.nodes))):
        by_name.setdefault(node.name, []).append(index)
    calls = list(_calls(outputs, by_name))
    operators = {node.op for node in graph.nodes}
    wanted = {name: operators_in(name, operators) for name in {call.name for call in calls if call.is_fused}}
    shown, fusible = Counter(call.name for call in calls), set().union(*wanted.values())
    hidden = {index for name, indices in by_name.items() if shown[name] < len(indices) for index in indices}
    progress, rebuilt = _Progress(graph, hidden, fusible), _Rebuilt(graph)
    for call in calls:
        if call.is_fused:
            members = progress.members(wanted[call.name])
            rebuilt.add_fused(call, members)
        else:
            waiting = by_name[call.name]
            while waiting and waiting[-1] in progress.ran:
                waiting.pop()
            members = waiting[-1:]
            rebuilt.add(members)
        progress.run(members)
    return rebuilt.whole()


def _calls(outputs: Sequence[Output], names: dict[str, list[int]]) -> Iterator[_Call]:
    call = None
    for output in outputs:
        fused = fused_name(output)
        name = fused[0] if fused else output.name.rpartition("_")[0]
        while not fused and name and name not in names:
            name = name.rpartition("_")[0]
        if call and call.name == name and call.outputs[0].name != output.name:
            call.outputs.append(output)
        elif name:
            if call:
                yield call
            call = _Call(name, bool(fused), [output])
    if call:
        yield call


class _Progress:
    """Which hidden nodes could be in the next kernel: those that wait for no node that is still to be shown."""

    def __init__(self, graph: SymbolGraph, hidden: set[int], fusible: set[str]) -> None:
        self.ran: set[int] = set()
        self._nodes, self._hidden = graph.nodes, hidden
        self._parents: list[set[int]] = []
        self._children: list[list[int]] = [[] for _ in graph.nodes]
        self._ready: set[int] = set()
        self._passed: set[int] = set()
        twins: dict[object, int] = {}  # MXNet computes equal expressions once
        first: list[int] = []
        for index, node in enumerate(graph.nodes):
            inputs = tuple((first[entry[0]], entry[1]) for entry in node.inputs)
            twin = twins.setdefault((node.op, inputs, repr(node.attrs)), index) if inputs else index
            first.append(twin if index in hidden else index)
            self._parents.append({parent for parent, _ in inputs})
            for parent in self._parents[index]:
                self._children[parent].append(index)
        self._candidates = {index for index in hidden if first[index] == index and graph.nodes[index].op in fusible}
        self._awaited = list(map(len, self._parents))
        self._pass([index for index in hidden if not self._parents[index]])

    def _pass(self, indices: Iterable[int]) -> None:
        waiting = list(indices)
        while waiting:
            index = waiting.pop()
            if index in self._passed:
                continue
            self._passed.add(index)
            if index in self._candidates and index not in self.ran:
                self._ready.add(index)
            for child in self._children[index]:
                self._awaited[child] -= 1
                if not self._awaited[child] and child in self._hidden:
                    waiting.append(child)

    def run(self, indices: Sequence[int]) -> None:
        self.ran.update(indices)
        self._ready.difference_update(indices)
        self._pass(indices)

    def members(self, wanted: Counter[str]) -> list[int]:
        """A connected group with just these operators, or else the start of a larger one. Empty if there is none."""
        groups = list(self._groups())
        whole = (group for group in groups if Counter(self._nodes[index].op for index in group) == wanted)
        return next(whole, None) or next(filter(None, (self._start_of(group, wanted) for group in groups)), [])

    def _groups(self) -> Iterator[list[int]]:
        ready = sorted(islice(self._ready, _MOST_READY))
        left = set(ready)
        for first in ready:
            if first in left:
                left.remove(first)
                group = [first]
                for index in group:
                    neighbours = left.intersection((*self._parents[index], *self._children[index]))
                    left -= neighbours
                    group += neighbours
                yield sorted(group)

    def _start_of(self, group: list[int], wanted: Counter[str]) -> list[int]:
        left = wanted.copy()
        taken: set[int] = set()
        for index in group:
            if left[self._nodes[index].op] and self._parents[index] & self._ready <= taken:
                left[self._nodes[index].op] -= 1
                taken.add(index)
        return [] if +left else sorted(taken)


class _Rebuilt:
    def __init__(self, graph: SymbolGraph) -> None:
        self._graph = graph
        self._nodes: list[SymbolNode] = []
        self._places: dict[int, tuple[int, int | None]] = {}  # each old node's new one, and in a kernel, its output

    def _entry(self, entry: Sequence[int]) -> list[int]:
        place, output = self._places[entry[0]]
        return [place, entry[1] if output is None else output]

    def add(self, indices: Iterable[int]) -> None:
        """With what they depend on, if that is missing."""
        missing: set[int] = set()
        waiting = list(indices)
        while waiting:
            index = waiting.pop()
            if index not in self._places and index not in missing:
                missing.add(index)
                waiting += (entry[0] for entry in self._graph.nodes[index].inputs)
        for index in sorted(missing):
            node = self._graph.nodes[index]
            self._places[index] = (len(self._nodes), None)
            self._nodes.append(SymbolNode(node.op, node.name, list(map(self._entry, node.inputs)), node.attrs))

    def add_fused(self, call: _Call, members: Sequence[int]) -> None:
        if not members:
            return
        nodes, inside = [self._graph.nodes[index] for index in members], set(members)
        entries = [entry for node in nodes for entry in node.inputs if entry[0] not in inside]
        self.add(entry[0] for entry in entries)
        inputs = [list(entry) for entry in dict.fromkeys(tuple(self._entry(entry)) for entry in entries)]
        # Which member gives which output is not told, but as a rule they all have one shape.
        alike = len({tuple(output.shape) for output in call.outputs if output.shape is not None}) <= 1
        self._places.update(dict.fromkeys(members, (len(self._nodes), 0 if alike else _UNKNOWN_OUTPUT)))
        subgraph = Subgraph([Member(node.op, node.name) for node in nodes])
        self._nodes.append(SymbolNode(FUSED, call.name, inputs, subgraphs=[subgraph]))

    def whole(self) -> SymbolGraph:
        self.add(range(len(self._graph.nodes)))
        return SymbolGraph(self._nodes, list(map(self._entry, self._graph.heads)))

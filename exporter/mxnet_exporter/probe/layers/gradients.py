"""Finds the nodes behind the gradient calls that a hook was shown."""

from __future__ import annotations

import heapq
from collections import Counter
from math import inf
from typing import Iterator, Mapping, Sequence

from ...model.kinds import BACKWARD, gradient_operator
from ...model.symbol import Member
from ...model.window import Node, Visit
from .events import Output
from .fusion import fused_name, operators_in


def gradient_visits(
    outputs: Sequence[Output], nodes: Sequence[Node], members: Mapping[int, Sequence[Member]]
) -> Iterator[Visit]:
    """`members` has the nodes of this pass, each with the operators of the symbol that it stands for."""
    named = _named(outputs, nodes, members)
    fused = _FusedGradients(nodes, members, named)
    owners: dict[str | None, list[int]] = {}  # by device
    kernel = None
    for time, output in enumerate(outputs):
        kernel, before = fused_name(output), kernel
        if time in named:
            owners[output.device] = [named[time][0]]
        elif kernel and BACKWARD in kernel[0]:
            if not (before and before[0] == kernel[0] and before[1] < kernel[1]):  # an unused output is not shown
                owners[output.device] = fused.owners(kernel[0], output.device, time)
        elif not kernel and not output.name.startswith("sum_grad"):  # a sum adds the gradient that has just come
            owners[output.device] = []
        if output.interval and owners.get(output.device):
            first, *others = owners[output.device]
            yield Visit(first, True, output.operator, *output.interval, others)


def _named(
    outputs: Sequence[Output], nodes: Sequence[Node], members: Mapping[int, Sequence[Member]]
) -> dict[int, tuple[int, Member]]:
    """By its place in `outputs`: the node, and the member, whose gradient each is."""
    waiting: dict[tuple[str, str | None], list[tuple[int, Member]]] = {}  # whose gradient has not come
    for index in sorted(members):
        for member in members[index]:
            waiting.setdefault((member.name, nodes[index].device), []).append((index, member))
    waiting = {
        key: alike
        for key, alike in waiting.items()
        if len({nodes[index].same_as or nodes[index].layer for index, _ in alike}) == 1
    }
    named: dict[int, tuple[int, Member]] = {}
    latest = None
    for time, output in enumerate(outputs):
        key = (output.name.rpartition("_backward")[0], output.device)
        if key == latest and time - 1 in named:
            named[time] = named[time - 1]
        elif key in waiting:
            named[time] = waiting[key].pop() if len(waiting[key]) > 1 else waiting[key][0]
        latest = key
    return named


class _FusedGradients:
    """A fused gradient names only its operators. Each goes to the node whose gradient is possible and most urgent.

    A node's gradient comes after the named gradients of its users, and before those of its inputs.
    """

    def __init__(
        self, nodes: Sequence[Node], members: Mapping[int, Sequence[Member]], named: Mapping[int, tuple[int, Member]]
    ) -> None:
        index_of = {nodes[index].layer: index for index in members}
        parents = {index: [index_of[name] for name in nodes[index].inputs if name in index_of] for index in members}
        times: dict[int, list[int]] = {}
        for time, (index, _) in named.items():
            times.setdefault(index, []).append(time)
        release, deadline = dict.fromkeys(members, -1), dict.fromkeys(members, inf)
        for index in sorted(members, reverse=True):
            for parent in parents[index]:
                release[parent] = max(release[parent], release[index], *times.get(index, ()))
        for index in sorted(members):
            limits = [min((deadline[parent], *times.get(parent, ()))) for parent in parents[index]]
            # The members of a kernel may get their gradients in several calls.
            choose = max if nodes[index].fused else min
            deadline[index] = choose((limit for limit in limits if limit < inf), default=inf)
        shown = {(index, member.name) for index, member in named.values()}
        self._later: dict[tuple[str, str | None], list[tuple[int, float, int]]] = {}
        self._possible: dict[tuple[str, str | None], list[tuple[float, int]]] = {}
        for index in sorted(members, key=release.__getitem__, reverse=True):
            for member in members[index]:
                if (index, member.name) not in shown:
                    key = (gradient_operator(member.op), nodes[index].device)
                    self._later.setdefault(key, []).append((release[index], deadline[index], index))
        self._operators = {operator for operator, _ in self._later}
        self._kernels: dict[str, Counter[str]] = {}

    def owners(self, kernel: str, device: str | None, time: int) -> list[int]:
        """Empty unless every gradient in it has found its node."""
        if kernel not in self._kernels:
            self._kernels[kernel] = operators_in(kernel, self._operators)
        found = [self._take((operator, device), time) for operator in self._kernels[kernel].elements()]
        known = [index for index in found if index is not None]
        return sorted(set(known)) if len(known) == kernel.count(BACKWARD) else []

    def _take(self, key: tuple[str, str | None], time: int) -> int | None:
        later, possible = self._later.get(key, []), self._possible.setdefault(key, [])
        while later and later[-1][0] < time:
            _, deadline, index = later.pop()
            heapq.heappush(possible, (deadline, -index))
        while possible and possible[0][0] < time:
            heapq.heappop(possible)
        return -heapq.heappop(possible)[1] if possible else None

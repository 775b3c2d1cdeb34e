"""Narrows doubtful placements by time: a node runs after its inputs, and before its users."""

from __future__ import annotations

from typing import Iterable, NamedTuple, Sequence

from ...model.records import Call
from .order import Order

_MOST_READY = 32  # nodes of a group that could run at one moment; with more it stays in doubt


class Placement(NamedTuple):
    call: Call
    candidates: Sequence[int]  # one node where it is certain; calls that are in doubt together share one object
    backward: bool


class _Group:
    def __init__(self, members: Sequence[int]) -> None:
        self.left = set(members)  # those with no call that is certainly theirs
        self.ready: list[int] = []  # and that may have begun
        self.advanced = 0  # how many of `ready` may have ended
        self.doubtful: list[Placement] = []


def narrowed(placements: Iterable[Placement], nodes: Iterable[int], order: Order, backward: bool) -> list[Placement]:
    """For the calls of one pass through `nodes`. A node that has no call among them holds up no other."""
    among = set(nodes)
    from_the_first = _swept(sorted(placements, key=lambda one: one.call.start), among, order, backward)
    last_first = sorted(from_the_first, key=lambda one: -one.call.start - one.call.duration)
    return _swept(last_first, among, order, not backward)


def _swept(ordered: list[Placement], nodes: set[int], order: Order, backward: bool) -> list[Placement]:
    """Goes through the calls in one direction. With time reversed, so is every dependency."""
    shared = {id(one.candidates): one.candidates for one in ordered if len(one.candidates) > 1}
    groups = {key: _Group(members) for key, members in shared.items()}
    if not groups:
        return ordered
    group_of = {index: group for group in groups.values() for index in group.left}
    frontier = _Frontier(nodes, order, backward, {index for one in ordered for index in one.candidates[:1]}, group_of)
    result = []
    for placement in ordered:
        group = groups.get(id(placement.candidates))
        if group is None:
            frontier.may_have_ended(placement.candidates[0])
            result.append(placement)
            continue
        layers = {order.layers[index] for index in group.ready[:_MOST_READY]}
        ready = group.ready[group.advanced :]
        if len(layers) == 1 and len(group.ready) <= _MOST_READY and not group.doubtful:
            index = group.ready.pop(0)  # any call of that layer will do
            group.left.discard(index)
            group.advanced = len(group.ready)
            result.append(placement._replace(candidates=[index]))
        else:
            group.advanced = len(group.ready)
            group.doubtful.append(placement)
        for index in ready:
            frontier.may_have_ended(index)
    for group in groups.values():
        members = tuple(sorted(group.left))
        result += [placement._replace(candidates=members) for placement in group.doubtful]
    return result


class _Frontier:
    def __init__(
        self, nodes: set[int], order: Order, backward: bool, with_calls: set[int], group_of: dict[int, _Group]
    ) -> None:
        self._with_calls, self._group_of = with_calls, group_of
        self._followers: dict[int, list[int]] = {index: [] for index in nodes}
        self._awaited = dict.fromkeys(nodes, 0)
        for index in nodes:
            for parent in nodes.intersection(order.parents[index]):
                first, then = (index, parent) if backward else (parent, index)
                self._followers[first].append(then)
                self._awaited[then] += 1
        for index in [index for index in sorted(nodes) if not self._awaited[index]]:
            if self._becomes_ready(index):
                self.may_have_ended(index)

    def may_have_ended(self, index: int) -> None:
        ended = [index]
        while ended:
            for follower in self._followers.pop(ended.pop(), ()):
                self._awaited[follower] -= 1
                if not self._awaited[follower] and self._becomes_ready(follower):
                    ended.append(follower)

    def _becomes_ready(self, index: int) -> bool:
        """True if it has no call to wait for."""
        if index in self._group_of:
            self._group_of[index].ready.append(index)
            return False
        return index not in self._with_calls

"""Finds the node of the network that made each call."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from typing import Iterable, NamedTuple, Sequence

from ..pacing import paced
from ..read.records import Call
from ..window import GRADIENT_MARK, OWN_PREFIX, LayerMap, Node
from .kinds import BACKWARD, COMPUTE, gradient_operator, is_update, kind_of, unwrapped
from .order import Order

_NEAR_TIE = 50  # µs; on two worker threads, marks this close may swap


class Placement(NamedTuple):
    call: Call
    candidates: Sequence[int]  # one node where it is certain
    backward: bool


def is_network_work(name: str) -> bool:
    """Forward and backward compute. The optimizer's fused updates belong to no single layer."""
    return kind_of(name) == COMPUTE and not is_update(name) and not name.startswith(OWN_PREFIX)


def place_by_order(calls: Iterable[Call], order: Order) -> list[Placement]:
    placements = []
    for (name, device), alike in paced(_by_operator(calls).items(), 4):
        candidates = order.candidates_of(name, device, len(alike))
        if candidates:
            placements += [Placement(call, nodes, name.startswith(BACKWARD)) for call, nodes in zip(alike, candidates)]
    return placements


def place_serialized(layer_map: LayerMap, calls: Sequence[Call], order: Order) -> list[Placement]:
    """By the visits, then by the gradient marks, then by order. `calls` are sorted by start."""
    work = [call for call in calls if is_network_work(call.name)]
    starts = [call.start for call in work]
    placed: dict[int, Placement] = {}
    for visit in paced(layer_map.visits):
        inside = [
            call
            for call in work[bisect_left(starts, visit.start) : bisect_right(starts, visit.end)]
            if visit.operator in (None, unwrapped(call.name))
        ]
        if len(inside) == 1:
            placed[id(inside[0])] = Placement(inside[0], [visit.node], visit.backward)
    if layer_map.gradients_marked:
        placed.update((id(found.call), found) for found in _place_gradients(layer_map.nodes, calls, order))
    done = {(found.candidates[0], found.backward) for found in placed.values()}
    for (name, device), alike in paced(_by_operator(call for call in work if id(call) not in placed).items(), 4):
        backward = name.startswith(BACKWARD)
        nodes = [index for index in order.callers_on(name, device) if (index, backward) not in done]
        if len(nodes) == len(alike):
            for call, candidates in zip(alike, order.candidates(nodes, name)):
                placed[id(call)] = Placement(call, candidates, backward)
    return list(placed.values())


def _place_gradients(nodes: Sequence[Node], calls: Sequence[Call], order: Order) -> Iterable[Placement]:
    """Each mark waited for one node's gradient call, so the marks ran in the order those calls ended."""
    marks: defaultdict[tuple[str, str | None], list[tuple[Call, int]]] = defaultdict(list)
    for call in calls:
        digits = call.name[len(GRADIENT_MARK) :]
        if call.name.startswith(GRADIENT_MARK) and digits.isdigit() and int(digits) < len(nodes):
            node = nodes[int(digits)]
            marks[gradient_operator(node.operator), node.device].append((call, int(digits)))
    by_operator = _by_operator(calls)
    for (name, device), every_mark in paced(marks.items(), 1):
        have_gradients = set(order.callers.get(name, ()))
        marked = [(mark, node) for mark, node in every_mark if node in have_gradients]
        alike = sorted(by_operator.get((name, device or ""), ()), key=_end)
        if len(alike) != len(marked) or any(mark.start < _end(call) for call, (mark, _) in zip(alike, marked)):
            continue
        possible = order.candidates([node for _, node in marked], name)
        if any(node not in allowed for (_, node), allowed in zip(marked, possible)):  # a mark was held up
            continue
        for position, call in enumerate(alike):
            near = range(max(position - 1, 0), min(position + 2, len(alike)))
            candidates = [
                marked[other][1]
                for other in near
                if other == position
                or (alike[other].thread != call.thread and abs(_end(alike[other]) - _end(call)) < _NEAR_TIE)
            ]
            yield Placement(call, candidates, True)


def _end(call: Call) -> int:
    return call.start + call.duration


def _by_operator(calls: Iterable[Call]) -> dict[tuple[str, str], list[Call]]:
    grouped: defaultdict[tuple[str, str], list[Call]] = defaultdict(list)
    for call in paced(calls, 512):
        grouped[unwrapped(call.name), call.device].append(call)
    return grouped

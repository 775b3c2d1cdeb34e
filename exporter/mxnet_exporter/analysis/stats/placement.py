"""Finds the node of the network that made each call."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from typing import Container, Iterable, Iterator, Mapping, Sequence

from ...model.kinds import BACKWARD, COMPUTE, gradient_operator, is_update, kind_of, unwrapped
from ...model.records import Call
from ...model.window import GRADIENT_MARK, OWN_PREFIX, LayerMap, Node, Segment
from .narrowing import Placement as Placement
from .narrowing import narrowed
from .order import Order

_NEAR_TIE = 50  # µs; on two worker threads, marks this close may swap
_SUMS = ("add_n", "_grad_add")
_CONVERSIONS = ("Reorder", "Reorder2Default")
_CONVERTERS = ("Convolution", "Deconvolution", "FullyConnected")
_MOST_DOUBTS = 8  # of a call's candidates that are looked at, which keeps the work linear


def is_network_work(name: str) -> bool:
    """Forward and backward compute. The optimizer's fused updates belong to no single layer."""
    return kind_of(name) == COMPUTE and not is_update(name) and not name.startswith(OWN_PREFIX)


def place_by_order(calls: Iterable[Call], order: Order) -> list[Placement]:
    placements = []
    for (name, device), alike in _by_operator(calls).items():
        candidates = order.candidates_of(name, device, len(alike))
        if candidates:
            placements += [Placement(call, nodes, name.startswith(BACKWARD)) for call, nodes in zip(alike, candidates)]
    return placements


def place_serialized(layer_map: LayerMap, calls: Sequence[Call], order: Order) -> list[Placement]:
    """By the visits, then by the gradient marks, then by order. `calls` are sorted by start."""
    starts = [call.start for call in calls]
    placed: dict[int, Placement] = {}

    def between(start: int, end: int) -> Sequence[Call]:
        return calls[bisect_left(starts, start) : bisect_right(starts, end)]

    for visit in layer_map.visits:
        inside = [
            call
            for call in between(visit.start, visit.end)
            if is_network_work(call.name) and visit.operator in (None, unwrapped(call.name))
        ]
        if len(inside) == 1:
            placed[id(inside[0])] = Placement(inside[0], [visit.node, *visit.others], visit.backward)
    placed.update((id(one.call), one) for one in _place_conversions(calls, placed))
    everything = range(len(layer_map.nodes))
    whole = Segment(layer_map.start, layer_map.end, [(0, len(everything))])
    whole.marked = dict(zip(everything, everything)) if layer_map.gradients_marked else {}
    for segment in layer_map.segments or [whole]:
        own = between(segment.start, segment.end)
        nodes = {index for first, stop in segment.nodes for index in range(first, stop)}
        work = [call for call in own if is_network_work(call.name)]
        if segment.marked:
            placed.update((id(one.call), one) for one in _place_gradients(layer_map.nodes, segment.marked, own, order))
        for backward in (False, True) if segment is whole else (segment.backward,):
            known = [placed[id(call)] for call in work if id(call) in placed and placed[id(call)].backward == backward]
            rest = [call for call in work if id(call) not in placed and call.name.startswith(BACKWARD) == backward]
            certain = [one for one in known if len(one.candidates) == 1]
            others = _place_rest(rest, nodes - {index for one in known for index in one.candidates}, order)
            placed.update((id(one.call), one) for one in narrowed([*certain, *others], nodes, order, backward))
        if segment.backward:
            placed.update((id(one.call), one) for one in _place_sums(work, placed, layer_map.nodes, order))
    return list(placed.values())


def _place_conversions(calls: Iterable[Call], visited: Mapping[int, Placement]) -> list[Placement]:
    """On the CPU, a layer queues a change of its weights' layout. In a serialized step that runs right after it."""
    placements = []
    latest: dict[object, Call] = {}  # by thread
    for call in (call for call in calls if is_network_work(call.name)):
        before, latest[call.thread] = latest.get(call.thread), call
        if call.name in _CONVERSIONS and before and id(before) in visited and unwrapped(before.name) in _CONVERTERS:
            placements.append(visited[id(before)]._replace(call=call))
    return placements


def _place_rest(calls: Iterable[Call], among: Container[int], order: Order) -> Iterator[Placement]:
    for (name, device), alike in _by_operator(calls).items():
        backward = name.startswith(BACKWARD)
        nodes = [index for index in order.callers_on(name, device) if index in among]
        if len(nodes) == len(alike):
            for call, candidates in zip(alike, order.candidates(nodes, name)):
                yield Placement(call, candidates, backward)


def _place_gradients(
    nodes: Sequence[Node], marked_nodes: Mapping[int, int], calls: Sequence[Call], order: Order
) -> Iterator[Placement]:
    """Each mark waited for one node's gradient call, so the marks ran in the order those calls ended."""
    marks: defaultdict[tuple[str, str | None], list[tuple[Call, int]]] = defaultdict(list)
    for call in calls:
        digits = call.name[len(GRADIENT_MARK) :]
        if call.name.startswith(GRADIENT_MARK) and digits.isdigit() and int(digits) in marked_nodes:
            index = marked_nodes[int(digits)]
            marks[gradient_operator(nodes[index].operator), nodes[index].device].append((call, index))
    by_operator = _by_operator(calls)
    for (name, device), every_mark in marks.items():
        have_gradients = set(order.callers.get(name, ()))
        marked = [(mark, node) for mark, node in every_mark if node in have_gradients]
        alike = sorted(by_operator.get((name, device or ""), ()), key=_end)
        if not alike or len(alike) != len(marked):
            continue
        if any(mark.start < _end(call) for call, (mark, _) in zip(alike, marked)):
            continue
        places = order.places([node for _, node in marked], name)
        if any(position not in places[node] for position, (_, node) in enumerate(marked)):  # a mark was held up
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


def _place_sums(
    calls: Sequence[Call], placed: Mapping[int, Placement], nodes: Sequence[Node], order: Order
) -> list[Placement]:
    """What several nodes use gets the sum of their gradients. That counts with the node whose gradient came last."""
    gradients = sorted((placed[id(call)] for call in calls if id(call) in placed), key=lambda one: _end(one.call))
    users = Counter(parent for parents in order.parents for parent in parents)
    uses = Counter(order.layers)
    last_user: dict[int, Placement] = {}
    completing = set()
    for one in gradients:
        for index in one.candidates[:_MOST_DOUBTS]:
            last_user.update((parent, one) for parent in order.parents[index] if users[parent] > 1)
            if nodes[index].has_parameters and uses[order.layers[index]] > 1:
                completing.add(id(one))
    completing.update(map(id, last_user.values()))
    gradients = [one for one in gradients if id(one) in completing]
    ends = [_end(one.call) for one in gradients]
    sums = (call for call in calls if call.name in _SUMS and id(call) not in placed)
    found = ((call, bisect_right(ends, call.start)) for call in sums)
    return [gradients[at - 1]._replace(call=call) for call, at in found if at]


def _end(call: Call) -> int:
    return call.start + call.duration


def _by_operator(calls: Iterable[Call]) -> dict[tuple[str, str], list[Call]]:
    grouped: defaultdict[tuple[str, str], list[Call]] = defaultdict(list)
    for call in calls:
        grouped[unwrapped(call.name), call.device].append(call)
    return grouped

"""Sets each pass of a layer against the best rates that its device reaches in the same graph."""

from __future__ import annotations

from typing import NamedTuple
from weakref import WeakKeyDictionary

from ...model.window import Work
from .graph import Pass, TimedGraph

_SHORTEST_CALL = 20e-6  # a shorter one is mostly its own overhead, so it sets no record and has none to spare
_known: WeakKeyDictionary[TimedGraph, dict[Pass, Rate]] = WeakKeyDictionary()  # a graph never changes


class Rate(NamedTuple):
    seconds: float
    work: Work
    best_flops: float  # this and the next are for a second, and 0 if unknown
    best_bytes: float
    spare_seconds: float | None


def rates_of(graph: TimedGraph) -> dict[Pass, Rate]:
    if graph not in _known:
        _known[graph] = _rates(graph)
    return _known[graph]


def _rates(graph: TimedGraph) -> dict[Pass, Rate]:
    timed = {
        (index, is_backward): (node, work, seconds)
        for index, node in enumerate(graph.nodes)
        for is_backward, work in ((False, node.forward_work), (True, node.backward_work))
        if work and (index, is_backward) not in graph.doubts and (seconds := graph.mean(index, is_backward))
    }
    best: dict[str | None, tuple[float, float]] = {}
    for node, work, seconds in timed.values():
        flops, size = best.get(node.device, (0.0, 0.0))
        if seconds >= _SHORTEST_CALL * node.calls:
            best[node.device] = max(flops, (work.flops or 0) / seconds), max(size, (work.bytes or 0) / seconds)
    rates = {}
    for key, (node, work, seconds) in timed.items():
        flops, size = best.get(node.device, (0.0, 0.0))
        # It can be no faster than either its arithmetic or its memory traffic allows.
        floors = [amount / rate for amount, rate in ((work.flops, flops), (work.bytes, size)) if amount and rate]
        spare = max(seconds - max(*floors, _SHORTEST_CALL * node.calls), 0.0) if floors else None
        rates[key] = Rate(seconds, work, flops, size, spare)
    return rates

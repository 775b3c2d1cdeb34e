"""From a slow call to its layer."""

from __future__ import annotations

from ...model.kinds import BACKWARD
from ...model.window import Node
from ..stats.graph import TimedGraph
from .verdicts import Excess


def culprit(graph: TimedGraph, excess: Excess, trigger: float, since: float) -> Node | None:
    """The layer behind a slowdown that was seen at `since`, if only one can be."""
    if excess.layer:
        return next((node for node in graph.nodes if node.layer == excess.layer), Node(excess.layer, excess.operator))
    candidates = graph.order.callers_on(excess.operator, excess.device)
    if excess.positions <= len(candidates) and graph.only_layer(candidates):
        return graph.only_layer(candidates)
    by_position = graph.order.candidates_of(excess.operator, excess.device, excess.positions)
    if excess.position is not None and by_position and graph.only_layer(by_position[excess.position]):
        return graph.only_layer(by_position[excess.position])
    if graph.measured_at < since:  # a layer that was slow then may have recovered
        return None
    latest, backward = graph.latest_shortest, excess.operator.startswith(BACKWARD)
    return graph.only_layer(
        [
            key[0]
            for key in ((index, backward) for index in candidates)
            if key in latest
            and latest[key] >= min(trigger, excess.ratio**0.5) * graph.shortest[key]
            and latest[key] - graph.shortest[key] >= 0.25 * (excess.ratio - 1) * excess.baseline
        ]
    )

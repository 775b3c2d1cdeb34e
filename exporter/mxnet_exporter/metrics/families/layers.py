"""The slowest and the largest layers."""

from __future__ import annotations

from heapq import nlargest
from typing import Iterator

from ...analysis.stats.graph_view import layers_of, shares_of
from ...analysis.stats.snapshot import Snapshot
from ...model.report import GraphNode
from ..family import Family, Sample

FAMILY = Family()
SECONDS = FAMILY.metric(
    "layer_seconds", "layer operator pass", "Time per step of the 20 slowest layers, over the last few seconds."
)
FLOPS = FAMILY.metric(
    "layer_flops", "layer operator pass", "Floating-point operations per step of the 20 slowest layers that have them."
)
MEMORY = FAMILY.metric(
    "layer_memory_bytes", "layer kind", "Memory of the 20 largest layers. Activations come from shapes."
)
DEVICE_SECONDS = FAMILY.metric(
    "layer_device_seconds", "layer operator pass device", "The same times by device, for a network on several."
)
DEVICE_MEMORY = FAMILY.metric(
    "layer_device_memory_bytes", "layer kind device", "The same memory by device, for a network on several."
)
ATTRIBUTED = FAMILY.metric(
    "layer_attributed_ratio", "", "Share of forward and backward time that is certain of its layer."
)
AGE = FAMILY.metric("layer_map_age_seconds", "", "Time since the layers' figures were last renewed.")
_TOP = 20


def _seconds(node: GraphNode) -> float:
    return (node.forward_seconds or 0) + (node.backward_seconds or 0)


@FAMILY.sampled_by
def samples(snapshot: Snapshot) -> Iterator[Sample]:
    graph = snapshot.graphs.latest()
    if graph is None:
        return
    yield ATTRIBUTED, (), graph.attributed_share
    yield AGE, (), snapshot.latest.elapsed - graph.measured_at + snapshot.age
    layers = layers_of(graph)
    on_several = len({node.device for node in graph.nodes}) > 1
    exact = (node for node in layers if node.forward_exact)
    for node in nlargest(_TOP, (node for node in layers if node.forward_flops), key=_seconds):
        yield FLOPS, (node.layer, node.operator, "forward"), node.forward_flops
        yield FLOPS, (node.layer, node.operator, "backward"), node.backward_flops
    for node in nlargest(_TOP, exact, key=_seconds):
        yield SECONDS, (node.layer, node.operator, "forward"), node.forward_seconds
        yield SECONDS, (node.layer, node.operator, "backward"), node.backward_seconds if node.exact else None
        for device, share in shares_of(node).items() if on_several else ():
            yield DEVICE_SECONDS, (node.layer, node.operator, "forward", device), share.forward_seconds
            if node.exact:
                yield DEVICE_SECONDS, (node.layer, node.operator, "backward", device), share.backward_seconds
    for node in nlargest(_TOP, layers, key=lambda node: sum(node.memory_bytes.values())):
        for kind, size in node.memory_bytes.items():
            yield MEMORY, (node.layer, kind), size
        for device, share in shares_of(node).items() if on_several else ():
            for kind, size in share.memory_bytes.items():
                yield DEVICE_MEMORY, (node.layer, kind, device), size

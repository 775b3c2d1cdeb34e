"""A timed graph as `/graph.json` and reports give it."""

from __future__ import annotations

from collections import Counter

from ..pacing import paced
from ..stats.graph import TimedGraph
from .model import Graph, GraphMemory, GraphNode

_MOST_CANDIDATES = 100
_BASIS = {"activations": "from shapes: every output, though MXNet reuses their memory"}


def view_of(graph: TimedGraph | None, peak_bytes: int | None) -> Graph:
    if graph is None:
        return Graph()
    critical = graph.critical_path()
    nodes = []
    sums: Counter[str] = Counter()
    for index, node in enumerate(paced(graph.nodes)):
        time = graph.time_of(index)
        sums.update(node.memory())
        nodes.append(
            GraphNode(
                node.layer,
                node.operator,
                node.inputs,
                node.input_shapes,
                time.forward,
                time.backward,
                not time.candidates,
                [graph.nodes[other].layer for other in sorted(time.candidates)[:_MOST_CANDIDATES]],
                node.device,
                index in critical,
                node.memory(),
            )
        )
    memory = [GraphMemory(kind, size, _BASIS.get(kind, "measured: the live arrays")) for kind, size in sums.items()]
    if memory and peak_bytes is not None:
        memory += [
            GraphMemory("remainder", peak_bytes - sum(sums.values()), "workspace, data and other arrays, less reuse"),
            GraphMemory("profiler peak", peak_bytes, "measured: the profiler's own counter"),
        ]
    return Graph(
        nodes=nodes,
        phase=graph.phase or None,
        shape=graph.shape or None,
        steps=graph.steps,
        attributed_share=graph.attributed_share,
        update_seconds=graph.update_seconds / graph.steps if graph.steps else None,
        memory=memory,
    )

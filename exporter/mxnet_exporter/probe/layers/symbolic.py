"""Follows one run of a symbol, through the monitor callback of a cached operator or an executor."""

from __future__ import annotations

import re
from typing import Any, Mapping

from ...read.symbol import SymbolGraph, SymbolNode
from ...window import Visit
from ..arrays import bytes_of
from .recording import Feed, Recording, Weight

_RANDOM = re.compile(r"random|sample|shuffle|_npi_(uniform|normal|choice|multinomial)")
_CONTROL_FLOW = ("_foreach", "_while_loop", "_cond")


def keeps_state(graph: SymbolGraph, device: str) -> bool:
    """Whether running a second copy of the graph could give another result."""

    def draws(node: SymbolNode) -> bool:
        dropout = node.op == "Dropout" and float(node.attrs.get("p", 0.5)) > 0
        return dropout or node.attrs.get("act_type") == "rrelu" or _RANDOM.search(node.op) is not None

    # A GPU has several generators, and each copy of a graph is dealt others.
    return any(
        node.op in ("Custom", *_CONTROL_FLOW)
        or (node.op == "RNN" and float(node.attrs.get("p", 0)) > 0)
        or (device.startswith("gpu") and draws(node))
        for node in graph.nodes
    )


class SymbolRun:
    def __init__(
        self,
        recording: Recording,
        graph: SymbolGraph,
        feeds: Mapping[str, Feed],
        weights: Mapping[str, Weight],
        device: str,
    ) -> None:
        self.device = device
        self._recording, self._graph = recording, graph
        self._indices: dict[int, int] = {}  # the symbol's node to the recording's
        self._by_name: dict[str, list[int]] = {}
        self._users: dict[tuple[int, int], list[tuple[int, int]]] = {}  # an output to (node, input)
        self._outputs_seen: dict[int, int] = {}
        self._last_forward = -1
        for position, node in enumerate(graph.nodes):
            if node.op == "null":
                continue
            inputs: list[Feed] = []
            own = []
            for source, output, *_ in node.inputs:
                name = graph.nodes[source].name
                if source in self._indices:
                    self._users.setdefault((source, output), []).append((len(recording.nodes), len(inputs)))
                    inputs.append(Feed(recording.nodes[self._indices[source]].layer, None))
                elif name in weights:
                    own.append(weights[name])
                else:
                    inputs.append(feeds.get(name, Feed(name, None)))
            self._indices[position] = recording.add_node(node.name, node.op, inputs, own, device)
            self._by_name.setdefault(node.name, []).append(position)

    def head_nodes(self) -> list[int | None]:
        return [self._indices.get(head[0]) for head in self._graph.heads]

    def forward(self, output_name: str, array: Any, interval: tuple[int, int]) -> None:
        """The callback names each output `<node>_<output>`, and goes through the nodes in order."""
        name = output_name
        later: list[int] = []
        while "_" in name and not later:
            name = name.rpartition("_")[0]
            later = [position for position in self._by_name.get(name, ()) if position >= self._last_forward]
        if not later:
            return
        # A layer used twice in a row has one name for both nodes.
        first_output = output_name.endswith(("_output", "_0", "_output0"))
        position = later[1] if later[0] == self._last_forward and first_output and len(later) > 1 else later[0]
        output = self._outputs_seen[position] = self._outputs_seen.get(position, -1) + 1
        nodes, index = self._recording.nodes, self._indices[position]
        for user, slot in self._users.get((position, output), ()):
            nodes[user].input_shapes[slot] = list(array.shape)
        if not output:
            nodes[index].activation_bytes = bytes_of(array)
            self._recording.visits.append(Visit(index, False, nodes[index].operator, *interval))
        self._last_forward = position

    def backward_node(self, output_name: str) -> int | None:
        """None for a sum of gradients, and where two nodes share the name."""
        name, found, _ = output_name.rpartition("_backward")
        positions = self._by_name.get(name, ()) if found else ()
        return self._indices[positions[0]] if len(positions) == 1 else None

"""The graph in a `-symbol.json`."""

from __future__ import annotations

import re

from ..model.symbol import MAX_NODES, LayerNames, SymbolGraph, layer_of
from ..model.window import Node

_PARAMETER = re.compile(r"(weight|bias|gamma|beta|alpha|parameters|(running|moving)_(mean|var))$")


def nodes_of(graph: SymbolGraph) -> list[Node]:
    """With no running network to ask, parameters are told from data by their names."""
    if sum(node.op != "null" for node in graph.nodes) > MAX_NODES:
        raise ValueError(f"it has more than {MAX_NODES:,} operators")
    names: dict[int, str] = {}
    nodes, unique = [], LayerNames()
    for index, node in enumerate(graph.nodes):
        if node.op == "null":
            if not _PARAMETER.search(node.name):
                names[index] = node.name
            continue
        names[index] = unique.claim(layer_of(node.name))
        inputs = [names[entry[0]] for entry in node.inputs if entry[0] in names]
        nodes.append(Node(names[index], node.operator, inputs, has_parameters=len(inputs) < len(node.inputs)))
    return nodes

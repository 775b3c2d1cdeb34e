"""The graph in a `-symbol.json`."""

from __future__ import annotations

import re
from typing import Any, Collection, Dict, List, NamedTuple

import msgspec

from ..window import Node

MAX_NODES = 5000
_PARAMETER = re.compile(r"(weight|bias|gamma|beta|alpha|parameters|(running|moving)_(mean|var))$")


class SymbolNode(msgspec.Struct):
    op: str
    name: str
    inputs: List[List[int]] = []
    attrs: Dict[str, Any] = {}


class _Symbol(msgspec.Struct):
    nodes: List[SymbolNode]
    heads: List[List[int]]


class SymbolGraph(NamedTuple):
    nodes: list[SymbolNode]
    heads: list[list[int]]


def read_symbol(text: str) -> SymbolGraph:
    """Raises one of UNDECODABLE for anything but a graph whose inputs precede their users."""
    symbol = msgspec.json.decode(text, type=_Symbol)
    for index, node in enumerate(symbol.nodes):
        if any(len(entry) < 2 or not 0 <= entry[0] < index for entry in node.inputs):
            raise ValueError(f"node '{node.name}' has an input that is not an earlier node")
    if sum(node.op != "null" for node in symbol.nodes) > MAX_NODES:
        raise ValueError(f"it has more than {MAX_NODES} operators")
    return SymbolGraph(symbol.nodes, symbol.heads)


def layer_name(node_name: str, taken: Collection[str]) -> str:
    """Gluon calls a layer's own operator `<layer>_fwd`. A layer used twice is `name#2` the second time."""
    name = base = re.sub(r"_fwd$", "", node_name)
    use = 1
    while name in taken:
        use += 1
        name = f"{base}#{use}"
    return name


def nodes_of(graph: SymbolGraph) -> list[Node]:
    """With no running network to ask, parameters are told from data by their names."""
    names: dict[int, str] = {}
    nodes: dict[str, Node] = {}
    for index, node in enumerate(graph.nodes):
        if node.op == "null":
            if not _PARAMETER.search(node.name):
                names[index] = node.name
            continue
        names[index] = layer = layer_name(node.name, nodes)
        inputs = [names[entry[0]] for entry in node.inputs if entry[0] in names]
        nodes[layer] = Node(layer, node.op, inputs, has_parameters=len(inputs) < len(node.inputs))
    return list(nodes.values())

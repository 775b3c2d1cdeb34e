"""A graph as MXNet writes it in JSON, and the names that its nodes get as layers."""

from __future__ import annotations

import re
from typing import Any, Dict, List, NamedTuple

import msgspec

from .window import Node

MAX_NODES = 50_000
_PARAMETER = re.compile(r"(weight|bias|gamma|beta|alpha|parameters|(running|moving)_(mean|var))$")


class SymbolNode(msgspec.Struct):
    op: str
    name: str
    inputs: List[List[int]] = []
    attrs: Dict[str, Any] = {}

    @property
    def operator(self) -> str:
        """As the profiler names it."""
        return str(self.attrs.get("op_type", self.op)) if self.op == "Custom" else self.op


class _Symbol(msgspec.Struct):
    nodes: List[SymbolNode]
    heads: List[List[int]]


class SymbolGraph(NamedTuple):
    nodes: list[SymbolNode]
    heads: list[list[int]]


def read_symbol(text: str | bytes) -> SymbolGraph:
    """Raises one of UNDECODABLE for anything but a graph whose inputs precede their users."""
    symbol = msgspec.json.decode(text, type=_Symbol)
    for index, node in enumerate(symbol.nodes):
        if any(len(entry) < 2 or not 0 <= entry[0] < index for entry in node.inputs):
            raise ValueError(f"node '{node.name}' has an input that is not an earlier node")
    return SymbolGraph(symbol.nodes, symbol.heads)


def layer_of(node_name: str) -> str:
    """Gluon calls a layer's own operator `<layer>_fwd`."""
    return node_name[: -len("_fwd")] if node_name.endswith("_fwd") else node_name


class LayerNames:
    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def claim(self, name: str) -> str:
        """A name that is taken becomes `name#2`, and so on."""
        use = self._uses[name] = self._uses.get(name, 0) + 1
        return name if use == 1 else self.claim(f"{name}#{use}")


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

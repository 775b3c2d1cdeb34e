"""A graph as MXNet writes it in JSON, and the names that its nodes get as layers."""

from __future__ import annotations

from typing import Any, Dict, List, NamedTuple

import msgspec

from .kinds import FUSED

MAX_NODES = 50_000


class Member(msgspec.Struct):
    op: str
    name: str


class Subgraph(msgspec.Struct):
    nodes: List[Member] = []


class SymbolNode(msgspec.Struct):
    op: str
    name: str
    inputs: List[List[int]] = []
    attrs: Dict[str, Any] = {}
    subgraphs: List[Subgraph] = []

    @property
    def fused(self) -> list[Member]:
        subgraphs = self.subgraphs if self.op == FUSED else ()
        return [member for subgraph in subgraphs for member in subgraph.nodes if member.op != "null"]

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

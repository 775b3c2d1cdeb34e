"""The layers that do the arithmetic have been denied MXNet's fast kernels."""

from __future__ import annotations

from typing import Callable, Iterator

from ....model.report import Diagnosis
from ....model.window import Node
from ...stats.condition import Condition
from ..costs import cost_in_the_engine

_CAST = "Unless they need that precision, cast the network and its inputs to float32."
_ENABLE = "Unset that variable, unless it was set to avoid a fault in MKLDNN."


def check(condition: Condition) -> Iterator[Diagnosis]:
    yield from _among(condition, "double_precision", _is_double, "compute in float64", _CAST)
    if condition.variables.get("MXNET_MKLDNN_ENABLED") == "0" and condition.latest.vitals.has_mkldnn:
        yield from _among(
            condition, "mkldnn_off", _needs_mkldnn, "run without MKLDNN, since MXNET_MKLDNN_ENABLED=0", _ENABLE
        )


def _is_double(node: Node) -> bool:
    return node.dtype == "float64" and bool(node.forward_work and node.forward_work.flops)


def _needs_mkldnn(node: Node) -> bool:
    return (node.operator, node.dtype) == ("Convolution", "float32") and (node.device or "").startswith("cpu")


def _among(
    condition: Condition, code: str, applies: Callable[[Node], bool], words: str, advice: str
) -> Iterator[Diagnosis]:
    shares: dict[str, float] = {}
    for graph, weight in condition.timed_graphs():
        for index in (index for index, node in enumerate(graph.nodes) if applies(node)):
            layer = graph.layer_of(index).layer
            shares[layer] = shares.get(layer, 0.0) + weight * graph.seconds_of(index)
    if shares:
        layer = max(shares, key=shares.__getitem__)
        text = f"Layers such as {layer} {words}."
        yield from cost_in_the_engine(condition, code, sum(shares.values()), text, advice, layer)

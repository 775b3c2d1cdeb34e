"""Some layers are slow for their size, beside the best that their device reaches in this job."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, Iterator

from ....model.report import Diagnosis
from ....model.window import Node
from ....units import rate
from ...stats.condition import Condition
from ...stats.graph import TimedGraph
from ...stats.rates import Rate, rates_of
from ..costs import cost_in_the_engine

_SLOW_ARITHMETIC, _SLOW_MEMORY = 5, 25  # times. Many operators do far more with each byte than the fastest.
_LOPSIDED = 10  # times its forward pass
_REPLACE_POOLING = (
    "MKLDNN uses a slow kernel for the gradient that comes from {pool}. Replace that pooling with "
    "x.mean(axis=(2, 3)), or x.max for max pooling, which computes the same."
)
_DO_NOT_HYBRIDIZE = " In Gluon, not hybridizing this network avoids it too, and gains less."


def check(condition: Condition) -> Iterator[Diagnosis]:
    explained = {suspect.operator for suspect in condition.recent.suspects}
    for graph, weight in condition.timed_graphs():
        groups: defaultdict[tuple[str, bool], dict[int, Rate]] = defaultdict(dict)
        for (index, is_backward), one in rates_of(graph).items():
            node, least = graph.nodes[index], _SLOW_ARITHMETIC if one.work.flops else _SLOW_MEMORY
            is_slow = one.spare_seconds and one.seconds >= least * (one.seconds - one.spare_seconds)
            if is_slow and node.operator not in explained and node.dtype != "float64":
                groups[node.operator, is_backward][index] = one
        for (_, is_backward), slow in groups.items():
            yield from _diagnosis(condition, graph, slow, is_backward, weight)


def _diagnosis(
    condition: Condition, graph: TimedGraph, slow: dict[int, Rate], is_backward: bool, weight: float
) -> Iterator[Diagnosis]:
    index = max(slow, key=lambda index: slow[index].spare_seconds or 0)
    node, layer, (seconds, work, best_flops, best_bytes, _) = graph.nodes[index], graph.layer_of(index), slow[index]
    amount, best, unit = (work.flops, best_flops, "FLOP") if work.flops else (work.bytes or 0, best_bytes, "B")
    way, ratio = "backward" if is_backward else "forward", seconds / (graph.mean(index, False) or seconds)
    others = f" and {len(slow) - 1} more" if len(slow) > 1 else ""
    text = f"The {way} pass of {node.operator} is slow for its size in {layer.layer}{others}: it "
    text += f"takes {ratio:.0f} times its forward pass, and " if ratio >= _LOPSIDED else ""
    text += f"reaches {rate(amount / seconds, unit)} where {node.device} reaches {rate(best, unit)} in this job."
    share = weight * sum(one.spare_seconds or 0 for one in slow.values())
    advice = _for_batch_norm(graph, index) if node.operator == "BatchNorm" and ratio >= _LOPSIDED else ""
    facts: dict[str, Any] = {"operator": node.operator, "pass": way, "times_forward": ratio}
    if advice:  # which makes the gradients around it faster too
        facts["gain_at_most"] = None
    return cost_in_the_engine(condition, "slow_kernel", share, text, advice, layer.layer, **facts)


def _for_batch_norm(graph: TimedGraph, index: int) -> str:
    """The gradient of a pooling to 1×1 has a layout that is handed back as far as the next convolution.

    An addition that is not hybridized makes it plain again.
    """
    reached, adds = {index}, False
    for later in range(index + 1, len(graph.nodes)):
        node = graph.nodes[later]
        if not reached.isdisjoint(graph.order.parents[later]) and node.operator != "Convolution":
            reached.add(later)
            adds |= node.operator == "elemwise_add" and node.is_in_graph
            if node.operator == "Pooling" and _is_one_by_one(node, graph) and (node.device or "").startswith("cpu"):
                return _REPLACE_POOLING.format(pool=node.layer) + _DO_NOT_HYBRIDIZE * adds
    return ""


def _is_one_by_one(pooling: Node, graph: TimedGraph) -> bool:
    fed = (
        shape for node in graph.nodes for name, shape in zip(node.inputs, node.input_shapes) if name == pooling.layer
    )
    return any(shape and shape[2:] == [1, 1] for shape in fed)

"""The detector's verdicts in words."""

from __future__ import annotations

from typing import Optional

from ... import units
from ...model.report import DRIFT, LARGER_INPUT, LASTING, SPIKE, Anomaly
from ...model.shapes import shape_class, shape_text
from ...model.window import Node
from ..stats.graph import TimedGraph
from .verdicts import IN_ALL, IN_DATA, IN_DEVICE, IN_INPUT, IN_SOME, OUTSIDE, Excess, Verdict


def node_of(excess: Excess, graph: Optional[TimedGraph]) -> Node | None:
    """The timer names the layer. In a profiler's trace it may follow from the order of the calls."""
    if excess.layer:
        named = (node for node in (graph.nodes if graph else ()) if node.layer == excess.layer)
        return next(named, Node(excess.layer, excess.operator))
    if not (graph and excess.positions):
        return None
    candidates = graph.order.callers_on(excess.operator, excess.device)
    if excess.positions <= len(candidates) and graph.only_layer(candidates):
        return graph.only_layer(candidates)
    by_position = graph.order.candidates_of(excess.operator, excess.device, excess.positions)
    return graph.only_layer(by_position[excess.position]) if by_position and excess.position is not None else None


def describe(verdict: Verdict, graph: Optional[TimedGraph]) -> Anomaly:
    pattern, excess = verdict.pattern, verdict.excess
    node, unit = node_of(excess, graph), "request" if excess.in_request else "step"
    is_alike = node and graph and shape_class(graph.shape) == shape_class(excess.shape)
    own_shape = excess.layer_shape or (
        shape_text(node.input_shapes[0] or ()) if is_alike and node and node.input_shapes else ""
    )
    shape = (excess.shape or own_shape) if excess.usual_shape else (own_shape or excess.shape)
    before, after = units.duration(excess.baseline), units.duration(excess.baseline * excess.ratio)
    subject, change = _subject(excess, node, shape, unit), f"from {before} to {after} ({excess.ratio:.1f}x)"
    step = "" if excess.step is None else f"{unit} {excess.step}"
    lost, (where, explanation) = units.duration(excess.lost), _growth(excess, graph)
    if pattern in (LASTING, DRIFT):
        text = f"{subject} went {change}, losing {lost} a {unit if step else 'call'}{_extent(excess)}"
        text += f" (seen at {step})." if step else "."
    else:
        verb = "went" if pattern == LARGER_INPUT else "spiked" if pattern == SPIKE else "spikes now and then,"
        why = " because its input was larger" * (pattern == LARGER_INPUT)
        at = f" at {step}" * (bool(step) and verdict.times == 1)
        text = f"{subject} {verb} {change}{at}{why}, losing {lost}{_extent(excess)}."
        text += f" That is the mean of {verdict.times} times{' since ' + step if step else ''}." * (verdict.times > 1)
        explanation = f" The usual input is {excess.usual_shape}." * (pattern == LARGER_INPUT)
    return Anomaly(
        pattern,
        excess.operator or None,
        excess.ratio,
        excess.baseline,
        excess.lost,
        excess.step,
        excess.device,
        shape or None,
        excess.usual_shape if pattern in (LARGER_INPUT, DRIFT) else None,
        node.layer if node else None,
        node.inputs if node else [],
        text + explanation,
        phase=excess.phase or None,
        where=node.layer if node else where,
    )


def _subject(excess: Excess, node: Node | None, shape: str, unit: str) -> str:
    details = [excess.operator] if node else []
    if excess.in_request:
        details.append(f"model {excess.phase.partition(' ')[2]}")
    if shape:
        details.append(f"input {shape}")
    if node and node.inputs:
        details.append(f"fed by {node.inputs[0]}")
    if not node and excess.position is not None and excess.positions > 1:
        details.append(f"call {excess.position + 1} of {excess.positions} in the {unit}")
    name = node.layer if node else excess.operator or f"The whole {unit}"
    return f"{name} ({', '.join(details)})" if details else name


def _extent(excess: Excess) -> str:
    """What the loss includes."""
    others = f"{excess.other_layers} other slow layer{'s' * (excess.other_layers > 1)}" * bool(excess.other_layers)
    if excess.has_forward and excess.has_backward:
        return f" with the backward pass{' and ' + others if others else ''}"
    in_one = " in the backward pass" if excess.has_backward else " in the forward pass" * bool(excess.layer)
    return in_one * (excess.has_forward or excess.has_backward) + (f", with {others}" if others else "")


def _growth(excess: Excess, graph: Optional[TimedGraph]) -> tuple[str | None, str]:
    """The place where a whole step grew, and a sentence about it."""
    nodes = [None if one.other_layers else node_of(one, graph) for one in excess.grown]
    names = [node.layer if node else one.operator for node, one in zip(nodes, excess.grown)]
    gains = " and ".join(f"{name} (by {units.duration(one.lost)})" for name, one in zip(names, excess.grown))
    places = {
        IN_DATA: ("data", " It grew in the wait for data."),
        IN_INPUT: ("input", f" Its input grew, from {excess.usual_shape}."),
        IN_DEVICE: (excess.device, f" Only {excess.device} is slower{', most in ' + gains if gains else ''}."),
        IN_ALL: ("all operators", f" Most operators are slower{'; most is lost in ' + gains if gains else ''}."),
        IN_SOME: (", ".join(names), f" It grew in {gains}."),
        OUTSIDE: ("outside operators", " It grew outside MXNet's operators."),
    }
    return places.get(excess.part, (None, ""))

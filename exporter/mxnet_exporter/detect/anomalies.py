"""The detector's events and verdicts in words, with the layer where it is known."""

from __future__ import annotations

from .. import units
from ..model.report import INTERMITTENT, LARGER_INPUT, LASTING, Anomaly
from ..model.shapes import shape_text
from ..model.window import Node
from .excess import WHOLE_STEP, Excess


def describe(pattern: str, excess: Excess, node: Node | None) -> Anomaly:
    shapes = [shape_text(shape) for shape in node.input_shapes[:1] if shape] if node else []
    shape = shapes[0] if shapes and not excess.usual_shape else excess.shape
    details = [excess.operator] if node else []
    unit = "request" if excess.in_request else "step"
    if excess.in_request:
        details.append(f"model {excess.phase.partition(' ')[2]}")
    if shape:
        details.append(f"input {shape}")
    if node and node.inputs:
        details.append(f"fed by {node.inputs[0]}")
    if not node and excess.position is not None and excess.positions > 1:
        details.append(f"call {excess.position + 1} of {excess.positions} in the {unit}")
    subject = node.layer if node else excess.operator or f"The whole {unit}"
    subject += f" ({', '.join(details)})" if details else ""
    before, after = units.duration(excess.baseline), units.duration(excess.baseline * excess.ratio)
    change = f"from {before} to {after} ({excess.ratio:.1f}x)"
    lost = units.duration(excess.lost)
    at = f"{'by' if excess.end is None else 'at'} {unit} {excess.step}"
    usual = f" The usual input is {excess.usual_shape}." if excess.usual_shape else ""
    if pattern == LASTING:
        text = f"{subject} went {change}, losing {lost} a {unit} (seen {at}).{usual}"
    elif pattern == LARGER_INPUT:
        text = f"{subject} went {change} {at} because its input was larger, losing {lost}.{usual}"
    else:
        verb = "spikes now and then," if pattern == INTERMITTENT else "spiked"
        text = f"{subject} {verb} {change} {at}, losing {lost}."
    return Anomaly(
        pattern,
        None if excess.operator == WHOLE_STEP else excess.operator,
        excess.ratio,
        excess.baseline,
        excess.lost,
        excess.step,
        excess.device,
        shape or None,
        excess.usual_shape,
        node.layer if node else None,
        node.inputs if node else [],
        text,
        phase=excess.phase or None,
    )

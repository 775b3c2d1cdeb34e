"""The detector's events and verdicts in words, with the layer where it is known."""

from __future__ import annotations

from typing import Callable, Optional

from ... import units
from ...model.report import DRIFT, INTERMITTENT, LARGER_INPUT, LASTING, Anomaly
from ...model.shapes import shape_text
from ...model.window import Node
from .verdicts import IN_ALL, IN_DATA, IN_DEVICE, IN_INPUT, IN_SOME, OUTSIDE, WHOLE_STEP, Excess

LayerOf = Callable[[Excess], Optional[Node]]


def describe(pattern: str, excess: Excess, layer_of: LayerOf) -> Anomaly:
    node = None if excess.operator == WHOLE_STEP else layer_of(excess)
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
    change, lost = f"from {before} to {after} ({excess.ratio:.1f}x)", units.duration(excess.lost)
    at = f"{'by' if excess.end is None and excess.operator else 'at'} {unit} {excess.step}"
    where, explanation = _growth(excess, layer_of)
    if pattern == LARGER_INPUT:
        text = f"{subject} went {change} {at} because its input was larger, losing {lost}."
        explanation = f" The usual input is {excess.usual_shape}."
    elif pattern in (LASTING, DRIFT):
        text = f"{subject} went {change}, losing {lost} a {unit} (seen {at})."
    else:
        verb = "spikes now and then," if pattern == INTERMITTENT else "spiked"
        text = f"{subject} {verb} {change} {at}, losing {lost}."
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


def _growth(excess: Excess, layer_of: LayerOf) -> tuple[str | None, str]:
    """The place where a whole step grew, and a sentence about it."""
    if excess.operator and excess.usual_shape:
        return None, f" Its baseline is estimated from the input {excess.usual_shape}."
    nodes = [(layer_of(one), one) for one in excess.grown]
    names = [node.layer if node else one.operator for node, one in nodes]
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

"""Autograd keeps the graph of every step, since each feeds the next."""

from __future__ import annotations

from typing import Iterator

from ....model.report import Diagnosis
from ...stats.condition import Condition
from ..leaks import GRAPH, leaks

_ADVICE = "Call detach() on what one step hands to the next there, such as a state or a running sum."


def check(condition: Condition) -> Iterator[Diagnosis]:
    for leak in leaks(condition, GRAPH):
        where = str(condition.growth.kept_graph)
        cause = f"Autograd keeps the graph of every step, since a result of the step before is used again at {where}."
        yield leak.diagnosis("graph_leak", cause, _ADVICE, where)

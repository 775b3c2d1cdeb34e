"""Without the timer, a network's layers are known from its symbol, and their times only by the order of the calls."""

from __future__ import annotations

from contextlib import suppress
from typing import Iterable

from ...model.symbol import nodes_of, read_symbol
from ...model.window import BY_ORDER, LayerTimes, Node, Step


class Symbols:
    def __init__(self) -> None:
        self.is_known = False
        self._nodes: list[Node] = []
        self._phases: set[str] = set()  # that have been given these

    def add(self, text: str) -> None:
        self.is_known, self._phases = True, set()
        with suppress(ValueError):  # it is too large, or a piece of it was lost
            self._nodes = nodes_of(read_symbol(text))

    def graphs(self, steps: Iterable[Step]) -> list[LayerTimes]:
        shapes = {step.phase: step.shape for step in steps if self._nodes and step.phase not in self._phases}
        self._phases.update(shapes)
        return [LayerTimes(phase, shape, 0, self._nodes, method=BY_ORDER) for phase, shape in shapes.items()]

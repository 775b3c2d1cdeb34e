"""The outputs through which gradient calls can be marked, kept no longer than autograd keeps them."""

from __future__ import annotations

import weakref
from typing import Any, Sequence

_GRADIENT_READS_OUTPUT = frozenset(
    ("Activation", "LeakyReLU", "Pooling", "relu", "sigmoid", "tanh", "softmax", "log_softmax")
)


class _Link:
    """Like autograd's own node, it lives as long as the script holds its array or one computed from it."""

    def __init__(self, parents: list[_Link]) -> None:
        self.parents = parents
        self.output: Any = None


class KeptOutputs:
    def __init__(self) -> None:
        self._by_array: dict[int, _Link] = {}  # by the array's id
        self._by_node: weakref.WeakValueDictionary[int, _Link] = weakref.WeakValueDictionary()

    def recorded(self, node: int, operator: str, inputs: Sequence[Any], outputs: Sequence[Any], trained: bool) -> None:
        """For a call that autograd saw, and that made new arrays. `trained`: one of its weights has a gradient."""
        parents = [self._by_array[id(array)] for array in inputs if id(array) in self._by_array]
        if parents or trained:
            link = self._by_node[node] = _Link(parents)
            if operator in _GRADIENT_READS_OUTPUT and not trained:
                link.output = outputs[0].detach()  # the same memory, without the graph behind it
            self._by_array.update((id(array), link) for array in outputs)

    def viewed(self, array: Any, view: Any) -> None:
        if id(array) in self._by_array:
            self._by_array.setdefault(id(view), self._by_array[id(array)])

    def detached(self, array: Any) -> None:
        """Another graph may now read it, later than its own gradient call does."""
        if id(array) in self._by_array:
            self._by_array[id(array)].output = None

    def deleted(self, array: Any) -> None:
        self._by_array.pop(id(array), None)

    def take(self) -> dict[int, Any]:
        """By node. Nothing is kept afterwards."""
        outputs = {node: link.output for node, link in self._by_node.items() if link.output is not None}
        self._by_array.clear()
        return outputs

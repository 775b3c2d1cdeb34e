"""What a Gluon block is, as a network. Learned once, and kept without keeping the block alive."""

from __future__ import annotations

import weakref
from typing import Any, Iterable, Iterator

from ..mxnet.marks import Handle
from .naming import name_of_block
from .spans import Network, Recurrence


def blocks_in(block: Any) -> Iterator[Any]:
    """Without calling any method that a subclass may have replaced."""
    waiting, seen = [block], set()
    while waiting:
        current: Any = waiting.pop()
        current = current() if isinstance(current, weakref.ref) else current  # as version 2 holds children
        if id(current) not in seen:
            seen.add(id(current))
            yield current
            waiting += reversed(current._children.values())


def parameters_of(block: Any) -> list[Any]:
    tables = (table for inner in blocks_in(block) for table in (inner._reg_params, getattr(inner, "_params", {})))
    return list({id(parameter): parameter for table in tables for parameter in table.values()}.values())


def first_weights(parameters: Iterable[Any]) -> list[Handle]:
    """The first layer's gradient comes last, and so does its update."""
    handles: list[Handle] = []
    for parameter in parameters:
        if parameter is not None and parameter._grad_req != "null" and parameter._data:
            handles += [array.handle for array in parameter._data]
            if len(handles) >= 2 * len(parameter._data):
                break
    return handles


class KnownBlock:
    def __init__(self, block: Any, cell: type) -> None:
        # Weak: a parameter holds its trainer, and a dist kvstore that outlives the script aborts the process.
        self.block = weakref.ref(block)
        self._parameters = [weakref.ref(one) for one in parameters_of(block) if one._differentiable]
        self.network: Network | None = None
        self.is_settled = False
        self._recurrence, self._name = _recurrence(block, cell), name_of_block(block)
        self.settle()

    def settle(self) -> None:
        """Again after its first call, which gives deferred parameters their shapes."""
        parameters = list(filter(None, (reference() for reference in self._parameters)))
        if parameters:
            fingerprint = hash(tuple(parameter._shape or () for parameter in parameters))
            accumulates = any(parameter._grad_req == "add" for parameter in parameters)
            self.network = Network(id(parameters[0]), fingerprint, self._recurrence, accumulates, self._name)

    def first_weights(self) -> list[Handle]:
        return first_weights(reference() for reference in self._parameters)


def _recurrence(block: Any, cell: type) -> Recurrence:
    if isinstance(block, cell):
        return Recurrence.CELL
    blocks = list(blocks_in(block))
    layouts = {vars(inner).get("_layout") for inner in blocks}
    if "TNC" in layouts:
        return Recurrence.TIME_MAJOR
    recurrent = "NTC" in layouts or any(isinstance(inner, cell) for inner in blocks)
    return Recurrence.INSIDE if recurrent else Recurrence.NONE


class KnownBlocks:
    """With no callback on the references: Python would drop an exception that a signal raised in one."""

    def __init__(self, cell: type) -> None:
        self._cell = cell
        self._by_id: dict[int, KnownBlock] = {}
        self._room = 1024

    def of(self, block: Any) -> KnownBlock:
        known = self._by_id.get(id(block))
        if known is None or known.block() is not block:
            if len(self._by_id) >= self._room:
                self._by_id = {key: old for key, old in list(self._by_id.items()) if old.block() is not None}
                self._room = 1024 + 2 * len(self._by_id)
            known = self._by_id[id(block)] = KnownBlock(block, self._cell)
        return known

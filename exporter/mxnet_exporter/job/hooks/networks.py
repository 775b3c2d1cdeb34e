"""What a Gluon block is, as a layer and as a network. Learned once, and kept without keeping the block alive."""

import weakref
from itertools import chain, count
from typing import Any, Callable, Dict, Iterable, Iterator, List, Optional, Tuple

from ..marks import Handle
from .naming import name_of_block

# Its key, a fingerprint, its recurrence, whether its gradients add up, and its name: see the reader's Network.
Network = Tuple[int, int, int, bool, str]
NOT_RECURRENT, RECURRENT_INSIDE, TIME_MAJOR, CELL = range(4)

_MOST_NAMES = 20_000


def blocks_in(block: Any) -> Iterator[Any]:
    """Without calling any method that a subclass may have replaced."""
    waiting, seen = [block], set()
    while waiting:
        current: Any = waiting.pop()
        current = current() if isinstance(current, weakref.ref) else current  # as version 2 holds children
        if id(current) not in seen:
            seen.add(id(current))
            yield current
            waiting += list(current._children.values())[::-1]


def parameters_of(block: Any) -> List[Any]:
    tables = (table for inner in blocks_in(block) for table in (inner._reg_params, getattr(inner, "_params", {})))
    return list({id(parameter): parameter for table in tables for parameter in table.values()}.values())


def first_weights(parameters: Iterable[Any]) -> List[Handle]:
    """The first layer's gradient comes last, and so does its update."""
    handles: List[Handle] = []
    for parameter in parameters:
        if parameter is not None and parameter._grad_req != "null" and parameter._data:
            for array in parameter._data:
                handles.append(array.handle)
            if len(handles) >= 2 * len(parameter._data):
                break
    return handles


class KnownBlock:
    __slots__ = ("_parameters", "block", "is_settled", "network", "text")

    def __init__(self, block: Any, text: int) -> None:
        # Weak: a parameter holds its trainer, and a dist kvstore that outlives the script aborts the process.
        self.block, self.text = weakref.ref(block), text  # the second is the place of its name on the tape
        self._parameters: List[Callable[[], Any]] = []
        self.network: Optional[Network] = None  # for good, if it has no parameters
        self.is_settled = False

    def learn(self, cell: type) -> None:
        """When it is first called from outside any network, and again after that gave deferred parameters a shape."""
        block = self.block()
        parameters = [one for one in parameters_of(block) if one._differentiable]
        self._parameters = [weakref.ref(one) for one in parameters]
        self.is_settled = bool(self.network or not parameters)
        if parameters:
            fingerprint = hash(tuple(parameter._shape or () for parameter in parameters))
            accumulates = any(parameter._grad_req == "add" for parameter in parameters)
            self.network = id(parameters[0]), fingerprint, _recurrence(block, cell), accumulates, name_of_block(block)

    def first_weights(self) -> List[Handle]:
        return first_weights(reference() for reference in self._parameters)


def _recurrence(block: Any, cell: type) -> int:
    if isinstance(block, cell):
        return CELL
    blocks = list(blocks_in(block))
    layouts = {vars(inner).get("_layout") for inner in blocks}
    if "TNC" in layouts:
        return TIME_MAJOR
    return RECURRENT_INSIDE if "NTC" in layouts or any(isinstance(inner, cell) for inner in blocks) else NOT_RECURRENT


class KnownBlocks:
    """With no callback on the references: Python would drop an exception that a signal raised in one."""

    def __init__(self, text: Optional[Callable[[str], int]]) -> None:
        self.by_id: Dict[int, KnownBlock] = {}
        self._text, self._room = text, 1024
        self._owners: Dict[str, Callable[[], Any]] = {}  # by name

    def add(self, block: Any) -> KnownBlock:
        if len(self.by_id) >= self._room:
            self.by_id = {key: old for key, old in list(self.by_id.items()) if old.block() is not None}
            self._room = 1024 + 2 * len(self.by_id)
        known = self.by_id[id(block)] = KnownBlock(block, self._name(block))
        return known

    def _name(self, block: Any) -> int:
        """The calls of a block with no prefix are its parent's. Two living blocks with one name are told apart."""
        stem, owners = vars(block).get("_name"), self._owners
        if not (self._text and stem and type(stem) is str) or vars(block).get("_empty_prefix"):
            return 0
        if len(owners) >= _MOST_NAMES:
            return 0
        names = chain([stem], (f"{stem}#{number}" for number in count(2)))
        name = next(name for name in names if name not in owners or owners[name]() is None)
        owners[name] = weakref.ref(block)
        return self._text(name)

"""Tells the timer, on the script's threads, which pass and which block the calls that follow belong to."""

from __future__ import annotations

import itertools
import weakref
from typing import Any, NamedTuple

from ..loop.spans import Forward, Network
from .timer import Timer

FORWARD, BACKWARD, UPDATE = "forward", "backward", "update"
NAMELESS = "/"  # the block of a network that has no prefix
_MOST_PASSES, _MOST_BLOCKS = 2000, 20_000


class Pass(NamedTuple):
    stage: str
    phase: str | None  # as named by the script
    network: str = ""  # for an update, its first parameter
    recorded: bool = True
    training: bool = True


class Passes:
    """The tape outlives a session, and so do the numbers of its passes."""

    by_number: dict[int, Pass] = {}
    without_room = 0
    _numbers: dict[tuple[Any, ...], int] = {}
    _unused = itertools.count(4, 4)  # the timer reads the stage from the lowest bits

    def __init__(self, timer: Timer) -> None:
        self.networks: dict[str, Network] = {}  # the latest of each name
        self.leave_block = timer.leave_block
        self._timer, self._nameless = timer, timer.text(NAMELESS)
        self._blocks: dict[int, tuple[weakref.ref[Any], int]] = {}  # by id, with its name's place on the tape
        self._owners: dict[str, weakref.ref[Any]] = {}  # by name

    def _begin(self, *facts: Any) -> None:
        number = self._numbers.get(facts, 0)
        if not number and len(self._numbers) < _MOST_PASSES:
            number = next(self._unused) + (facts[0] == BACKWARD) + 2 * (facts[0] == UPDATE and len(facts) > 2)
            self.by_number[number] = Pass(*facts)
            number = self._numbers.setdefault(facts, number)
        if not number:
            Passes.without_room += 1
        self._timer.set_pass(number)

    def begin_forward(self, call: Forward, phase: str | None) -> None:
        name = call.network.name
        if name in self.networks or len(self.networks) < _MOST_PASSES:
            self.networks[name] = call.network
        self._begin(FORWARD, phase, name, call.recorded, call.training)

    def begin_recording(self, phase: str | None, training: bool) -> None:
        self._begin(FORWARD, phase, "", True, training)

    def begin_backward(self, phase: str | None) -> None:
        self._begin(BACKWARD, phase)

    def end_backward(self, phase: str | None) -> None:
        """What follows, such as clipping, counts with the update."""
        self._begin(UPDATE, phase)

    def begin_update(self, phase: str | None, parameter: str) -> None:
        self._begin(UPDATE, phase, parameter)

    def end_step(self) -> None:
        self.leave_block(0)  # in case a signal's exception cut a hook short
        self._timer.set_pass(0)

    def enter_block(self, block: Any, is_network: bool) -> int | None:
        """Returns the depth to go back to."""
        known = self._blocks.get(id(block))
        text = known[1] if known and known[0]() is block else self._name(block)
        text = text or self._nameless * is_network
        depth: int | None = self._timer.enter_block(text) if text else None
        return depth

    def _name(self, block: Any) -> int:
        """The calls of a block with no prefix are its parent's. Two living blocks with one name are told apart."""
        stem = vars(block).get("_name")
        if len(self._blocks) >= _MOST_BLOCKS or len(self._owners) >= _MOST_BLOCKS:
            return 0
        reference, text = weakref.ref(block), 0
        if stem and type(stem) is str and not vars(block).get("_empty_prefix"):
            names = itertools.chain([stem], (f"{stem}#{number}" for number in itertools.count(2)))
            name = next(name for name in names if name not in self._owners or self._owners[name]() is None)
            self._owners[name], text = reference, self._timer.text(name)
        self._blocks[id(block)] = reference, text
        return text

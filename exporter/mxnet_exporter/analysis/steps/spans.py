"""The loop's events, as the hooks note them. Times are seconds on the monotonic clock, less any pauses."""

from __future__ import annotations

import enum
from typing import Optional, Tuple

from msgspec import Struct

Shape = Tuple[int, ...]
Shapes = Tuple[Shape, ...]


class Urgency(enum.IntEnum):
    """How much may be left undecided until later spans show what it was."""

    ROUTINE = 0
    FLUSH = 1  # only a step that is plainly under way
    FINAL = 2


class Recurrence(enum.IntEnum):
    NONE = 0
    INSIDE = 1  # it has recurrent cells or layers
    TIME_MAJOR = 2  # it has a layer that takes time as its first axis
    CELL = 3  # it is a cell, and so is called once for each item of a sequence


class Network(Struct, frozen=True, array_like=True, gc=False):
    key: int  # a block and its wrapper have the same one, and so have the buckets of a module
    fingerprint: int = 0  # of the shapes of its parameters
    recurrence: Recurrence = Recurrence.NONE
    accumulates: bool = False  # its gradients add up from pass to pass
    name: str = ""


class Span(Struct, gc=False):
    thread: int
    start: float
    end: float
    number: int = 0
    phase: Optional[str] = None  # as named by the script


class Forward(Span, kw_only=True):
    """A call of a network that is not inside another."""

    network: Network
    shapes: Shapes
    device: int = 0
    recorded: bool = False  # a backward pass could follow
    training: bool = False  # dropout and the like were on
    opens_scope: bool = False
    scope: int = 0  # which `record()` block it was in
    continues: bool = False  # it was given an output of its own, as a cell is given its state
    samples: Optional[int] = None  # where the framework says so
    hints: Tuple[int, ...] = ()  # sizes, seen inside it, that may be the batch size
    bare: bool = False  # it was an executor's, bound by the script itself, and can be no step of a loop
    outputs: int = 0
    # For an inference, once they are known:
    ready: float = 0.0  # when its outputs were
    crowded: bool = False  # another thread's ran at the same time
    is_request: bool = False

    @property
    def is_inference(self) -> bool:
        return not (self.recorded or self.training)

    @property
    def signature(self) -> tuple[int, bool, bool]:
        return self.network.key, self.recorded, self.training


class Backward(Span):
    pass


class Update(Span, kw_only=True):
    optimizer: int
    told: Optional[int] = None  # what the trainer was given, if that was a whole number


class Explicit(Span, kw_only=True):
    """The script called `mxnet_exporter.step()`."""

    samples: Optional[int] = None


class Fetch(Span, kw_only=True):
    delivered: bool = True  # False at the start and the end of an epoch
    wrapped: bool = False  # asked for by another iterator, whose own time we cannot see


class Read(Span, kw_only=True):
    """A wait for a result."""

    values: bool = False  # it took the values too
    is_first: bool = True  # since a forward pass or an update
    is_awaited: bool = False  # it was for an output of its thread's latest inference

"""What the detector is given of a window's calls. Times are seconds of a call's own, without its stalls."""

from __future__ import annotations

from hashlib import blake2b
from typing import List, Optional, Tuple

from msgspec import Struct


def key_of(*facts: object) -> int:
    """The same in every process, so that baselines can be stored and handed on."""
    return int.from_bytes(blake2b(repr(facts).encode(), digest_size=7).digest(), "big")


class Place(Struct, gc=False):
    """One operator at one node, on one device, in one kind of pass."""

    key: int
    operator: str
    device: str
    phase: str = ""  # empty outside any pass
    layer: str = ""
    has_node: bool = True  # or else it stands for all the operator's calls that have none
    position: Optional[int] = None  # in a profiler's trace: among the operator's calls in a step
    positions: int = 0
    is_python: bool = False


class Use(Struct, gc=False):
    """A place with one input. Uses share a key, and so a baseline, if their sizes are within about 30%."""

    key: int
    place: Place
    shape: str  # of the first array
    sizes: Tuple[int, ...]  # elements in each input, and in the first output
    dtype: str = ""
    is_sparse: bool = False
    is_clocked: bool = True  # its stalls are measured
    made_dense: str = ""  # the shape of a sparse input that the operator was given a dense copy of


class SlowCall(Struct, gc=False):
    """It stood out from the calls around it, which may only mean that its input was larger."""

    use: Use
    seconds: float
    end: int  # microseconds of the wall clock
    mark: int  # the latest that the engine had passed
    is_first: bool = False  # with this exact input


class Timings(Struct):
    gains: List[Tuple[Use, int, float]] = []  # calls and their time. A first call adds neither.
    slow: List[SlowCall] = []

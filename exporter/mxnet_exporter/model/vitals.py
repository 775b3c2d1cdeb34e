"""What a window says about the loop itself: where its time went, what it keeps, and whether it moves.

These are part of the window's stored format.
"""

from __future__ import annotations

import os
from typing import Dict, List, Optional, Tuple

from msgspec import Struct, field

DATA, ENGINE, NETWORK, SAVE, DISPATCH, PYTHON, IDLE, GC, UNKNOWN = PARTS = (
    *("data", "engine", "network", "save", "dispatch", "python", "idle", "gc", "unknown"),
)
# How a part was spent, where that changes the advice.
IN_A_READ, IN_A_NETWORK, IN_A_HYBRID_BLOCK = "read", "network", "hybrid"
JUST_BEFORE = "before"  # its place is where Python, which had held the GIL until then, next called MXNet
LOADER, LOADER_WORKERS, ITERATOR, PREFETCHED = "loader", "workers", "iterator", "prefetched"
IMAGE_ITER, PER_SAMPLE = "images", "sample"  # the second is a transform's call of an operator
HOST, WORKERS = "host", "workers"  # whose memory it is, beside each GPU's

MOST_STACK_CHARACTERS = 60_000


class Place(Struct, frozen=True, array_like=True, gc=False):
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line} in {self.function}"


class Use(Struct, frozen=True, array_like=True, gc=False):
    """Of a moment of the loop's time."""

    part: str
    place: Optional[Place] = None
    manner: str = ""
    loop: Optional[Place] = None  # the innermost `for` that it is in, if that is inside a step
    is_recorded: bool = False  # autograd may record it, so that the backward pass has its part too


class Spent(Struct, array_like=True, gc=False):
    phase: str
    use: Use
    seconds: float


class Helper(Struct, frozen=True):
    """A line that the loop waits for, in a loader's worker or thread (DATA), or in a custom operator (ENGINE)."""

    use: Use
    share: float  # of the time of all the helpers of its part


class Setup(Struct):
    """A network was loaded, bound or compiled."""

    what: str
    place: Optional[Place]
    seconds: float


class NotFinite(Struct):
    """A line's scalar has been NaN or infinite at every read for so long."""

    place: Optional[Place]
    reads: int
    passes: int
    seconds: float


class WorkerDeath(Struct):
    signal: int  # of the latest
    count: int
    elapsed: float


class Lag(Struct):
    """How far the engine is behind the loop, at least."""

    steps: int
    seconds: float
    step_seconds: Optional[float] = None  # the engine's own, while it was behind


class KeptArrays(Struct):
    """Those of one line and shape that were made during a census, and outlived it."""

    place: Optional[Place]
    shape: str
    device: str
    per_second: float
    bytes_per_second: float
    may_hold_more: bool  # as a view holds its whole array, and a recorded result its graph


class Census(Struct):
    kept: List[KeptArrays]  # the largest first


class Standstill(Struct):
    """The time since the loop or the engine last got anywhere."""

    seconds: float
    use: Use
    is_on_cpu: bool
    is_moving: bool  # from function to function
    stacks: str
    worker_place: Optional[Place] = None


class MissingUpdates(Struct):
    """Training passes since the last update."""

    passes: int
    seconds: float
    usual_passes: Optional[int]  # the most that an update has followed; None before the first
    place: Optional[Place]
    has_backward: bool
    is_elsewhere: bool = False  # than any pass that an update followed, as in an attack or a saliency map


class Ending(Struct):
    """An exception that nothing caught."""

    exception: str
    place: Optional[Place]
    stacks: str


class Crowding(Struct):
    """MXNet's threads that want a core, and how many of them wait for one at any moment."""

    threads: int
    waiting: float


class Vitals(Struct, omit_defaults=True):
    spent: List[Spent] = []  # in this window's steps
    warm_up: int = 0  # so many of them, at the start, are of the run's first steps
    has_passes: bool = False  # a network has been called in it
    reads: int = 0  # waits for a result, in this window
    overrun: Optional[Spent] = None  # the wait for steps that were counted before the engine had run them
    earlier_overrun: Optional[Spent] = field(default=None, name="repaid")  # which a step of this window holds too
    faulting_seconds: float = 0.0  # of the kernel's, in all threads, that page faults can account for
    is_distributed: bool = False
    lag: Optional[Lag] = None
    held_bytes: Dict[str, int] = {}  # resident, without mapped files; of workers, what they have added
    crowding: Optional[Crowding] = None
    census: Optional[Census] = None
    quiet_seconds: float = 0.0
    longest_pause: float = 0.0  # from which the job has gone on
    standstill: Optional[Standstill] = None
    missing_updates: Optional[MissingUpdates] = field(default=None, name="drought")
    ending: Optional[Ending] = None
    helpers: List[Helper] = []
    setups: List[Setup] = []  # in this window
    not_finite: Optional[NotFinite] = None
    kept_graph: Optional[List[Place]] = None  # as a census ends: the line that feeds a graph from step to step, if any
    worker_death: Optional[WorkerDeath] = None
    full_descriptors: Optional[Tuple[int, str]] = None  # their limit, and what most of them hold
    has_mkldnn: bool = False
    longest_weights: Dict[str, List[int]] = {}
    was_interrupted: bool = False  # by Ctrl-C

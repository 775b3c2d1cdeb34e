"""What the readers produce. Trace times are microseconds; table times are seconds."""

from __future__ import annotations

from typing import Dict, List, Optional, Tuple

from msgspec import MsgspecError, Struct

UNDECODABLE = (MsgspecError, ValueError, RecursionError, OverflowError)  # all that bad bytes make a decoder raise
CHUNK_BYTES = 1 << 17  # of a trace: decodes in about a millisecond, with the GIL held
UNKNOWN_DEVICE = ""
CUSTOM_SECTION = "Custom Operator"
OPERATOR_SECTIONS = ("operator", CUSTOM_SECTION)
MEMORY_SECTIONS = ("Device Storage", "Pool Memory")
API_SECTION = "MXNET_C_API"


class Call(Struct, array_like=True, gc=False):
    start: int
    duration: int
    name: str
    device: str
    thread: int = 0
    layer: str = ""


class Range(Struct, gc=False):
    """A task, frame or event of the user's. A marker has no duration."""

    start: int
    duration: Optional[int]
    domain: str
    name: str


class CounterValue(Struct, gc=False):
    time: int
    domain: str
    name: str
    value: float


class TraceBatch(Struct):
    calls: List[Call] = []
    memory: Dict[str, List[Tuple[int, int]]] = {}  # by device: (time, bytes in use)
    ranges: List[Range] = []
    counters: List[CounterValue] = []

    def extend(self, other: TraceBatch) -> None:
        self.calls += other.calls
        self.ranges += other.ranges
        self.counters += other.counters
        for device, samples in other.memory.items():
            self.memory.setdefault(device, []).extend(samples)


class Row(Struct, gc=False):
    section: str
    name: str
    count: int
    total: float
    shortest: float
    longest: float
    mean: float = 0.0


class MemoryRow(Struct, gc=False):
    device: str
    lowest: int
    highest: int


class Table(Struct):
    rows: List[Row] = []
    memory: List[MemoryRow] = []
    old_header: bool = False
    incomplete: bool = False
    rounded: bool = False


class Kernel(Struct):
    name: str
    calls: int
    total_seconds: float
    device: Optional[str] = None
    function: str = ""  # `name`, readable
    label: str = ""  # with what tells it from others of that function
    share: Optional[float] = None  # of the time in all kernels


class Copy(Struct):
    direction: str
    calls: Optional[int]
    total_seconds: Optional[float]
    bytes: Optional[int] = None
    reasons: Dict[str, int] = {}  # the bytes, by why they moved
    elapsed_seconds: Optional[float] = None  # in which any was under way, if that is known: they may overlap

    @property
    def seconds(self) -> float | None:
        return self.total_seconds if self.elapsed_seconds is None else self.elapsed_seconds


class Allocation(Struct):
    device: str
    layer: str
    kind: str
    bytes: int


def device_name(raw: str) -> str:
    """`Memory: cpu pinned/` and `cpu pinned/` are both `cpu pinned`."""
    return raw.split("Memory:", 1)[-1].strip().rstrip("/")

"""A report. Its JSON is a stored, public format: keys are added, never changed."""

from __future__ import annotations

from typing import Dict, List, Optional

from msgspec import Struct

from ..read.records import Allocation, Copy, Kernel
from ..stats.anomalies import Anomaly
from ..stats.histogram import Histogram
from ..stats.history import Point
from ..stats.kinds import kind_of

REPORT_VERSION = 1


class Operator(Struct):
    name: str
    device: Optional[str]
    calls: int
    total_seconds: float
    kind: str = "compute"
    share: Optional[float] = None  # of the time in all operators but bookkeeping
    max_seconds: Optional[float] = None
    p50_seconds: Optional[float] = None
    p90_seconds: Optional[float] = None
    p99_seconds: Optional[float] = None
    first_seconds: Optional[float] = None


def operator_row(
    name: str, device: str | None, calls: int, seconds: float, longest: float, histogram: Histogram | None
) -> Operator:
    row = Operator(name, device or None, calls, seconds, kind_of(name), max_seconds=longest)
    if histogram and histogram.count:
        row.p50_seconds, row.p90_seconds, row.p99_seconds = map(histogram.quantile, (0.5, 0.9, 0.99))
    return row


class Memory(Struct):
    device: str
    peak_bytes: int
    mean_bytes: Optional[int] = None
    used_bytes: Optional[int] = None


class Device(Struct):
    device: str
    busy_ratio: Optional[float]


class UserRange(Struct):
    domain: str
    name: str
    calls: int
    total_seconds: Optional[float]  # None for a marker, or where a table cannot tell a task from a counter


class UserCounter(Struct):
    domain: str
    name: str
    value: float


class Phase(Struct):
    phase: str
    steps: int
    total_seconds: float
    samples: Optional[int] = None
    data_wait_seconds: Optional[float] = None


class GraphNode(Struct):
    layer: str
    operator: str
    inputs: List[str]
    input_shapes: List[Optional[List[int]]]
    forward_seconds: Optional[float]
    backward_seconds: Optional[float]
    exact: bool
    candidates: List[str] = []  # the nodes that share this time, when it is not exact
    device: Optional[str] = None
    critical: bool = False
    memory_bytes: Dict[str, int] = {}


class GraphMemory(Struct):
    kind: str
    bytes: int
    basis: str


class Graph(Struct):
    version: int = REPORT_VERSION
    nodes: List[GraphNode] = []
    phase: Optional[str] = None
    shape: Optional[str] = None
    steps: int = 0
    attributed_share: Optional[float] = None
    update_seconds: Optional[float] = None
    memory: List[GraphMemory] = []


class Live(Struct):
    rank: str
    state: str
    mxnet_version: str
    mode: str
    age_seconds: float
    traced_share: Optional[float]
    maps_layers: bool
    history: List[Point]
    standing: List[Anomaly]


class Profile(Struct):
    source: str
    format: str = ""
    seconds: Optional[float] = None
    operators: List[Operator] = []
    copies: List[Copy] = []
    memory: List[Memory] = []
    kernels: List[Kernel] = []
    findings: List[str] = []
    warnings: List[str] = []
    seconds_by_kind: Dict[str, float] = {}
    devices: List[Device] = []
    c_api: List[UserRange] = []
    ranges: List[UserRange] = []
    counters: List[UserCounter] = []
    allocations: List[Allocation] = []
    phases: List[Phase] = []
    anomalies: List[Anomaly] = []
    graph: Optional[Graph] = None
    live: Optional[Live] = None
    number: Optional[int] = None  # where the source holds several

    @property
    def title(self) -> str:
        return f"{self.source} #{self.number}" if self.number else self.source


class Change(Struct):
    """Mean seconds per call; None where the operator is absent."""

    name: str
    old_calls: int
    new_calls: int
    old_seconds: Optional[float]
    new_seconds: Optional[float]
    ratio: Optional[float]
    regression: bool = False


class Comparison(Struct):
    old: str
    new: str
    changes: List[Change]


class Report(Struct):
    version: int = REPORT_VERSION
    profiles: List[Profile] = []
    comparisons: List[Comparison] = []
    ranks: List[str] = []

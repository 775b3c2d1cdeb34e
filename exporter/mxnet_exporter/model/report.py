"""A report. Its JSON is a stored, public format: keys are added, never changed."""

from __future__ import annotations

from typing import Any, Dict, List, Optional, Sequence

from msgspec import Struct

from .kinds import COPY
from .records import Allocation, Copy, Kernel
from .views import Views
from .window import Surroundings

REPORT_VERSION = 1
LASTING, INTERMITTENT, LARGER_INPUT, SPIKE = "lasting", "intermittent", "larger_input", "spike"
DRIFT, DENORMALS, OUT_OF_MEMORY = "drift", "denormals", "out_of_memory"
HANG, CRASH = "hang", "crash"
CODES = {LASTING: "slowdown", DRIFT: DRIFT, INTERMITTENT: "spikes", SPIKE: "spikes", LARGER_INPUT: LARGER_INPUT}
INFO, WARNING, CRITICAL = "info", "warning", "critical"
KEEP_MEMORY = "MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=4000000000 MALLOC_ARENA_MAX=1"
# What a warning is about.
OPERATORS, PERCENTILES, MEMORY, COPIES, LAYERS = "operators", "percentiles", "memory", "copies", "layers"


class Anomaly(Struct):
    pattern: str
    operator: Optional[str]  # None: the whole step
    ratio: float
    baseline_seconds: float
    lost_seconds: float
    step: Optional[int]
    device: Optional[str]
    shape: Optional[str]  # of the layer's input if the layer is known, else of the network's
    usual_shape: Optional[str]
    layer: Optional[str]
    inputs: List[str]
    text: str
    time: Optional[float] = None
    trace: Optional[int] = None  # the number of the trace kept around it
    phase: Optional[str] = None
    where: Optional[str] = None  # the layer; or for the whole step, the device, the operators or the part that grew
    causes: Dict[str, Optional[str]] = {}  # what has changed since it was healthy, each with its layer if it has one
    advice: str = ""  # from those causes
    step_pair: Optional[int] = None  # the number of its slow and its healthy step, in the page
    ended: Optional[float] = None  # the time at which its verdict did
    accepted: bool = False  # it ended because its speed became the new baseline


class Diagnosis(Struct):
    """Programs should match on `code`, never on the words."""

    code: str
    severity: str
    text: str
    advice: str
    share: Optional[float] = None  # of wall time
    where: Optional[str] = None
    evidence: Dict[str, Any] = {}

    @property
    def sentences(self) -> str:
        """It has no advice where none is known to apply."""
        return f"{self.text} {self.advice}".rstrip()


class Exhaustion(Struct):
    """A GPU's memory when an allocation failed."""

    time: float
    elapsed_seconds: float
    device: Optional[str]
    is_device_certain: bool
    requested_bytes: Optional[int]
    total_bytes: Optional[int] = None
    used_bytes: Optional[int] = None
    arrays_bytes: Optional[int] = None  # their peak in the last 2 minutes
    pool_bytes: Optional[int] = None  # all else that this process held: the pool's free blocks and CUDA's context
    other_processes_bytes: Optional[int] = None
    largest_layers: Dict[str, int] = {}
    layers_shape: Optional[str] = None  # the input on which they were measured


class Point(Struct):
    """Rates since the point before."""

    time: float
    steps_per_second: Optional[float]
    samples_per_second: Optional[float]
    compute_ratio: Optional[float]
    copy_ratio: Optional[float]
    data_wait_ratio: Optional[float]
    cpu_ratio: Optional[float]
    memory_bytes: Dict[str, int]
    gpu_utilization: Dict[str, float]
    inferences_per_second: Optional[float] = None
    inference_ratio: Optional[float] = None  # share of the time with one under way
    p50_seconds: Optional[float] = None  # of the inferences
    p99_seconds: Optional[float] = None
    parts: Dict[str, float] = {}  # shares of the loop's time
    resident_bytes: Optional[float] = None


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
    parts: Dict[str, float] = {}  # seconds, which add up to the total


class TypicalStep(Struct):
    """Of one phase, or the inference of one model, once it has warmed up."""

    phase: str
    steps: int
    seconds: float
    low_seconds: float  # this and the next bound the middle half of the stretches of the run
    high_seconds: float
    warm_up_steps: int
    warm_up_seconds: float


class HotLine(Struct):
    file: str
    line: int
    function: str
    share: float  # of the loop's time, without waits for the engine or for peers
    parts: Dict[str, float] = {}  # shares too, with those waits
    within: Optional[str] = None  # a loader or a custom operator that the loop waits for
    is_exact: bool = True  # or else the time was spent just before this line


class RunRecord(Surroundings):
    started: Optional[float] = None
    cores: Optional[float] = None
    gpus: List[str] = []
    batch_shapes: Dict[str, str] = {}  # by phase
    hybridized: Optional[str] = None  # yes, no or partly
    starved_share: Optional[float] = None  # of the time, for which it waited for a core
    page_fault_share: Optional[float] = None  # of its recent time


class Model(Struct):
    """A network's calls outside training."""

    model: str
    inferences: int
    total_seconds: float
    p50_seconds: float
    p99_seconds: float
    samples: Optional[int] = None


class DeviceShare(Struct):
    forward_seconds: Optional[float]
    backward_seconds: Optional[float]
    memory_bytes: Dict[str, int]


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
    calls: int = 1  # in a step, on all devices; the times and the memory are their sums
    forward_exact: Optional[bool] = None  # it may be so where the backward time is not
    by_device: Dict[str, DeviceShare] = {}  # for a layer that runs on several
    fused: List[str] = []  # the layers that MXNet runs as this one kernel
    forward_flops: Optional[float] = None  # a multiplication and an addition count as two
    backward_flops: Optional[float] = None
    flops_per_second: Optional[float] = None
    bytes_per_second: Optional[float] = None  # of its inputs and outputs, for a layer without FLOPs
    spare_seconds: Optional[float] = None  # what it would save at the best rates that its device reaches in this job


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
    methods: List[str] = []  # how its calls were matched with layers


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
    serving: bool = False
    idle: bool = False
    uncounted_copies: List[str] = []
    out_of_memory: Optional[Exhaustion] = None
    overhead: Optional[float] = None  # the share of the job's throughput that watching costs
    recorded_seconds: Optional[float] = None  # that the operators' totals cover, if that is not the whole run
    interval: float = 1.0  # between its reports
    quiet_seconds: float = 0.0  # since the loop or the engine last got anywhere
    layers_measured_at: Optional[float] = None  # seconds into the run
    layers_wait: str = ""  # in reports of release 0.2 only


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
    diagnoses: List[Diagnosis] = []  # `findings` has each as a sentence
    models: List[Model] = []
    incomplete: bool = False  # rows are missing, so nothing can be said to dominate
    views: Optional[Views] = None
    run: Optional[RunRecord] = None
    typical_steps: List[TypicalStep] = []
    hot_lines: List[HotLine] = []
    elapsed_by_kind: Dict[str, float] = {}  # in which any call of that kind was under way, where there are copies
    warning_topics: Dict[str, str] = {}  # for each warning that is about some figures only

    def elapsed(self, kind: str) -> float:
        """The seconds of compute or of copies. Calls that overlap count once, where that is known."""
        rows: Sequence[Kernel | Copy] = self.copies if kind == COPY and self.kernels else self.kernels
        summed = self.seconds_by_kind.get(kind, sum(row.total_seconds or 0.0 for row in rows))
        return self.elapsed_by_kind.get(kind, summed)

    def warn(self, text: str, topic: str = "") -> None:
        self.warnings.append(text)
        if topic:
            self.warning_topics[text] = topic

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
    added_seconds: Optional[float] = None  # to the total, with the old run scaled to the new one's length


class Difference(Struct):
    what: str
    old: Optional[str]
    new: Optional[str]


class PhaseChange(Struct):
    phase: str
    old_seconds: float  # of a typical step
    new_seconds: float
    is_beyond_noise: bool
    regression: bool = False
    old_warm_up_seconds: Optional[float] = None
    new_warm_up_seconds: Optional[float] = None


class LayerChange(Struct):
    """Seconds in a step, also for the optimizer and for the loop's parts other than the engine."""

    name: str
    operator: Optional[str]
    old_seconds: Optional[float]
    new_seconds: Optional[float]
    added_seconds: float
    regression: bool = False


class Comparison(Struct):
    old: str
    new: str
    changes: List[Change]
    old_seconds: Optional[float] = None  # in operators, scaled
    new_seconds: Optional[float] = None
    scale: float = 1.0
    old_step_seconds: Optional[float] = None
    new_step_seconds: Optional[float] = None
    regression: bool = False  # of a step; or of the total, where steps are unknown
    text: str = ""
    differences: List[Difference] = []  # in what was run
    phases: List[PhaseChange] = []
    layers: List[LayerChange] = []
    warnings: List[str] = []


class Report(Struct):
    version: int = REPORT_VERSION
    profiles: List[Profile] = []
    comparisons: List[Comparison] = []
    ranks: List[str] = []
    others: List[Profile] = []  # for the live page: the other ranks, without their operators

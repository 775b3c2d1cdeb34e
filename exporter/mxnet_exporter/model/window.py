"""The window: what a process did in about a second. A reader makes it of a tape, and format 1 stored it.

A checkpoint holds one. New fields need defaults; any other change needs a new FORMAT_VERSION.
Times named `start` or `end` are microseconds of the wall clock, as in MXNet's trace.
"""

from __future__ import annotations

from typing import Dict, List, Optional, Tuple

from msgspec import Struct, field

from .copies import Reasons
from .records import Row
from .timings import Timings
from .vitals import DATA, Vitals

FORMAT_VERSION = 2

# Marks show places in the engine's time. In a trace they stand as calls with these names.
OWN_PREFIX = "mxnet_exporter:"
SPAN_MARK = OWN_PREFIX + "span:"  # and the number of the span that had just ended
STEP_MARK = OWN_PREFIX + "step:"  # release 0.1 wrote these instead, with the step's number
GRADIENT_MARK = OWN_PREFIX + "gradient:"  # of format 1 only

# How calls were matched with layers. docs/layers.md explains each way.
BY_TIMER, BY_ORDER = "timer", "order"

STATES = ("starting", "running", "finished", "failed")
TRAIN = "train"
VALIDATION = "validation"
INFERENCE = "inference"  # with a model's name, the phase of a request
MOST_MODELS = 20


class RunInfo(Struct):
    id: str
    rank: str
    started: float
    mode: str = "auto"
    interval: float = 1.0
    trace_budget: float = 0.01
    slowdown_factor: float = 10.0
    baseline_hold: float = 21600.0
    max_names: int = 500
    user_ranges: bool = False
    watched: bool = False  # it runs under `watch`, so its counts go on from those of the last process with its rank
    disposable: bool = False  # its parent ends it with a signal, as a pool does, so a sudden end is no failure
    max_overhead: Optional[float] = None
    process: Optional[int] = None
    rank_may_change: bool = False  # to that of a distributed kvstore, once the script makes one
    former_rank: Optional[str] = None


class Surroundings(Struct):
    """What was run, and on what."""

    command: str = ""  # with credentials masked
    host: str = ""
    cpu: str = ""
    versions: Dict[str, str] = {}
    variables: Dict[str, str] = {}  # MXNet's, OpenMP's and those of the math libraries
    optimizer: Optional[str] = None


class Step(Struct, array_like=True, gc=False):
    number: int
    phase: str
    start: int
    seconds: float
    samples: Optional[int] = None
    data_wait: Optional[float] = None  # from release 0.1 only, which had no `parts`
    shape: str = ""  # of all the inputs of its networks; empty when unknown
    size: int = 0  # elements in those inputs
    serialized: bool = False  # in format 1: it ran one operator at a time
    network: int = 0  # a fingerprint of the shapes of the trained parameters; 0 when unknown
    mark: int = 0  # the number in the mark that follows it
    parts: Dict[str, float] = {}  # seconds that were timed; Vitals.spent has all the parts
    is_request: bool = False  # one inference of a server: only the detector takes it for a step
    crowded: bool = False  # another thread's request ran at the same time

    def __post_init__(self) -> None:
        self.mark = self.mark or self.number
        if self.data_wait is not None:
            self.parts[DATA], self.data_wait = self.data_wait, None


class Inferences(Struct):
    """Those of one model."""

    model: str
    microseconds: List[int]
    samples: Optional[int] = None


class SourceHealth(Struct):
    up: bool
    errors: int = 0
    dropped: int = 0
    cpu_seconds: float = 0.0
    age: Optional[float] = None
    message: str = ""


class GpuReading(Struct):
    index: int
    uuid: str
    model: str
    up: bool
    device: Optional[str] = None
    values: Dict[str, float] = {}  # by metric name, less "mxnet_gpu_"
    throttled: Dict[str, bool] = {}
    ecc_errors: Dict[str, int] = {}
    xids: Dict[int, float] = {}
    in_use: Optional[bool] = None


class OutOfMemory(Struct):
    time: float
    device: Optional[str] = None  # that was asked for memory, or else that of the array that raised the error
    is_device_certain: bool = False
    requested_bytes: Optional[int] = None
    gpus: List[GpuReading] = []  # just after it


class UserValue(Struct):
    domain: str
    name: str
    value: float


class Work(Struct, array_like=True, frozen=True):
    """Of one pass of a layer in a step."""

    flops: Optional[float]
    bytes: Optional[float]  # read and written


class Table(Struct):
    """A weight from which a layer looks up rows, and whose gradient is dense."""

    shape: List[int]
    rows_used: float  # in a step, at most
    seconds: float  # in a step, of all the calls that go through the whole of it
    is_shared: bool  # other operators use it too


class Node(Struct, omit_defaults=True):
    """One operator in the network. Nodes come in an order where inputs precede a first call."""

    layer: str
    operator: str
    inputs: List[str] = []
    input_shapes: List[Optional[List[int]]] = []
    device: Optional[str] = None
    has_parameters: bool = False
    parameter_bytes: Optional[int] = None
    gradient_bytes: Optional[int] = None
    optimizer_bytes: Optional[int] = None
    activation_bytes: Optional[int] = None
    same_as: Optional[str] = None  # the earlier node of which this is a further call, perhaps on another device
    fused: List[str] = []  # the layers that MXNet runs as this one kernel
    dtype: Optional[str] = None
    layout: Optional[str] = None  # of its axes, or "sparse"; None for the default
    denormal_share: Optional[float] = None  # of a sample of its weights
    calls: int = 1  # in a step
    is_in_graph: bool = False  # hybridized, or of a symbol
    forward_work: Optional[Work] = None
    backward_work: Optional[Work] = None
    table: Optional[Table] = None

    def memory(self) -> dict[str, int]:
        sizes = {
            "parameters": self.parameter_bytes,
            "gradients": self.gradient_bytes,
            "optimizer": self.optimizer_bytes,
            "activations": self.activation_bytes,
        }
        return {kind: size for kind, size in sizes.items() if size is not None}


class SharedTime(Struct, array_like=True):
    """That of a fused kernel which computes the gradients of several nodes."""

    nodes: List[int]
    seconds: float


class LayerTimes(Struct):
    """The graph of one phase. Times are means for a step; by order, they are left for the reader to find."""

    phase: str
    shape: str
    steps: int
    nodes: List[Node] = []
    forward: List[Optional[float]] = []  # by node
    backward: List[Optional[float]] = []
    shared: List[SharedTime] = []
    work_seconds: float = 0.0  # in both passes, with or without a layer; 0 if that is unknown
    update_seconds: float = 0.0
    method: str = BY_TIMER


class OperatorCalls(Struct, array_like=True):
    name: str
    device: str
    nanoseconds: int
    longest: int
    bins: Dict[int, int]  # calls, by a bin's upper edge

    @property
    def calls(self) -> int:
        return sum(self.bins.values())


class MemoryUse(Struct, array_like=True):
    device: str
    used: int
    peak: int  # in this window


class Visit(Struct, array_like=True, gc=False):
    """Between `start` and `end` the engine ran this node alone."""

    node: int
    backward: bool
    operator: Optional[str]
    start: int
    end: int
    others: List[int] = []  # whose gradients were fused with this one's


class Segment(Struct, array_like=True):
    """Between `start` and `end` the engine ran only some nodes, or their gradients, but not one at a time."""

    start: int
    end: int
    nodes: List[Tuple[int, int]]  # ranges of them
    backward: bool = False
    marked: Dict[int, int] = {}  # the number in a GRADIENT_MARK, to its node


class LayerMap(Struct):
    """Format 1 had these, with their visits and segments, instead of LayerTimes."""

    phase: str
    shape: str
    start: int
    end: int
    nodes: List[Node]
    visits: List[Visit]
    gradients_marked: bool = False  # from release 0.1 only, which had no segments and marked nodes by their index
    segments: List[Segment] = []
    methods: List[str] = []
    updates: List[Tuple[int, int]] = []  # from the end of a backward pass to the end of the update after it
    opens_round: bool = False
    continues: bool = False  # it times the next stretch of a graph that was too large for one step
    unfinished: bool = False  # another stretch is to come


class Window(Struct):
    version: int
    run: RunInfo
    sequence: int
    time: float  # wall clock at its end
    elapsed: float  # since the run began, on a clock that cannot jump
    seconds: float
    state: str
    final: bool = False
    mxnet_version: str = ""
    recorded_seconds: float = 0.0
    calls: int = 0  # the script's, without our marks
    table: str = ""  # the profiler's
    by_timer: bool = False  # then the next four take the table's place
    operators: List[OperatorCalls] = []
    memory: List[MemoryUse] = []
    ranges: List[Row] = []
    mark: int = 0  # the latest that the engine has passed
    gpu_times_estimated: Optional[bool] = None  # None with no call on a GPU
    traced: bool = False
    partly_traced: bool = False  # its trace has only its last calls
    devices: List[str] = []  # by the trace's pid
    memory_complete: Optional[bool] = None  # None: memory is not being followed
    clock_jump: float = 0.0
    untimed_calls: int = 0  # they ended before they began, as the clock went back
    cpu_wait: Optional[float] = None  # the most seconds for which one of the engine's threads had no core
    starved_share: Optional[float] = None  # of its time, of the main thread or the engine thread that waited most
    busy_threads: Optional[int] = None  # of the engine
    steps: List[Step] = []
    finished: List[Tuple[str, float]] = []  # the phase and the engine's own time, of each step that it has ended
    undecided_from: Optional[int] = None  # the steps of this span and later ones are in a later window
    graphs: List[LayerTimes] = []
    timings: Optional[Timings] = None
    inferences: List[Inferences] = []
    inference_seconds: float = 0.0  # in which at least one of them was under way
    serving: bool = False
    idle: bool = False
    out_of_memory: Optional[OutOfMemory] = None
    overhead: Optional[float] = None
    vitals: Vitals = field(default_factory=Vitals)
    # In format 1 only:
    wait_samples: List[Tuple[int, int]] = []  # the busiest thread's wait is here instead: time, microseconds so far
    mapping: bool = False  # a serialized step is under way
    layer_maps: List[LayerMap] = []
    calls_sampled: bool = False  # they are recorded only in bursts
    memory_sampled: bool = False  # and so are allocations
    stays_bulked: bool = False  # some graph runs in segments even in a burst
    # The rest describes the whole run so far.
    surroundings: Optional[Surroundings] = None
    trace_cpu_seconds: float = 0.0
    copy_bytes: Dict[str, int] = {}
    copy_reasons: Reasons = {}
    uncounted_copies: Optional[List[str]] = None  # their kinds; None if bytes are not counted at all
    user_counters: List[UserValue] = []
    user_markers: List[UserValue] = []
    process: Dict[str, float] = {}  # by metric name, less "mxnet_"
    gpus: List[GpuReading] = []
    notes: List[str] = []  # what a source cannot see, and what would mend that
    sources: Dict[str, SourceHealth] = {}

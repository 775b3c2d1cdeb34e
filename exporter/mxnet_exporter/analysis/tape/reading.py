"""All that a reader takes in at one moment. A sequence of these is a recording, which can be played with no waiting."""

from __future__ import annotations

from typing import Dict, List, NamedTuple, Optional, Tuple

from msgspec import Struct

from ...job.layout import Sizes
from ...model.window import GpuReading

PartHealth = Tuple[bool, int, int, str]  # whether it is up, its errors, what it has dropped, and its message


class Options(Struct):
    """The job's settings, as far as they concern its reader."""

    mode: str = "auto"
    uses_profiler: bool = False
    interval: float = 1.0
    trace_budget: float = 0.01
    slowdown_factor: float = 10.0
    baseline_hold: float = 21600.0
    max_names: int = 500
    user_ranges: bool = False
    layers: str = "auto"
    allowance: Optional[float] = None
    rank: Optional[str] = None
    watched: bool = False


class Status(Struct):
    """What the job says of itself as a whole. This is a stored format."""

    id: str
    process: int
    began: float  # on the monotonic clock, as all times of a reading are unless they say otherwise
    started: float  # on the wall clock
    options: Options
    main_thread: int
    waited_for_work: bool = False  # it is a child, which opened its tape at its first network
    rank: Optional[str] = None  # its launcher's
    kvstore_rank: Optional[int] = None
    is_kvstore_worker: bool = False
    is_distributed: bool = False
    is_disposable: bool = False
    mxnet_version: str = ""
    source: str = ""  # timer or profiler, once MXNet is imported
    has_stamps: bool = False
    has_layers: bool = False
    sees_all_memory: bool = False
    uncounted_copies: List[str] = []
    uses_nccl: bool = False
    has_mkldnn: bool = False
    has_optimizer: bool = False
    optimizer: str = ""  # the latest that was made
    longest_weights: Dict[str, List[int]] = {}  # the shapes of the matrices with most rows, by name
    full_descriptors: Optional[Tuple[int, str]] = None
    was_interrupted: bool = False
    shell: str = ""  # ipython or python, if it has a prompt
    python_threads: List[int] = []  # as the kernel numbers them
    workers: List[int] = []
    passes_without_room: int = 0
    parts: Dict[str, PartHealth] = {}


class Stacks(Struct):
    text: str = ""
    obstacle: str = ""


class HostReading(Struct):
    time: float = 0.0
    process: Dict[str, float] = {}  # by metric name, less "mxnet_"
    held_bytes: Dict[str, int] = {}
    is_stopped: bool = False
    threads: Dict[int, Tuple[int, int]] = {}  # nanoseconds so far, running and waiting for a core
    stolen: Dict[int, float] = {}  # seconds so far, by core
    children: Optional[Dict[int, Tuple[float, bool]]] = None  # with MXNet: CPU seconds, and whether it has an exporter
    stacks: Dict[int, Stacks] = {}
    samples: List[Tuple[int, str]] = []  # of its helpers' stacks: how often each was seen, and its text
    gpus: List[GpuReading] = []
    parts: Dict[str, PartHealth] = {}
    cpu_seconds: float = 0.0  # of a `watch` that only takes these readings
    signal: Optional[int] = None  # that ended the process, if it was the command itself
    status: Optional[int] = None  # or else that of the command


class Cells(NamedTuple):
    first: int  # its number
    data: bytes


class Reading(Struct):
    time: float
    wall_time: float
    sizes: Sizes
    status: Status
    cells: List[Cells] = []
    stamps: bytes = b""  # the new ones
    # What has changed in the timer's tables, by offset. Empty while the reader has older events to catch up with.
    tables: List[Tuple[int, bytes]] = []
    ring_from: int = 0  # earlier calls were written over before they were read
    is_over: bool = False  # nothing more will come
    crash_stacks: str = ""
    host: Optional[HostReading] = None
    reader_seconds: float = 0.0  # of CPU time so far, for this process


class Requests(Struct):
    """What the reader wants of the job, and of its host."""

    keep_from: int = 0  # the oldest segment of events that it may still need
    read_until: int = 0  # the number of an event
    need: float = 1.0  # for samples of the stack
    census: int = 0  # it rises with each request
    helpers: bool = False  # samples of its other threads
    samplings: int = 0  # by the host, of its threads and workers. It rises with each request.
    trace: bool = True  # this and the next two are for the profiler
    parse_seconds: float = 15e-6  # of one traced call
    lacks_symbol: bool = False
    children: bool = False
    own_stacks: bool = False
    workers_stacks: bool = False
    is_spent: bool = False  # its files may go

"""Where each part of the tape lies. This is a stored format, and c/tape.h explains the timer's records."""

from ctypes import Structure, c_char, c_double, c_int64, c_uint32, c_uint64, sizeof
from typing import Any, Dict, List, NamedTuple, Tuple

MAGIC, VERSION = b"MXNETAPE", 2
RUNNING, FINISHED, FAILED = range(3)
DIRECTIONS = ("cpu_to_cpu", "cpu_to_gpu", "gpu_to_cpu", "within_gpu", "gpu_to_gpu")
RECORD_BYTES = {"operators": 1048, "sites": 152, "inputs": 32, "ring": 32, "stamps": 16, "heap": 1}
RECORD_BYTES.update(paces=32, slow_calls=24)
STATUS_BYTES = 8192  # it is there twice, so that one copy is always whole
SMALLEST_BYTES = 100_000

# In a run's directory, and for the requests beside it:
RUN_PREFIX, REQUESTS_PREFIX = "run-", "requests-"
TAPE, CRASH, TRACE_PREFIX, QUESTION, ANSWER = "tape", "crash", "trace-", "question", "answer"

_OTHER_FILES_BYTES = 8000
_LARGEST_SEGMENT, _FEWEST_SEGMENTS, _MOST_SEGMENTS = 256_000, 4, 1024


def fields(kind: Any, names: str) -> List[Tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Sizes(NamedTuple):
    """How many records each table has room for."""

    operators: int = 1024
    sites: int = 1 << 14
    inputs: int = 1 << 15
    ring: int = 1 << 17
    stamps: int = 1 << 14
    heap: int = 6 << 20
    segments: int = _FEWEST_SEGMENTS  # of events
    segment_bytes: int = 0

    @property
    def paces(self) -> int:
        return self.inputs

    @property
    def slow_calls(self) -> int:
        return self.stamps

    def places(self) -> Dict[str, Tuple[int, int]]:
        """The start and the end of each part."""
        parts = [("header", sizeof(Header)), ("serials", 4 * self.segments), ("status", 2 * STATUS_BYTES)]
        parts += [
            ("counts", sizeof(Counts)),
            *((name, size * getattr(self, name)) for name, size in RECORD_BYTES.items()),
        ]
        places, at = {}, 0
        for name, size in (*parts, ("events", self.segments * self.segment_bytes)):
            places[name], at = (at, at + size), (at + size + 63) // 64 * 64
        return places


LARGEST = Sizes(segments=_MOST_SEGMENTS, segment_bytes=_LARGEST_SEGMENT)


class Header(Structure):
    _fields_ = [
        ("magic", c_char * 8),
        *fields(c_uint32, "version ticks"),
        ("ticked_at", c_double),
        ("sizes", c_uint32 * len(Sizes._fields)),
    ]


class Device(Structure):
    _fields_ = [*fields(c_int64, "used peak highest"), *fields(c_uint32, "context unused")]


class Counts(Structure):
    _fields_ = [
        *fields(c_uint32, "operator_count site_count input_count device_count heap_size ending signal unused"),
        *fields(c_uint64, "signal_time calls ring_count stamp_count slow_count mark"),
        *fields(c_uint64, "calls_without_site calls_without_input unseen_calls"),
        *fields(c_uint64, "gpu_events gpu_estimates gpu_captures gpu_errors"),
        ("copied", c_uint64 * 16 * len(DIRECTIONS)),
        ("devices", Device * 128),
    ]


def sizes_within(limit: float) -> Sizes:
    """The tables halve until they leave a quarter to the events. That of the operators is the last to give way."""
    sizes, room = Sizes(), int(limit) - _OTHER_FILES_BYTES
    while sizes.places()["events"][0] > 0.75 * room:
        nodes, (inputs, ring, stamps, heap) = sizes.sites - sizes.operators, (one // 2 for one in sizes[2:6])
        operators = sizes.operators // 2 if nodes < 2 * sizes.operators else sizes.operators
        sizes = Sizes(operators, operators + nodes // 2, inputs, ring, stamps, max(heap, 272 * operators))
    left = room - sizes.places()["events"][0] - 4 * _MOST_SEGMENTS
    segment_bytes = min(left // _FEWEST_SEGMENTS // 10 * 10, _LARGEST_SEGMENT)
    return sizes._replace(segments=min(left // segment_bytes, _MOST_SEGMENTS), segment_bytes=segment_bytes)

"""Decodes the cells that job/events.py writes. The loop's own events are the spans of ../steps/spans.py."""

from __future__ import annotations

from typing import Any, Iterable, List, Optional, Tuple, Union

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ...job.events import CELL, FACTS, TEXT_KEY
from ...model.records import UNDECODABLE
from ..parts.stacks import Frame, Stack
from ..steps.spans import Backward, Explicit, Fetch, Forward, Read, Span, Update
from .reading import Cells


class Note(Struct, gc=False):
    """Any event that is no span."""

    start: float
    end: float
    number: int


class Tick(Note):
    reads: int  # this and the next, so far
    calls: int
    wall_offset: float
    listens: bool
    peaks: List[int]  # of memory since the last tick, by the tape's device
    process_seconds: float
    sampler_seconds: float
    is_flush: bool  # the script waits for it
    kernel: Tuple[float, int] = (0.0, 0)  # so far: its seconds, and the minor page faults


class Sample(Note):
    stack: Stack  # of the loop's thread
    is_blocked: bool
    was_held_up: bool  # the GIL was held at its time, and the stack is from when it was let go


class Helper(Note):
    """A sample of another thread, which is in a custom operator or a loader."""

    stack: Stack


class Setup(Note):
    what: str
    stack: Stack


class Scalar(Note):
    """The script has read one that is NaN or infinite, or the first at that line that no longer is."""

    is_finite: bool
    stack: Stack


class KeptGraph(Note):
    stack: Stack  # empty if a census found no such line


class WorkerDeath(Note):
    signal: int


class Surroundings(Note):
    command: str
    host: str
    cpu: str
    versions: List[Tuple[str, str]]
    variables: List[str]  # as NAME=VALUE


class Site(Note):
    """From where the script has called a network, or an update."""

    kind: str
    thread: int
    stack: Stack


class Threads(Note):
    threads: List[Tuple[int, str, Stack]]  # each one's identifier and name first


class Delay(Note):
    """The sampler has slept for far longer than it meant to."""

    switches: int
    cpu_seconds: float  # of the whole process
    possible_seconds: float  # that it could have had during the sleep that was meant


class Collection(Note):
    pass


class Cell(Note):
    """Another has begun since the last span, or a statement at Python's own prompt."""


class Range(Note):
    domain: str
    name: str


class Value(Note):
    domain: str
    name: str
    value: float
    is_marker: bool


class Text(Note):
    subject: str
    piece: str
    is_last: bool


class Drain(Note):
    """Of the profiler. Its table is the text before it."""

    recorded_seconds: float
    calls: int
    untimed_calls: int
    trace: str  # a file beside the tape
    devices: List[str]
    memory_complete: Optional[bool]
    trace_seconds: float


class Message(Note):
    text: str


class Census(Note):
    groups: List[Tuple[int, int, Stack, str, List[int], bool]]  # as job/hooks/census.py makes them


class OutOfMemory(Note):
    device: Optional[str]
    is_device_certain: bool
    requested_bytes: Optional[int]
    gpus: str  # as JSON


class Ending(Note):
    exception: str
    stacks: List[Tuple[str, Stack]]  # of it and of its causes, by the name of each one's class


Event = Union[Span, Note]

_CLASSES: list[Any] = [Frame, Forward, Backward, Update, Explicit, Fetch, Read, *Note.__subclasses__()]
_KINDS = {kind: one for kind in FACTS for one in _CLASSES if one.__name__.lower() == kind.replace("_", "")}
_NAMES = {kind: names.split() for kind, names in FACTS.items()}
_STACK_IN = {"threads": ("threads", 2), "census": ("groups", 2), "ending": ("stacks", 1)}  # at this place in each item


class Decoder:
    def __init__(self, cells_in_a_segment: int, next_number: int) -> None:
        self.next_number = next_number
        self.gaps: list[int] = []  # the number after each stretch that was written over before it was read
        self.lost_cells = self.damaged = 0
        self._cells_in_a_segment = cells_in_a_segment
        self._known: dict[int, tuple[Any, float]] = {}  # by key: an event like it, and the time of its definition
        self._text = b""
        self._scopes: dict[int, int] = {}  # by thread

    def decode(self, stretches: Iterable[Cells]) -> list[Event]:
        events: list[Event] = []
        for first, data in stretches:
            if first > self.next_number:
                self.lost_cells += first - self.next_number
                self.gaps.append(first)
            if not first % self._cells_in_a_segment:
                self._known, self._text = {}, b""
            self._decode(first, data, events)
            self.next_number = first + len(data) // CELL.size
        return events

    def _decode(self, first: int, data: bytes, events: list[Event]) -> None:
        known, add = self._known, events.append
        for number, (microseconds, seconds, key) in enumerate(CELL.iter_unpack(data), first):
            if key == TEXT_KEY:
                at = (number - first) * CELL.size
                self._text += data[at : at + 8]
                if b"\n" in data[at : at + 8]:
                    self._define(self._text.rstrip(b"\0"))
                continue
            like, since = known.get(key, (None, 0.0))
            if like is None or not 0 <= seconds < 1e9:
                self.damaged += 1
                continue
            end = since + microseconds / 1e6
            event = replace(like, start=end - seconds, end=end, number=number)
            if type(event) is Forward:
                if event.opens_scope:
                    self._scopes = self._scopes if len(self._scopes) < 1000 else {}
                    self._scopes[event.thread] = number
                event.scope = self._scopes.get(event.thread, 0)
            add(event)

    def _define(self, line: bytes) -> None:
        """Of a kind that a later release has added, the events count as damaged."""
        self._text = b""
        try:
            key, since, kind, *values = msgspec.json.decode(line)
            facts: dict[str, Any] = dict(zip(_NAMES[kind], values), start=0.0, end=0.0, number=0)
            if "stack" in facts:
                facts["stack"] = self._frames(facts["stack"])
            name, place = _STACK_IN.get(kind, ("", 0))
            for item in facts.get(name, ()):
                item[place] = self._frames(item[place])
            self._known[key] = msgspec.convert(facts, _KINDS[kind]), float(since)
        except (*UNDECODABLE, LookupError, TypeError):
            self.damaged += 1

    def _frames(self, keys: Iterable[int]) -> list[Frame]:
        return [self._known[key][0] for key in keys]

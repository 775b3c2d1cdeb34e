"""Writes events to the tape, from any thread. This is a stored format.

An event is one cell: when it ended, how long it took, and a key. The key stands for its facts, which a line of JSON
in earlier cells has defined. The cells lie in segments, each of which defines its own keys and has a serial number.
"""

import json
import struct
from _thread import RLock  # bound now, before any monkey patching
from collections import deque
from itertools import count, islice, repeat
from time import monotonic
from typing import Any, Dict, Iterator, List, Tuple

from .frames import Frame, facts_of
from .masking import masked
from .tape import Tape

CELL = struct.Struct("ifH")  # microseconds from its key's definition, seconds, and last the key, which publishes it
TEXT, TEXT_KEY = struct.Struct("8sH"), 0xFFFF

# The facts of each kind, in their order. The reader's classes say what they mean.
FACTS = {
    "forward": "thread phase network shapes device recorded training opens_scope continues samples hints bare outputs",
    "backward": "thread phase",
    "update": "thread phase optimizer told",
    "explicit": "thread phase samples",
    "fetch": "thread phase delivered wrapped",
    "read": "thread phase values is_first is_awaited",
    "frame": "file line function module origin first_line offset loop_end is_generator calls_next asks is_loader loop",
    "sample": "stack is_blocked was_held_up",
    "helper": "stack",
    "setup": "what stack",
    "scalar": "is_finite stack",
    "kept_graph": "stack",
    "worker_death": "signal",
    "surroundings": "command host cpu versions variables",
    "site": "kind thread stack",
    "threads": "threads",
    "tick": "reads calls wall_offset listens peaks process_seconds sampler_seconds is_flush kernel",
    "drain": "recorded_seconds calls untimed_calls trace devices memory_complete trace_seconds",
    "delay": "switches cpu_seconds possible_seconds",
    "collection": "",
    "cell": "",
    "range": "domain name",
    "value": "domain name value is_marker",
    "text": "subject piece is_last",
    "message": "text",
    "census": "groups",
    "out_of_memory": "device is_device_certain requested_bytes gpus",
    "ending": "exception stacks",
}

Facts = Tuple[Any, ...]  # its kind comes first

_KEY_SECONDS = 2000.0  # in which a cell's 32 bits of microseconds suffice
_PATIENCE_SECONDS = 1.0
_pack, _pack_text = CELL.pack_into, TEXT.pack_into


class _Segment:
    """A cell is taken and filled within one call of C, so neither a thread nor a signal can leave a gap."""

    def __init__(self, memory: memoryview, serial: int) -> None:
        self.keys: Dict[Facts, Tuple[int, float]] = {}  # with the time of each definition
        self.memory, self.offsets = repeat(memory), iter(range(0, len(memory), CELL.size))
        # Bound now: making that object amid a write could start a garbage collection, and so let other code in.
        self.left: Iterator[int] = iter(self.offsets.__length_hint__, None)  # type: ignore[attr-defined]
        self.last_number = (serial + 1) * len(memory) // CELL.size - 1
        self._unused = count(1)

    def define(self, facts: Facts, now: float) -> None:
        key, plain = next(self._unused), self._plain(facts, now)
        line = json.dumps([key, now, *plain], separators=(",", ":"), default=int).encode() + b"\n"
        pieces = [line[at : at + 8] for at in range(0, len(line), 8)]
        deque(map(_pack_text, self.memory, islice(self.offsets, len(pieces)), pieces, repeat(TEXT_KEY)), 0)
        self.keys[facts] = key, now

    def _plain(self, value: Any, now: float) -> Any:
        if isinstance(value, Frame):
            facts = ("frame", *facts_of(value))
            if facts not in self.keys:
                self.define(facts, now)
            return self.keys[facts][0]
        if isinstance(value, tuple):
            return [self._plain(item, now) for item in value]
        return masked(value.encode(errors="replace").decode()) if isinstance(value, str) else value


class Events:
    def __init__(self, tape: Tape) -> None:
        self.keep_from = 0  # the serial of the oldest segment that the reader still needs
        self.dropped = 0
        self._tape, self._lock = tape, RLock()
        self._serials: List[int] = []  # by place
        self._segment = self._next_segment()

    def note(self, facts: Facts, start: float, end: float, tries: int = 3) -> int:
        """Returns its number, or 0 if it found no room."""
        segment = self._segment
        known = segment.keys.get(facts)
        if known is None or not -_KEY_SECONDS < end - known[1] < _KEY_SECONDS:
            segment.define(facts, end)
            known = segment.keys[facts]
        cell = map(_pack, segment.memory, segment.offsets, (int((end - known[1]) * 1e6),), (end - start,), known)
        for _, left in zip(cell, segment.left):
            return segment.last_number - left
        if tries and self._turn_from(segment):
            return self.note(facts, start, end, tries - 1)
        self.dropped += 1
        return 0

    def note_now(self, *facts: Any) -> int:
        now = monotonic()
        return self.note(facts, now, now)

    def note_text(self, subject: str, text: str) -> None:
        """Of any length. Only one thread at a time may give each subject."""
        size = self._tape.sizes.segment_bytes // 16
        for at in range(0, len(text), size):
            self.note_now("text", subject, text[at : at + size], at + size >= len(text))

    def _turn_from(self, full: _Segment) -> bool:
        if self._lock._is_owned():  # type: ignore[attr-defined]
            return False  # a signal's handler has come amid a turn
        try:
            if self._lock.acquire(timeout=_PATIENCE_SECONDS) and self._segment is full:
                self._segment = self._next_segment()
        finally:
            if self._lock._is_owned():  # type: ignore[attr-defined]
                self._lock.release()
        return self._segment is not full

    def _next_segment(self) -> _Segment:
        """The tape grows only while the reader is behind. At its limit, the oldest events are given up."""
        tape, serials = self._tape, self._serials
        serial, oldest = max(serials, default=0) + 1, min(serials, default=0)
        is_spare = 0 < oldest < self.keep_from
        if not is_spare and len(serials) == tape.usable_segments:
            tape.grow()
        place = serials.index(oldest) if is_spare or len(serials) == tape.usable_segments else len(serials)
        memory = tape.memory[tape.segment_at(place) : tape.segment_at(place + 1)]
        tape.serials[place] = 0
        memory[:] = bytes(len(memory))
        serials[place : place + 1] = [serial]
        tape.serials[place] = serial
        return _Segment(memory, serial)

"""Chrome traces as MXNet writes them: whole, unterminated, or cut anywhere. No input makes it raise."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from typing import Any, Dict, Iterable, Iterator, List, Sequence, Union

import msgspec

from ..model.kinds import PYTHON_PART, custom_name
from ..model.records import (
    API_SECTION,
    CUSTOM_SECTION,
    MEMORY_SECTIONS,
    UNDECODABLE,
    UNKNOWN_DEVICE,
    Call,
    CounterValue,
    Range,
    TraceBatch,
    device_name,
)

_LONGEST_EVENT = 1 << 16
_MOST_OPEN = 10_000
_LATEST_TIME = 1 << 62

_KEY = rb'\{\s*"(?:name|ph|cat|args|pid|tid|ts|dur|id)"\s*:'
_BETWEEN_EVENTS = re.compile(rb"(?<=\})\s*,\s*(?=" + _KEY + rb")")
_EVENT_START = re.compile(_KEY)
_RAW_NAME = re.compile(rb'("(?:name|cat)": ")(.*?)(",\s*\n)', re.DOTALL)
_RAW_COUNTER = re.compile(rb'("args": \{ ")(.*)(": \d+ \})', re.DOTALL)
_DEVICE = re.compile(r"[cg]pu(/\d+| pinned/?| shared/?)")
_OPERATOR_CATEGORIES = frozenset(("operator", CUSTOM_SECTION, "category"))


class _Event(msgspec.Struct, gc=False):
    name: str = ""
    cat: str = ""
    ph: str = ""
    ts: Union[int, float] = -1
    pid: Union[int, str] = -1
    tid: Union[int, str] = 0
    args: Union[Dict[str, Any], None] = None
    dur: Union[int, float] = -1


_decode_many = msgspec.json.Decoder(List[_Event]).decode
_decode_one = msgspec.json.Decoder(_Event).decode


class TraceReader:
    """Give `devices` for a fragment that has no header of its own."""

    def __init__(self, devices: Sequence[str] = ()) -> None:
        self.devices: dict[int | str, str] = dict(enumerate(devices))
        self.events = 0
        self.damaged = 0
        self.ended = False  # whether the list of events was closed
        self._names: dict[str, str] = {}
        self._open: dict[tuple[int | str, int | str, str], list[int]] = {}

    def read(self, chunks: Iterable[bytes]) -> Iterator[TraceBatch]:
        buffer = b""
        for chunk in chunks:
            buffer += chunk
            boundary = _last_boundary(buffer)
            if boundary:
                yield self._convert(self._decode(buffer[: boundary.start()]))
                buffer = buffer[boundary.end() :]
            elif len(buffer) > 4 * _LONGEST_EVENT:
                buffer = buffer[-_LONGEST_EVENT:]
        self.ended = re.search(rb"\}\s*\]", buffer) is not None
        yield self._convert(self._decode(buffer))

    def join(self, encoded: bytes) -> TraceBatch:
        """Takes in what `read_part` made of the next stretch of the trace."""
        part = msgspec.msgpack.decode(encoded, type=_Part)
        self.events += part.events
        self.damaged += part.damaged
        self.ended = part.ended
        for event in part.unusual:
            self._unusual(_decode_one(event), part.batch)
        return part.batch

    def _decode(self, block: bytes) -> list[_Event]:
        try:
            events = _decode_many(b"[" + block.lstrip(b", \n") + b"]")  # a fragment begins with a comma
            if not events or (events[0].ph and events[-1].ph):
                return events
        except UNDECODABLE:
            pass
        return [event for piece in _BETWEEN_EVENTS.split(block) for event in self._salvage(piece)]

    def _salvage(self, piece: bytes) -> Iterator[_Event]:
        """The events in a piece that may also hold a header, a footer, a torn event or a raw name."""
        try:
            whole = _decode_one(piece)
            if whole.ph:
                yield whole
                return
        except UNDECODABLE:
            pass
        position = 0
        for _ in range(8):
            start = _EVENT_START.search(piece, position)
            if not start:
                return
            event, length = _first_event(piece[start.start() : start.start() + _LONGEST_EVENT])
            position = start.start() + length
            if event is None:
                self.damaged += 1
            elif event.ph:
                yield event

    def _convert(self, events: list[_Event]) -> TraceBatch:
        """The hot loop of every trace. It takes what MXNet writes most, and leaves the rest to `_unusual`."""
        batch = TraceBatch()
        self.events += len(events)
        if len(self._names) > _MOST_OPEN:
            self._names.clear()
        device_of, one_copy, add_call = self.devices.get, self._names.setdefault, batch.calls.append
        memory: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        begin: _Event | None = None
        for event in events:
            category = event.cat
            if category == "operator":
                phase = event.ph
                if phase == "b" or phase == "e":  # each call again, under another pid
                    continue
                if begin is None:
                    if phase == "B":
                        begin = event
                        continue
                else:
                    start, end, name, thread = begin.ts, event.ts, begin.name, begin.tid
                    if (
                        phase == "E"
                        and name == event.name
                        and thread == event.tid
                        and type(start) is int is type(end)
                        and 0 <= start <= end < _LATEST_TIME
                    ):
                        add_call(
                            Call(
                                start,
                                end - start,
                                one_copy(name, name),
                                device_of(event.pid, UNKNOWN_DEVICE),
                                hash(thread),
                            )
                        )
                        begin = None
                        continue
                    self._unusual(begin, batch)
                    begin = None
            elif category == "Device Storage":
                name, time = event.name, event.ts
                used = event.args.get(name) if event.args else None
                if type(used) is int is type(time) and 0 <= used | time < _LATEST_TIME:
                    memory[name].append((time, used))
                continue
            if category != API_SECTION:
                self._unusual(event, batch)
        if begin is not None:
            self._unusual(begin, batch)
        for name, samples in memory.items():
            batch.memory.setdefault(device_name(name), []).extend(samples)
        return batch

    def _unusual(self, event: _Event, batch: TraceBatch) -> None:
        phase, arguments = event.ph, event.args or {}
        if phase == "M":
            name = arguments.get("name")
            if event.name == "process_name" and isinstance(name, str) and _DEVICE.fullmatch(name):
                self.devices[event.pid] = device_name(name)
            return
        # A custom operator's Python code runs outside the engine, so it has only the second form of a call.
        repeated = phase in ("b", "e") and event.cat in _OPERATOR_CATEGORIES and not event.name.endswith(PYTHON_PART)
        if repeated or not 0 <= event.ts < _LATEST_TIME or event.cat in MEMORY_SECTIONS:
            return
        time, key = int(event.ts), (event.pid, event.tid, event.name)
        if phase in ("B", "b", "("):
            if len(self._open) > _MOST_OPEN:
                self._open.clear()
            self._open.setdefault(key, []).append(time)
        elif phase in ("E", "e", ")") and key in self._open:
            start = self._open[key].pop()
            if not self._open[key]:
                del self._open[key]
            self._finished(event, start, time - start, batch)
        elif phase == "X" and 0 <= event.dur < _LATEST_TIME:
            self._finished(event, time, round(event.dur), batch)
        elif phase in ("i", "I", "n"):
            batch.ranges.append(Range(time, None, _domain(event.cat), event.name))
        elif phase == "C" and isinstance(arguments.get(event.name), (int, float)):
            batch.counters.append(CounterValue(time, _domain(event.cat), event.name, arguments[event.name]))

    def _finished(self, event: _Event, start: int, duration: int, batch: TraceBatch) -> None:
        if duration < 0:
            self.damaged += 1
        elif event.cat in _OPERATOR_CATEGORIES:
            device = self.devices.get(event.pid, UNKNOWN_DEVICE)
            name = custom_name(event.name) if event.cat == CUSTOM_SECTION else event.name
            batch.calls.append(Call(start, duration, name, device, hash(event.tid)))
        else:
            batch.ranges.append(Range(start, duration, _domain(event.cat), event.name))


class _Part(msgspec.Struct):
    batch: TraceBatch
    unusual: List[bytes]
    events: int
    damaged: int
    ended: bool


class _PartReader(TraceReader):
    """Leaves the events that may depend on another part to the reader that joins them."""

    def __init__(self, devices: dict[int | str, str]) -> None:
        super().__init__()
        self.devices = devices
        self.unusual: list[bytes] = []

    def _unusual(self, event: _Event, batch: TraceBatch) -> None:
        self.unusual.append(msgspec.json.encode(event))


def read_part(chunks: Iterable[bytes], devices: dict[int | str, str]) -> bytes:
    reader, whole = _PartReader(devices), TraceBatch()
    for batch in reader.read(chunks):
        whole.extend(batch)
    return msgspec.msgpack.encode(_Part(whole, reader.unusual, reader.events, reader.damaged, reader.ended))


def first_boundary(data: bytes) -> int | None:
    """Where the first whole event begins."""
    match = _BETWEEN_EVENTS.search(data)
    return match.end() if match else None


def _domain(category: str) -> str:
    return re.sub(r",(frame|instant_marker)$", "", category)


def _last_boundary(buffer: bytes) -> re.Match[bytes] | None:
    for reach in (1024, len(buffer)):
        matches = list(_BETWEEN_EVENTS.finditer(buffer, max(0, len(buffer) - reach)))
        if matches:
            return matches[-1]
    return None


def _escape(match: re.Match[bytes]) -> bytes:
    return match[1] + json.dumps(match[2].decode(errors="replace"))[1:-1].encode() + match[3]


def _first_event(data: bytes) -> tuple[_Event | None, int]:
    """The event that `data` starts with and its length, or None and 1."""
    for brace, _ in zip(re.finditer(rb"\}", data), range(6)):
        text = data[: brace.end()]
        try:
            return _decode_one(text), brace.end()
        except UNDECODABLE:
            pass
        if b"\n" + b" " * 4 + b"{" not in text:  # else it is a torn event and the one after it
            try:
                return _decode_one(_RAW_COUNTER.sub(_escape, _RAW_NAME.sub(_escape, text))), brace.end()
            except UNDECODABLE:
                pass
    return None, 1

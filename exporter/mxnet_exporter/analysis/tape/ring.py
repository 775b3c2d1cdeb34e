"""Takes the latest calls from the tape's ring: as many as the reader can afford to keep one by one."""

from __future__ import annotations

from typing import Callable, Mapping

from ...model.records import Call, TraceBatch
from ...model.window import SPAN_MARK
from ..pacing import yielding_gil
from .tables import CALL, MARK, Tables

_BYTES_AT_ONCE = 1000 * CALL.size
_CALLS_A_SECOND = 1500  # which cost the reader about 1% of a core
_MOST_SAVED = 120_000
_FEWEST_STEPS, _URGENT_STEPS = 4, 10  # the two at the edges are lost


class CallBudget:
    """Half of what it can save is kept for when something looks wrong."""

    def __init__(self) -> None:
        self._credit = float(_MOST_SAVED)
        self._calls, self._calls_per_step = 0, 0.0

    def grant(self, calls: int, steps: int, seconds: float, is_urgent: bool, has_spike: bool = False) -> int:
        """How many of a window's calls to take. A spike may be in any of its steps."""
        earned, self._calls = _CALLS_A_SECOND * seconds, self._calls + calls
        self._credit = min(self._credit + earned, _MOST_SAVED)
        if steps:
            self._calls_per_step, self._calls = self._calls / steps, 0
        routine = self._credit - _MOST_SAVED / 2
        urgent = min(self._credit, max(earned, _URGENT_STEPS * self._calls_per_step)) * is_urgent
        urgent = calls if has_spike and calls <= self._credit else urgent
        granted = min(calls, int(max(routine, urgent, 0)))
        if granted < min(calls, _FEWEST_STEPS * self._calls_per_step):
            return 0
        self._credit -= granted
        return granted


class RingReader:
    def __init__(self, tables: Tables, read_until: int) -> None:
        self.read_until = self._first = read_until
        self.gave_all = True
        self._tables = tables

    def advance(self) -> int:
        """Returns the number of new records."""
        self._first, self.read_until = self.read_until, max(self._tables.counts.ring_count, self.read_until)
        return self.read_until - self._first

    def records(self, count: int) -> bytes:
        """The latest of those, without any that the timer wrote over before they were read."""
        ring = self._tables.ring
        first = min(max(self.read_until - count, self._first, self._tables.ring_from), self.read_until)
        start, self.gave_all = CALL.size * first % len(ring), first == self._first
        stop = start + CALL.size * (self.read_until - first)
        return b"".join((ring[start:stop], ring[: max(stop - len(ring), 0)]))

    def latest(
        self, count: int, name_of: Callable[[int], tuple[str, str]], layers: Mapping[int, str], offset: int
    ) -> TraceBatch:
        """`offset` is the nanoseconds from a record's clock to the wall clock."""
        records, tables, batch = self.records(count), self._tables, TraceBatch()
        sites = set(memoryview(records).cast("I")[5 :: CALL.size // 4]) - {MARK}
        about = {one: (*name_of(tables.sites[one].operator), layers.get(one, "")) for one in sites}
        latest: dict[str, int] = {}
        for at in yielding_gil(range(0, len(records), _BYTES_AT_ONCE)):
            for began, used, duration, site, mark, thread, _ in CALL.iter_unpack(records[at : at + _BYTES_AT_ONCE]):
                start = (began + offset) // 1000
                if site == MARK:
                    batch.calls.append(Call(start, 0, f"{SPAN_MARK}{tables.whole_mark(mark)}", "", thread))
                    continue
                name, device, layer = about[site]
                batch.calls.append(Call(start, duration, name, device, thread, layer))
                if latest.get(device) != used:
                    latest[device] = used
                    batch.memory.setdefault(device, []).append((start + duration, used))
        return batch

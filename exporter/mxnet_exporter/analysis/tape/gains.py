"""What the tape's totals have gained since they were last read."""

from __future__ import annotations

from typing import Dict, Iterable, Tuple

from msgspec import Struct

from ...job.timer.durations import EDGES, LAST_EDGE
from ...model.kinds import OTHER
from ...model.window import MemoryUse, OperatorCalls
from .events import Tick
from .tables import Tables

_BIN_EDGES = [*EDGES, *[LAST_EDGE] * (256 - len(EDGES))]
_LOWER_EDGES = dict(zip([*EDGES, LAST_EDGE], [0, *EDGES]))
_NOTHING = 0, 0, bytes(4 * len(_BIN_EDGES))


class Seen(Struct):
    """The totals as they were last read."""

    operators: Dict[int, Tuple[int, int, bytes]] = {}  # nanoseconds, the longest call, and the bins
    highest: Dict[int, int] = {}  # bytes, by device


class Gains:
    def __init__(self, tables: Tables, seen: Seen) -> None:
        self.seen, self._tables = seen, tables
        self._names: dict[int, tuple[str, str]] = {0: (OTHER, "")}
        self._peaks: dict[int, int] = {}

    def name_of(self, operator: int) -> tuple[str, str]:
        """With its device."""
        if operator not in self._names:
            record = self._tables.operators[operator]
            self._names[operator] = self._tables.text(record.name), self._tables.device_name(record.device)
        return self._names[operator]

    def operators(self) -> list[OperatorCalls]:
        """If the longest call is not a new record, we know only its bin, and take the least that it can have lasted."""
        gains, seen = [], self.seen.operators
        for index, record in enumerate(self._tables.operators[: self._tables.counts.operator_count]):
            bins, (earlier, earlier_longest, earlier_bins) = bytes(record.bins), seen.get(index, _NOTHING)
            if bins != earlier_bins:
                seen[index] = (record.nanoseconds, record.longest, bins)
                nanoseconds = max(record.nanoseconds - earlier, 0)
                counts = zip(_BIN_EDGES, memoryview(bins).cast("I"), memoryview(earlier_bins).cast("I"))
                gained = {edge: (now - then) % 2**32 for edge, now, then in counts if now != then}
                at_least = max(1000 * _LOWER_EDGES[max(gained)], nanoseconds // sum(gained.values()))
                longest = record.longest if record.longest > earlier_longest else at_least
                gains.append(OperatorCalls(*self.name_of(index), nanoseconds, longest, gained))
        return gains

    def note_peaks(self, ticks: Iterable[Tick]) -> None:
        for tick in ticks:
            for index, peak in enumerate(tick.peaks):
                self._peaks[index] = max(peak, self._peaks.get(index, 0))

    def memory(self) -> list[MemoryUse]:
        uses, counts, highest = [], self._tables.counts, self.seen.highest
        for index, record in enumerate(counts.devices[1 : counts.device_count], 1):
            if record.highest:
                record_peak = record.highest * (record.highest > highest.get(index, 0))
                highest[index], peak = record.highest, max(record_peak, record.peak, self._peaks.pop(index, 0))
                uses.append(MemoryUse(self._tables.device_name(index), record.used, max(peak, record.used)))
        return uses


def without_suspension(calls: OperatorCalls, seconds: float) -> int:
    """Takes out the time of the calls that lasted through one, and returns their number."""
    long = {edge: count for edge, count in calls.bins.items() if edge > 0.9e6 * seconds}
    if long:
        rest = {edge: count for edge, count in calls.bins.items() if edge not in long} or {EDGES[1]: 0}
        rest[max(rest, key=rest.__getitem__)] += sum(long.values())
        most = sum(1000 * edge * count for edge, count in rest.items())
        calls.nanoseconds = min(max(calls.nanoseconds - round(1e9 * seconds) * sum(long.values()), 0), most)
        calls.bins, calls.longest = rest, 1000 * _LOWER_EDGES[max(rest)]
    return sum(long.values())

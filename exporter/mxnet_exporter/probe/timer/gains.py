"""What the tape's totals have gained since they were last read. The first reading is the zero."""

from __future__ import annotations

from ...model.durations import EDGES, LAST_EDGE
from ...model.kinds import OTHER
from ...model.window import MemoryUse, OperatorCalls
from .tape import OPERATORS
from .timer import Timer

_BIN_EDGES = [*EDGES, *[LAST_EDGE] * (256 - len(EDGES))]
_NO_BINS = bytes(4 * len(_BIN_EDGES))


class Gains:
    def __init__(self, timer: Timer) -> None:
        self._timer, self._tape = timer, timer.tape
        self._before: dict[int, tuple[int, bytes]] = {}
        self._names: dict[int, tuple[str, str]] = {0: (OTHER, "")}
        self._with_memory: set[int] = set()
        self.operators()
        self.memory()

    def name_of(self, operator: int) -> tuple[str, str]:
        """With its device."""
        if operator not in self._names:
            record = self._tape.operators[operator]
            self._names[operator] = self._tape.text(record.name), self._tape.device_name(record.device)
        return self._names[operator]

    def operators(self) -> list[OperatorCalls]:
        gains = []
        for index in range(min(self._tape.operator_count, OPERATORS)):
            record, (earlier, earlier_bins) = self._tape.operators[index], self._before.get(index, (0, _NO_BINS))
            bins = bytes(record.bins)  # before the time, which the timer adds first
            if bins != earlier_bins:
                nanoseconds, longest = record.nanoseconds, self._timer.take(record, "longest")
                self._before[index] = nanoseconds, bins
                counts = zip(_BIN_EDGES, memoryview(bins).cast("I"), memoryview(earlier_bins).cast("I"))
                gained = {edge: (now - then) % 2**32 for edge, now, then in counts if now != then}
                gains.append(OperatorCalls(*self.name_of(index), nanoseconds - earlier, longest, gained))
        return gains

    def memory(self) -> list[MemoryUse]:
        uses = []
        for index in range(1, self._tape.device_count):
            record = self._tape.devices[index]
            peak, used = self._timer.take(record, "peak"), max(record.used, 0)
            if peak or used or index in self._with_memory:
                self._with_memory.add(index)
                uses.append(MemoryUse(self._tape.device_name(index), used, max(peak, used)))
        return uses

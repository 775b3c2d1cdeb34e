"""Takes the latest calls from the tape's ring: as many as the reader can afford to judge one by one."""

from __future__ import annotations

from ...model.ring import CALL_BYTES
from .tape import RING, Tape

_CALLS_A_SECOND = 1500  # which cost the reader about 1% of a core
_MOST_SAVED = 120_000
_FEWEST_STEPS, _STEPS_FOR_A_VERDICT = 4, 10  # the two at the edges are lost


class CallBudget:
    """Half of what it can save is kept for when the detector asks."""

    def __init__(self) -> None:
        self._credit = float(_MOST_SAVED)
        self._calls, self._calls_per_step = 0, 0.0

    def grant(self, calls: int, steps: int, seconds: float, is_urgent: bool) -> int:
        """How many of a window's calls to take."""
        earned, self._calls = _CALLS_A_SECOND * seconds, self._calls + calls
        self._credit = min(self._credit + earned, _MOST_SAVED)
        if steps:
            self._calls_per_step, self._calls = self._calls / steps, 0
        routine = self._credit - _MOST_SAVED / 2
        urgent = min(self._credit, max(earned, _STEPS_FOR_A_VERDICT * self._calls_per_step)) * is_urgent
        granted = min(calls, int(max(routine, urgent, 0)))
        if granted < min(calls, _FEWEST_STEPS * self._calls_per_step):
            return 0
        self._credit -= granted
        return granted


class RingReader:
    def __init__(self, tape: Tape) -> None:
        self._tape, self._memory = tape, memoryview(tape.ring).cast("B")
        self._read = self._end = int(tape.ring_count)
        self.gave_all = True
        self._inputs_read = 1
        self._output_bytes: dict[int, int] = {}

    def advance(self) -> int:
        """Returns the number of new records."""
        self._read, self._end = self._end, int(self._tape.ring_count)
        return self._end - self._read

    def latest(self, count: int) -> bytes:
        """Of those, without any that the timer has written over meanwhile."""
        first = self._end - min(count, self._end - self._read, RING)
        start, stop = CALL_BYTES * (first % RING), CALL_BYTES * (first % RING + self._end - first)
        records = b"".join((self._memory[start:stop], self._memory[: max(stop - len(self._memory), 0)]))
        lost = max(self._tape.ring_count + 1 - RING - first, 0)
        self.gave_all = first + lost == self._read
        return records[CALL_BYTES * lost :]

    def output_bytes(self) -> dict[int, int]:
        """By site, on its largest input."""
        tape, most = self._tape, self._output_bytes
        first, self._inputs_read = self._inputs_read, max(tape.input_count, 1)
        for one in tape.inputs[first : self._inputs_read]:
            most[one.site] = max(most.get(one.site, 0), sum(array.bytes or 0 for array in tape.arrays(one)[1]))
        return most

"""The sites' totals at the end of a step. The engine has gone on since, so the ring's later calls are taken off."""

from __future__ import annotations

import ctypes

from ...model.ring import CALL, MARK
from .tape import RING, Site, Tape

_WORDS = ctypes.sizeof(Site) // 8  # a site begins with its calls and their nanoseconds
_TRIES = 3


class SiteTotals:
    def __init__(self, tape: Tape) -> None:
        self._tape, self._words = tape, memoryview(tape.sites).cast("B").cast("Q")
        self._counted = 0  # records of the ring, which are never taken off again

    def at(self, mark: int | None) -> tuple[list[int], list[int]]:
        """Calls and nanoseconds, by site. With no mark, or no ring, they are those of now."""
        tape = self._tape
        for _ in range(_TRIES):  # an engine that never pauses for so long has calls too short to matter
            end = tape.ring_count
            words = self._words[: _WORDS * tape.site_count]
            calls, nanoseconds = words[::_WORDS].tolist(), words[1::_WORDS].tolist()
            if tape.ring_count == end:
                break
        while mark is not None and end > self._counted:
            _, _, microseconds, site, passed, _ = CALL.unpack_from(tape.ring, CALL.size * ((end - 1) % RING))
            if end + RING <= tape.ring_count + 1 or (site == MARK and passed <= mark):
                break
            end -= 1
            if site != MARK:
                calls[site] -= 1
                nanoseconds[site] -= 1000 * (microseconds - 1)  # the ring rounds up
        self._counted = end
        return calls, nanoseconds

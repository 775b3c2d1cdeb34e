"""The sites' totals at the end of a step. The engine has gone on since, so the ring's later calls are taken off."""

from __future__ import annotations

import ctypes

from .tables import CALL, MARK, Site, Tables

_WORDS = ctypes.sizeof(Site) // 8  # a site begins with its calls and their nanoseconds


class SiteTotals:
    def __init__(self, tables: Tables) -> None:
        self._tables, self._words = tables, memoryview(tables.sites).cast("B").cast("Q")
        self._counted = 0  # records of the ring, which are never taken off again

    def at(self, mark: int | None) -> tuple[list[int], list[int]]:
        """Calls and nanoseconds, by site. With no mark, or no ring, they are those of the reading."""
        tables, end = self._tables, self._tables.counts.ring_count
        words = self._words[: _WORDS * max(tables.counts.site_count, tables.sizes.operators)]
        calls, nanoseconds = words[::_WORDS].tolist(), words[1::_WORDS].tolist()
        while mark is not None and end > max(self._counted, tables.ring_from):
            _, _, microseconds, site, passed, *_ = CALL.unpack_from(
                tables.ring, CALL.size * ((end - 1) % tables.sizes.ring)
            )
            if site == MARK and tables.whole_mark(passed) <= mark:
                break
            end -= 1
            if site != MARK:
                calls[site] -= 1
                nanoseconds[site] -= 1000 * (microseconds - 1)  # the ring rounds up
        self._counted = end
        return calls, nanoseconds

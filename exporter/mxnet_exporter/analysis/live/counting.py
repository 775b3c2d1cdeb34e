"""Adds a window's calls and memory to the totals, whether the timer or the profiler measured them."""

from __future__ import annotations

from typing import NamedTuple

from msgspec import structs

from ...model.kinds import is_bulked
from ...model.records import Row, TraceBatch
from ...model.window import OWN_PREFIX, SPAN_MARK, Window
from ...read.table import read_table
from ..stats.totals import Totals

_MOST_HISTOGRAMS = 4000


class Evidence(NamedTuple):
    window: Window
    rows: list[Row]
    marks: list[str]
    trace: TraceBatch
    interrupted: bool = False  # its calls do not follow those of the window before


def count_timed(totals: Totals, window: Window, trace: TraceBatch) -> tuple[Evidence, dict[str, int]]:
    """Also gives each device's peak."""
    rows, calls = totals.add_timed(window, _MOST_HISTOGRAMS), trace.calls
    totals.untimed_calls += window.untimed_calls
    totals.name_as_in_rows(calls)
    totals.add_busy_time(calls)
    totals.add_memory_uses(window, trace.memory)
    is_whole = window.traced and not window.partly_traced
    if is_whole or calls:
        span = (
            window.recorded_seconds
            if is_whole
            else max(call.start + call.duration for call in calls) / 1e6 - calls[0].start / 1e6
        )
        totals.traced_seconds += span
    marks = [*(call.name for call in calls if call.name.startswith(OWN_PREFIX)), f"{SPAN_MARK}{window.mark}"]
    evidence = Evidence(window, rows, marks, trace)
    return evidence, {use.device: use.peak for use in window.memory}


def count_profiled(totals: Totals, window: Window, trace: TraceBatch) -> tuple[Evidence, dict[str, int]]:
    table = read_table(window.table)
    totals.untimed_calls += window.untimed_calls
    totals.was_sampled |= window.calls_sampled
    if window.calls_sampled and not window.stays_bulked:  # segments of the steps on either side of a burst
        table.rows = [row for row in table.rows if not is_bulked(row.name)]
        trace.calls = [call for call in trace.calls if not is_bulked(call.name)]
    rows, marks = totals.add_rows(table.rows, window)
    if window.clock_jump:
        window, trace, rows = structs.replace(window, traced=False), TraceBatch(), []
    totals.traced_seconds += window.recorded_seconds * window.traced
    totals.name_as_in_rows(trace.calls)
    totals.add_calls(trace.calls, _MOST_HISTOGRAMS)
    if window.memory_complete is None:
        totals.memory, totals.curves = {}, {}
    elif window.memory_sampled and not table.memory:  # the last burst's figures stand
        for curve in totals.curves.values():
            curve.last = None
    else:
        totals.add_memory(window.elapsed, table.memory, trace.memory)
    evidence = Evidence(window, rows, marks, trace)
    return evidence, {row.device: row.highest for row in table.memory}

"""The profile of a saved trace, in bounded memory."""

from __future__ import annotations

import tempfile
from collections import Counter
from operator import itemgetter
from typing import IO, Iterable, Sequence, Tuple

from ..analysis.detect.diagnoses import diagnosed
from ..analysis.stats.engine_steps import by_start
from ..analysis.stats.profile import distributions_of, profile_of
from ..analysis.stats.timeline import Stretch
from ..analysis.stats.timeline_view import view_of_stretches
from ..analysis.stats.totals import Totals
from ..model.kinds import OTHER
from ..model.records import Call, Range, Row, TraceBatch
from ..model.report import OPERATORS, Profile, UserCounter, UserRange
from ..model.views import Views
from ..model.window import Node
from ..read.trace import TraceReader
from .table import PROFILE_OPERATORS
from .time_order import TimeOrder
from .trace_steps import TraceSteps

NO_END = "The trace has no end: it is still being written, or was cut. A cut can lose a whole device's calls."
_MOST_NAMES = 10_000
_MOST_DEVICES = 1000
_MOST_DRAWN, _MOST_RANGES_DRAWN = 300_000, 20_000
_SCRATCH_IN_MEMORY_BYTES = 16_000_000


def profile_of_trace(
    source: str,
    reader: TraceReader,
    batches: Iterable[TraceBatch],
    nodes: Sequence[Node] | None,
    for_page: bool = False,
) -> Profile | None:
    """None if there is no trace event in it."""
    with tempfile.SpooledTemporaryFile(_SCRATCH_IN_MEMORY_BYTES) as scratch:
        events = _Events(scratch)
        for batch in batches:
            events.gather(batch)
        if not reader.events:
            return None
        profile = _profile(source, events, TraceSteps(nodes, _MOST_DRAWN * for_page))
    if not reader.ended:
        profile.warn(NO_END, OPERATORS)
    if reader.damaged:
        profile.warn(f"Events that were cut or damaged, and are left out: {reader.damaged}.", OPERATORS)
    if not reader.devices:
        profile.warn("The trace's start is missing, so devices are unknown and calls may be lost.", OPERATORS)
    elif not profile.operators and reader.ended:
        profile.warn(f"The trace holds no operator call. {PROFILE_OPERATORS}")
    return diagnosed(profile)


class _Events:
    """Calls and memory samples wait here to be put in time order. The rest can be summed as it comes."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self.totals = Totals()
        self.calls: TimeOrder[Call] = TimeOrder(scratch, Call, by_start)
        self.memory: dict[str, TimeOrder[tuple[int, int]]] = {}
        self.markers: Counter[tuple[str, str]] = Counter()
        self.counters: dict[tuple[str, str], tuple[int, float]] = {}
        self.first_ranges: list[Range] = []
        self._scratch = scratch

    def gather(self, batch: TraceBatch) -> None:
        self.calls.add(batch.calls)
        for device, samples in batch.memory.items():
            if device not in self.memory and len(self.memory) < _MOST_DEVICES:
                self.memory[device] = TimeOrder(self._scratch, Tuple[int, int], itemgetter(0))
            if device in self.memory:
                self.memory[device].add(samples)
        self.first_ranges += batch.ranges[: _MOST_RANGES_DRAWN - len(self.first_ranges)]
        for item in batch.ranges:
            if item.duration is None:
                key = (item.domain, item.name)
                self.markers[key if key in self.markers or len(self.markers) < _MOST_NAMES else (OTHER, OTHER)] += 1
            else:
                seconds = item.duration / 1e6
                self.totals.add_range(Row(item.domain, item.name, 1, seconds, seconds, seconds), _MOST_NAMES)
        for value in batch.counters:
            latest = self.counters.get((value.domain, value.name))
            if value.time >= latest[0] if latest else len(self.counters) < _MOST_NAMES:
                self.counters[value.domain, value.name] = (value.time, value.value)


def _profile(source: str, events: _Events, steps: TraceSteps) -> Profile:
    totals, start, end = events.totals, None, 0
    drawn = Stretch([], steps.first_steps, {}, events.first_ranges, [])
    for calls in events.calls.batches():
        drawn.calls.extend(calls[: steps.most_drawn - len(drawn.calls)])
        steps.add(totals.add_calls(calls, _MOST_NAMES))
        start = calls[0].start if start is None else start
        end = max(end, calls[-1].start + calls[-1].duration, *(busy.until for busy in totals.busy.values()))
    totals.traced_seconds = (end - (start or 0)) / 1e6
    totals.count_traced_calls()
    for device, order in events.memory.items():
        for samples in order.batches():
            totals.add_memory_samples(device, samples)
            if drawn.calls:
                drawn.memory.setdefault(device, []).extend(one for one in samples if one[0] <= drawn.calls[-1].start)
        last = totals.curves[device].last
        if last and end > last[0]:  # the last value holds to the end
            totals.add_memory_samples(device, [(end, last[1])])
    profile = profile_of(totals, source, "trace", totals.traced_seconds or None)
    for row in profile.operators:
        row.first_seconds = totals.latencies[row.name][row.device or ""].first / 1e6
    profile.ranges += [UserRange(*key, count, None) for key, count in events.markers.items()]
    profile.counters = [UserCounter(*key, value) for key, (_, value) in events.counters.items()]
    steps.finish(profile, events.calls)
    if steps.most_drawn:
        is_cut = totals.traced_calls > steps.most_drawn
        note = f"These are the first {steps.most_drawn:,} of the trace's {totals.traced_calls:,} calls." * is_cut
        timeline = view_of_stretches([drawn], steps.graph_of, note)
        profile.views = Views(distributions_of(totals), timeline, steps.step_pair_views())
    return profile

"""The profile of a saved trace, in bounded memory."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from operator import attrgetter, itemgetter
from typing import IO, Iterable, Sequence, Tuple

from ..read.records import Call, TraceBatch
from ..read.trace import TraceReader
from ..stats.anomalies import Anomaly, describe
from ..stats.detector import Detector
from ..stats.engine_steps import EngineStep, InferredSteps, by_start
from ..stats.graph import TimedGraph
from ..stats.histogram import Histogram
from ..stats.kinds import COMPUTE, COPY, OTHER, kind_of
from ..stats.operators import Tally
from ..stats.placement import place_by_order
from ..stats.usage import BusyTime, MemoryCurve
from ..stats.verdicts import INTERMITTENT, LASTING, SPIKE, Event
from ..window import OWN_PREFIX, Node
from .findings import complete
from .graph_view import view_of
from .model import Device, Memory, Profile, UserCounter, UserRange, operator_row
from .time_order import TimeOrder

NO_END = "The trace has no end: it is still being written, or was cut. A cut can lose a whole device's calls."
_duration = attrgetter("duration")
_HARMLESS_MICROSECONDS = 400
_MOST_NAMES = 10_000
_MOST_GRAPH_STEPS = 500
_SCRATCH_IN_MEMORY_BYTES = 16_000_000


def profile_of_trace(
    source: str, reader: TraceReader, batches: Iterable[TraceBatch], nodes: Sequence[Node] | None
) -> Profile | None:
    """None if there is no trace event in it."""
    with tempfile.SpooledTemporaryFile(_SCRATCH_IN_MEMORY_BYTES) as scratch:
        summary = _Summary(scratch, nodes)
        for batch in batches:
            summary.gather(batch)
        if not reader.events:
            return None
        profile = summary.finish(source)
    if not reader.ended:
        profile.warnings.append(NO_END)
    if reader.damaged:
        profile.warnings.append(f"Events that were cut or damaged, and are left out: {reader.damaged}.")
    if not reader.devices:
        profile.warnings.append("The trace's start is missing, so devices are unknown and calls may be lost.")
    elif not profile.operators and reader.ended:
        profile.warnings.append(
            "The trace holds no operator call. Profile with profile_imperative=True and profile_symbolic=True, "
            "and call mx.nd.waitall() before the dump."
        )
    return profile


class _Summary:
    def __init__(self, scratch: IO[bytes], nodes: Sequence[Node] | None) -> None:
        self._scratch = scratch
        self._calls: TimeOrder[Call] = TimeOrder(scratch, Call, by_start)
        self._memory: dict[str, TimeOrder[tuple[int, int]]] = {}
        self._ranges: dict[tuple[str, str, bool], Tally] = {}
        self._counters: dict[tuple[str, str], tuple[int, float]] = {}
        self._histograms: dict[tuple[str, str], Histogram] = {}
        self._firsts: dict[tuple[str, str], int] = {}
        self._busy: defaultdict[str, BusyTime] = defaultdict(BusyTime)
        self._span: list[int] = []
        self._steps = InferredSteps()
        self._detector = Detector.create(patience=0.0)
        self._usual_work = 0
        self._events: dict[str, Event] = {}
        self._graph = TimedGraph(nodes) if nodes else None

    def gather(self, batch: TraceBatch) -> None:
        self._calls.add(batch.calls)
        for device, samples in batch.memory.items():
            if device not in self._memory and len(self._memory) < 1000:
                self._memory[device] = TimeOrder(self._scratch, Tuple[int, int], itemgetter(0))
            if device in self._memory:
                self._memory[device].add(samples)
        for item in batch.ranges:
            key = (item.domain, item.name, item.duration is None)
            key = key if key in self._ranges or len(self._ranges) < _MOST_NAMES else (OTHER, OTHER, key[2])
            self._ranges.setdefault(key, Tally()).add(1, (item.duration or 0) / 1e6)
        for value in batch.counters:
            latest = self._counters.get((value.domain, value.name))
            if value.time >= latest[0] if latest else len(self._counters) < _MOST_NAMES:
                self._counters[value.domain, value.name] = (value.time, value.value)

    def _fold(self, calls: list[Call]) -> None:
        by_operator: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for call in calls:
            by_operator[call.name, call.device].append(call.duration)
        working = set()
        for key, durations in by_operator.items():
            if key[0].startswith(OWN_PREFIX):
                continue
            if kind_of(key[0]) in (COMPUTE, COPY):
                working.add(key[0])
            if key not in self._histograms and len(self._histograms) >= _MOST_NAMES:
                key = (OTHER, key[1])
            self._firsts.setdefault(key, durations[0])
            self._histograms.setdefault(key, Histogram()).add(durations)
        work = [call for call in calls if call.name in working]
        devices = {device for _, device in by_operator}
        for device in devices:
            self._busy[device].add(work if len(devices) == 1 else (call for call in work if call.device == device))
        ends = (calls[-1].start + calls[-1].duration, *self._span[1:], *(busy.until for busy in self._busy.values()))
        self._span = [self._span[0] if self._span else calls[0].start, max(ends)]
        for step in self._steps.split(work):
            self._judge(step)

    def _judge(self, step: EngineStep) -> None:
        work = sum(map(_duration, step.calls))
        # Short steps come by the ten thousand, and one that took no longer than usual can hide no fault.
        if work > self._usual_work + _HARMLESS_MICROSECONDS or not step.step.number % 8 or self._detector.is_watching():
            self._detector.note(step.step)
            self._detector.judge_step(step, (step.end - self._span[0]) / 1e6)
        self._usual_work = min(work, self._usual_work + 10) if step.step.number > 20 else 0
        while self._detector.events:
            event = self._detector.events.pop(0)
            earlier = self._events.get(event.excess.operator)
            if earlier is None or _gravity(event) > _gravity(earlier):
                self._events[event.excess.operator] = event
        if self._graph and self._graph.steps < _MOST_GRAPH_STEPS:
            if step.step.number == 2:  # the first holds the warm-up
                self._graph.restart()
            self._graph.add_step(step.calls, place_by_order(step.calls, self._graph.order))

    def finish(self, source: str) -> Profile:
        for calls in self._calls.batches():
            self._fold(calls)
        for step in self._steps.finish():
            self._judge(step)
        span = self._span[1] - self._span[0] if self._span else 0
        profile = Profile(source, "trace", span / 1e6 or None)
        for (name, device), one in self._histograms.items():
            profile.operators.append(operator_row(name, device, one.count, one.total / 1e6, one.longest / 1e6, one))
            profile.operators[-1].first_seconds = self._firsts[name, device] / 1e6
        for device, order in self._memory.items():
            curve = MemoryCurve()
            for samples in order.batches():
                curve.add(samples)
            if curve.last and self._span and self._span[1] > curve.last[0]:  # the last value holds to the end
                curve.add([(self._span[1], curve.last[1])])
            profile.memory.append(Memory(device, curve.peak, None if curve.mean is None else round(curve.mean)))
        profile.devices = [
            Device(name, self._busy[name].microseconds / span) for name in sorted(self._busy) if name and span
        ]
        profile.ranges = [
            UserRange(domain, name, tally.calls, None if is_marker else tally.seconds)
            for (domain, name, is_marker), tally in sorted(self._ranges.items(), key=lambda item: -item[1].seconds)
        ]
        profile.counters = [UserCounter(*key, value) for key, (_, value) in self._counters.items()]
        self._add_graph(profile)
        profile.anomalies = self._anomalies()
        if profile.anomalies:
            profile.warnings.append("A saved trace has no shapes, so a larger input may be what made a call slow.")
        return complete(profile, profile.anomalies)

    def _add_graph(self, profile: Profile) -> None:
        graph = self._graph
        if graph is None:
            return
        if not graph.steps:  # inference has no updates to end its steps
            for step in _forward_passes(graph, self._calls.batches()):
                graph.add_step(step, place_by_order(step, graph.order))
        profile.graph = view_of(graph, None)
        if not any(map(graph.seconds_of, range(len(graph.nodes)))):
            profile.warnings.append("No call fits the symbol's graph. Is it this trace's network, with bulking off?")

    def _anomalies(self) -> list[Anomaly]:
        events = sorted(self._events.values(), key=_gravity, reverse=True)[:5]
        trigger = self._detector.bar.trigger
        return [
            describe(event.pattern, event.excess, self._graph.culprit(event.excess, trigger) if self._graph else None)
            for event in events
        ]


def _gravity(event: Event) -> tuple[int, float]:
    return {SPIKE: 0, INTERMITTENT: 1, LASTING: 2}.get(event.pattern, 0), event.excess.lost


def _forward_passes(graph: TimedGraph, batches: Iterable[list[Call]]) -> Iterable[list[Call]]:
    """Each operator's calls, dealt out in turn to as many passes as their number makes."""
    wanted = {node.operator: len(graph.order.callers[node.operator]) for node in graph.nodes}
    calls: dict[str, list[Call]] = {name: [] for name in wanted}
    counts = dict.fromkeys(wanted, 0)
    for call in (call for batch in batches for call in batch if call.name in wanted):
        counts[call.name] += 1
        if counts[call.name] <= 20 * wanted[call.name]:
            calls[call.name].append(call)
    main = max(wanted, key=lambda name: sum(call.duration for call in calls[name]))
    passes = counts[main] // wanted[main]
    fitting = [name for name in wanted if counts[name] == passes * wanted[name]]
    for index in range(passes > 1, min(passes, 20)):
        yield [call for name in fitting for call in calls[name][index * wanted[name] : (index + 1) * wanted[name]]]

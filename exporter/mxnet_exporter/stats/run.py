"""Everything known about one live training process."""

from __future__ import annotations

import threading
import time
from collections import deque
from operator import itemgetter
from typing import Iterable

from msgspec import structs

from ..health import Source
from ..log import logger
from ..pacing import breathe, paced
from ..read.records import Call, MemoryRow, Row, TraceBatch
from ..read.table import read_table
from ..read.trace import TraceReader
from ..window import OWN_PREFIX, Request, Window
from .anomalies import Anomaly, describe
from .detector import Detector
from .engine_steps import by_start
from .graph import Graphs, TimedGraph
from .history import History
from .judging import Judging
from .kinds import COMPUTE, COPY, kind_of
from .timeline import Stretch, Timeline
from .totals import Totals
from .usage import BusyTime, LiveMemory, MemoryCurve
from .verdicts import INTERMITTENT, LASTING, SPIKE, Verdict

_SECONDS_BETWEEN_LOG_LINES = 60.0  # for one operator's further spikes


class Run:
    """One thread folds; readers hold `lock`."""

    def __init__(self, first: Window, totals: Totals | None = None, detector: Detector | None = None) -> None:
        self.lock = threading.RLock()
        self.info = first.run
        self.latest = first
        self.received_at = time.monotonic()
        self.crashed = False
        self.totals = totals or Totals()
        self.detector = detector or Detector.create(self.info.slowdown_factor, self.info.baseline_hold)
        self.graphs = Graphs()
        self.timeline = Timeline()
        self.history = History()
        self.traced_seconds = 0.0
        self.busy: dict[str, BusyTime] = {}
        self.curves: dict[str, MemoryCurve] = {}
        self.sources = {name: Source(name) for name in ("detector", "graph")}
        self._judging = Judging(self.detector)
        self._next_sequence = first.sequence + 1 if totals else 0
        self._layers_wanted = False
        self._anomalies: deque[Anomaly] = deque(maxlen=50)
        self._events = 0
        self._logged_at: dict[str | None, float] = {}

    @property
    def state(self) -> str:
        return "failed" if self.crashed else self.latest.state

    @property
    def age(self) -> float:
        return time.monotonic() - self.received_at

    @property
    def is_stale(self) -> bool:
        return self.age > 10 + 3 * self.info.interval

    @property
    def maps_layers(self) -> bool:
        return "layers" in self.latest.sources

    def peak_bytes(self, graph: TimedGraph | None) -> int | None:
        """The profiler's recent peak on the graph's devices, if it has seen every allocation."""
        devices = {node.device for node in graph.nodes} if graph else set()
        peaks = [memory.peak for device, memory in self.totals.memory.items() if device in devices]
        return sum(peaks) if peaks and self.latest.memory_complete else None

    def fold(self, window: Window, trace: Iterable[bytes] = (), age: float = 0.0) -> None:
        if window.sequence < self._next_sequence:
            return
        reader = TraceReader(window.devices)
        self.fold_read(window, _merged(reader.read(trace)), age)
        self.totals.damaged_events += reader.damaged

    def fold_read(self, window: Window, trace: TraceBatch, age: float = 0.0) -> None:
        table = read_table(window.table)
        with self.lock:
            totals, lost = self.totals, window.sequence - self._next_sequence
            self._next_sequence = window.sequence + 1
            self.latest = structs.replace(window, table="", steps=[], layer_maps=[])
            self.received_at = time.monotonic() - age
            totals.lost_windows += lost
            totals.untimed_calls += window.untimed_calls
            totals.recorded_seconds += window.recorded_seconds
            totals.add_steps(window.steps)
            rows, marks = totals.add_rows(table.rows, window)
            if window.clock_jump:
                window, trace = structs.replace(window, traced=False), TraceBatch()
            totals.add_calls(trace.calls)
            self._fold_memory(window, {row.device: row for row in table.memory}, trace)
            self._fold_busy(window, trace.calls)
            self.history.add(window, totals, {row.device: row.highest for row in table.memory})
            if lost or window.clock_jump or not window.recorded_seconds:
                self._judging.forget_calls()
            if window.recorded_seconds:
                self._explain(window, [] if window.clock_jump else rows, marks, trace)

    def _fold_memory(self, window: Window, rows: dict[str, MemoryRow], trace: TraceBatch) -> None:
        memory = self.totals.memory
        if window.memory_complete is None:
            memory.clear()
            return
        for device in sorted({*memory, *rows}):
            samples = trace.memory.get(device, [])
            state = memory.setdefault(device, LiveMemory())
            state.advance(window.elapsed, rows.get(device), samples[-1][1] if samples else None)
            curve = self.curves.setdefault(device, MemoryCurve())
            for start in paced(range(0, len(samples), 2000), 1):
                curve.add(samples[start : start + 2000])
            if not samples and device in rows:
                curve.last = None

    def _fold_busy(self, window: Window, calls: list[Call]) -> None:
        if window.traced:
            self.traced_seconds += window.recorded_seconds
        by_device: dict[str, list[Call]] = {}
        for call in paced(calls, 1024):
            if kind_of(call.name) in (COMPUTE, COPY) and not call.name.startswith(OWN_PREFIX):
                by_device.setdefault(call.device, []).append(call)
        for device, own in by_device.items():
            self.busy.setdefault(device, BusyTime()).add(paced(own, 1024))

    def _explain(self, window: Window, rows: list[Row], marks: list[str], trace: TraceBatch) -> None:
        """The detector and the graph may fail without taking the counters with them."""
        stretch = Stretch(trace.calls, [], trace.memory, trace.ranges, trace.counters, {})
        if self.sources["graph"].ready():
            with self.sources["graph"].attempt():
                for graph, placements in self.graphs.add(
                    trace.calls, window.layer_maps, window.mapping, window.elapsed
                ):
                    exact = (found for found in placements if len(found.candidates) == 1)
                    stretch.layers.update((id(found.call), graph.nodes[found.candidates[0]]) for found in exact)
        self.timeline.add(stretch)
        if self.sources["detector"].ready():
            with self.sources["detector"].attempt():
                models = self.detector.later_models
                stretch.steps.extend(self._judging.add(window, rows, marks, trace.calls))
                self.totals.accepted_baselines += self.detector.later_models - models
                if self.detector.expire(window.elapsed):
                    self.totals.accepted_baselines += 1
                    logger.warning(
                        "rank %s: the slowdown outlasted baseline_hold and is the new normal", self.info.rank
                    )
                self._take_events(window)
        breathe()
        self.timeline.trim()
        breathe()

    def _take_events(self, window: Window) -> None:
        events, self.detector.events = self.detector.events, []
        for event in events:
            self._events += 1
            anomaly = self.describe(Verdict(event.pattern, event.excess, window.elapsed))
            anomaly.time = window.time
            repeated = window.elapsed - self._logged_at.get(anomaly.operator, -1e9) < _SECONDS_BETWEEN_LOG_LINES
            routine = event.pattern not in (LASTING, INTERMITTENT) and repeated
            if event.excess.end is not None and not routine and self.timeline.keep(self._events, event.excess.end):
                anomaly.trace = self._events
            self._anomalies.append(anomaly)
            self._layers_wanted |= event.pattern == LASTING
            log = logger.info if event.pattern == SPIKE or anomaly.usual_shape else logger.warning
            if not routine:
                self._logged_at[anomaly.operator] = window.elapsed
            (logger.debug if routine else log)("rank %s: %s", self.info.rank, anomaly.text)

    def describe(self, verdict: Verdict) -> Anomaly:
        excess = verdict.excess
        graph = self.graphs.find(excess.phase, excess.usual_shape or excess.shape)
        return describe(verdict.pattern, excess, graph.culprit(excess, self.detector.bar.trigger) if graph else None)

    def verdicts(self) -> list[Anomaly]:
        return [self.describe(verdict) for verdict in self.detector.verdicts()]

    def recent_anomalies(self) -> list[Anomaly]:
        """Newest first, linked only to traces that are still kept."""
        return [
            structs.replace(anomaly, trace=anomaly.trace if anomaly.trace in self.timeline.kept else None)
            for anomaly in reversed(self._anomalies)
        ]

    def accept_baseline(self) -> None:
        with self.lock:
            self.detector.accept()
            self.totals.accepted_baselines += 1

    def want_layers(self) -> None:
        self._layers_wanted = True

    def take_request(self) -> Request:
        with self.lock:
            layers, self._layers_wanted = self._layers_wanted, False
            return Request(self.detector.wants_trace(), layers)


def _merged(batches: Iterable[TraceBatch]) -> TraceBatch:
    merged = TraceBatch()
    for batch in batches:
        breathe()
        merged.extend(batch)
    breathe()
    merged.calls.sort(key=by_start)
    for samples in merged.memory.values():
        breathe()
        samples.sort(key=itemgetter(0))
    breathe()
    return merged

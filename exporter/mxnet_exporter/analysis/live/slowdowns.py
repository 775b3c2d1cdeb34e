"""Gives a run's windows to the detector, and puts what it finds into words."""

from __future__ import annotations

from collections import deque
from typing import Container, Sequence

from msgspec import structs

from ...log import logger
from ...model.report import Anomaly
from ...model.window import RunInfo, Window
from ..detect.advice import STARVED, HealthyReference
from ..detect.anomalies import describe
from ..detect.detector import Detector, Memory
from ..detect.readiness import Readiness
from ..detect.traced import Traced
from ..detect.verdicts import Verdict
from ..stats.engine_steps import EngineStep
from ..stats.graphs import Graphs
from .journal import Journal


class Slowdowns:
    def __init__(self, info: RunInfo, memory: Memory | None) -> None:
        self.detector = Detector(memory or Memory.create(info.slowdown_factor, info.baseline_hold))
        self._info, self._journal, self._traced = info, Journal(info), Traced()
        self._healthy, self._readiness, self._said_hindered = HealthyReference(), Readiness(), False
        self._waits: deque[float] = deque(maxlen=3)  # a spike is judged a window after its call
        self._time = 0.0

    def add(self, window: Window) -> None:
        detector, self._time = self.detector, window.time
        waits = window.wait_samples  # in format 1, of the busiest thread
        self._waits.append((window.cpu_wait or 0.0) + ((waits[-1][1] - waits[0][1]) / 1e6 if waits else 0.0))
        self._healthy.add(window, detector.is_calm())
        detector.starved = self._healthy.starved
        detector.add_steps(window.steps, window.elapsed)
        if window.timings:
            detector.add_timings(window.timings, window.elapsed, max(self._waits))
        if detector.expire(window.elapsed):
            logger.warning("rank %s: the slowdown outlasted baseline_hold and is the new normal", self._info.rank)
        self._readiness.add(window, detector.memory.readings)
        if self._readiness.is_hindered and not self._said_hindered:
            self._said_hindered = True
            logger.warning("rank %s: the detector is not ready: %s", self._info.rank, self.obstacle())

    def add_traced(self, steps: Sequence[EngineStep], window: Window) -> None:
        """Where the profiler is the source."""
        timings, counts = self._traced.timings(steps)
        self.detector.add_timings(timings, window.elapsed, max(self._waits), counts)

    def take_events(self, window: Window, graphs: Graphs) -> list[tuple[Verdict, Anomaly, bool]]:
        """Each with whether it is news, and no mere repeat."""
        events, self.detector.events = self.detector.events, []
        standing = {one.number for one in self.detector.verdicts()}
        described = [(one, self._describe(one, graphs)) for one in events]
        return [
            (one, anomaly, self._journal.add(one.number, anomaly, one.number in standing, window))
            for one, anomaly in described
        ]

    def take_resets(self) -> int:
        resets, self.detector.resets = self.detector.resets, 0
        if resets:
            self._healthy, self._traced = HealthyReference(), Traced()
            self._journal.keep_up_with({}, self._time, is_accepted=True)
        return resets

    def standing(self, graphs: Graphs) -> tuple[Anomaly, ...]:
        verdicts = self.detector.verdicts()
        anomalies = tuple(self._describe(one, graphs) for one in verdicts)
        self._journal.keep_up_with({one.number: own for one, own in zip(verdicts, anomalies)}, self._time, False)
        return anomalies

    def recent(self, kept: Container[int]) -> tuple[Anomaly, ...]:
        return self._journal.recent(kept)

    def obstacle(self) -> str:
        return self._readiness.obstacle(self.detector.memory.readings)

    def _describe(self, verdict: Verdict, graphs: Graphs) -> Anomaly:
        excess = verdict.excess
        graph = graphs.find(excess.phase, excess.shape) or graphs.find(excess.phase)
        causes = [] if excess.usual_shape else self._healthy.causes(verdict, graph.nodes if graph else ())
        if any(cause.code == STARVED for cause in causes):  # it is in no one part
            verdict = structs.replace(verdict, excess=structs.replace(excess, part="", grown=[]))
        anomaly = describe(verdict, graph)
        anomaly.causes, anomaly.advice = {one.code: one.layer for one in causes}, self._healthy.advice(verdict, causes)
        return anomaly

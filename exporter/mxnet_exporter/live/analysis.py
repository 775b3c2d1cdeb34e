"""What follows from a run's windows beyond their totals: its graphs, its timeline and the detector's verdicts."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

from msgspec import structs

from ..detect.anomalies import describe
from ..detect.culprit import culprit
from ..detect.detector import Detector
from ..detect.excess import Excess
from ..detect.judging import Judging
from ..detect.readiness import Readiness
from ..health import Health
from ..log import logger
from ..model.records import Call, Row, TraceBatch
from ..model.report import LASTING, Anomaly
from ..model.window import Node, RunInfo, Window
from ..stats.engine_steps import MOST_CALLS, by_start, mark_number
from ..stats.graphs import Graphs
from ..stats.snapshot import Detection
from ..stats.timeline import Stretch, Timeline
from .journal import Journal
from .readers_wish import ReadersWish

_LONGEST_WAIT_SECONDS = 15.0  # for the steps that a window's calls belong to


class Evidence(NamedTuple):
    window: Window
    rows: list[Row]
    marks: list[str]
    trace: TraceBatch
    interrupted: bool  # its calls do not follow those of the window before


class Analysis:
    """The detector and the graph may each fail without taking the counters with them."""

    def __init__(self, info: RunInfo, detector: Detector | None) -> None:
        self.detector = detector or Detector.create(info.slowdown_factor, info.baseline_hold)
        self.graphs, self.timeline = Graphs(), Timeline()
        self.layers_wanted, self.readers_wish = False, ReadersWish()
        self.healths = self._detector_health, self._graph_health = Health("detector"), Health("graph")
        self._rank = info.rank
        self._judging, self._readiness, self._journal = Judging(self.detector), Readiness(), Journal(info.rank)
        self._mapped_calls: list[Call] = []  # of a serialized step whose map has not come yet
        self._waiting: deque[tuple[Evidence, dict[int, Node]]] = deque()
        self._said_behind = False

    def handed_on(self, info: RunInfo) -> Analysis:
        """For another process that runs the same networks, and numbers its steps from the start."""
        following = Analysis(info, self.detector)
        following.graphs, following.timeline, following.layers_wanted = self.graphs, self.timeline, self.layers_wanted
        following._readiness, following._journal = self._readiness, self._journal
        return following

    def add(self, evidence: Evidence) -> None:
        window, layers, compared = evidence.window, {}, self._judging.compared_steps
        if self._graph_health.ready():
            with self._graph_health.attempt():
                layers = self._map(window, evidence.trace.calls)
        self._judging.learn_steps(window.steps)
        self._waiting.append((evidence, layers))
        while self._waiting and self._is_due(self._waiting[0][0], window):
            self._judge(*self._waiting.popleft())
        if self.readers_wish.is_granted(window, not self.detector.is_making_up_its_mind()):
            self.layers_wanted = True
        self._readiness.add(window, self._judging.compared_steps - compared, sum(row.count for row in evidence.rows))
        if self._readiness.is_behind and not self._said_behind:
            self._said_behind = True
            logger.warning("rank %s: the detector is not ready: %s", self._rank, self._readiness.obstacle())

    def _map(self, window: Window, calls: list[Call]) -> dict[int, Node]:
        """Returns the layers of serialized calls, by each call's id."""
        if not window.layer_maps and not window.mapping:
            self._mapped_calls = []
            return {}
        held, layers = sorted(self._mapped_calls + calls, key=by_start), {}
        self._mapped_calls = held[-2 * MOST_CALLS :] if window.mapping else []
        for layer_map in window.layer_maps:
            self.graphs, placements = self.graphs.plus(layer_map, held, window.elapsed)
            for call, candidates, _ in placements:
                if len(candidates) == 1:
                    layers[id(call)] = (self.graphs.unfinished or self.graphs.all[-1]).layer_of(candidates[0])
        return layers

    def _is_due(self, evidence: Evidence, latest: Window) -> bool:
        """A mark may come some windows before its step, which is made only once it is clear where it ends."""
        numbers = filter(None, map(mark_number, evidence.marks))
        return (
            latest.undecided_from is None
            or max(numbers, default=0) < latest.undecided_from
            or latest.elapsed - evidence.window.elapsed > _LONGEST_WAIT_SECONDS
            or sum(len(waiting.trace.calls) for waiting, _ in self._waiting) > MOST_CALLS
        )

    def _judge(self, evidence: Evidence, layers: dict[int, Node]) -> None:
        window, rows, marks, trace, interrupted = evidence
        stretch = Stretch(trace.calls, [], trace.memory, trace.ranges, trace.counters, layers)
        self.timeline = self.timeline.plus(stretch)
        if interrupted:
            self._judging.forget_calls()
        if window.recorded_seconds and self._detector_health.ready():
            with self._detector_health.attempt():
                stretch.steps.extend(self._judging.add(window, rows, marks, trace.calls))
                if self.detector.expire(window.elapsed):
                    logger.warning("rank %s: the slowdown outlasted baseline_hold and is the new normal", self._rank)
                self._take_events(window)
        self.timeline = self.timeline.trimmed()

    def _take_events(self, window: Window) -> None:
        events, self.detector.events = self.detector.events, []
        for event in events:
            number = self._journal.add(self._describe(event.pattern, event.excess), window)
            if number and event.excess.end is not None:
                self.timeline = self.timeline.keeping(number, event.excess.end)
            self.layers_wanted |= event.pattern == LASTING

    def _describe(self, pattern: str, excess: Excess) -> Anomaly:
        graph = own = self.graphs.find(excess.phase, excess.usual_shape or excess.shape)
        if not own and excess.in_request:  # a model is mapped on whatever request comes next
            graph = self.graphs.find(excess.phase)
        node = culprit(graph, excess, self.detector.bar.trigger) if graph else None
        return describe(pattern, excess, structs.replace(node, input_shapes=[]) if node and not own else node)

    def accept_baseline(self) -> None:
        self.detector.accept()
        self._readiness = Readiness()

    def detection(self) -> Detection:
        detector = self.detector
        standing: tuple[Anomaly, ...] = ()
        try:
            standing = tuple(self._describe(verdict.pattern, verdict.excess) for verdict in detector.verdicts())
        except Exception as error:
            self._detector_health.failed(error)
        return Detection(
            detector.judged_steps,
            detector.judged_calls,
            dict(detector.slow_calls),
            standing,
            self._journal.recent(self.timeline.kept),
            self._readiness.obstacle() if self._detector_health.up else "it has failed; the log says why.",
        )

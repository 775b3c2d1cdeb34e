"""What follows from a run's windows beyond their totals: its graphs, its timeline and the detector's verdicts."""

from __future__ import annotations

from collections import deque
from typing import Sequence

from msgspec import structs

from ...health import Health
from ...log import logger
from ...model.kinds import family_of
from ...model.records import Call
from ...model.report import DRIFT, LARGER_INPUT, LASTING, Anomaly
from ...model.window import Node, RunInfo, Step, Window
from ..detect.advice import STARVED, HealthyReference
from ..detect.anomalies import describe
from ..detect.culprit import culprit
from ..detect.detector import Detector
from ..detect.judging import Judging
from ..detect.readiness import Readiness
from ..detect.verdicts import IN_ALL, Excess
from ..stats.engine_steps import MOST_CALLS, by_start, mark_number
from ..stats.graphs import Graphs
from ..stats.snapshot import Detection
from ..stats.step_pairs import StepPairs
from ..stats.timeline import Stretch, Timeline
from .counting import Evidence
from .journal import Journal

_LONGEST_WAIT_SECONDS = 15.0  # for the steps that a window's calls belong to


class Analysis:
    """The detector and the graph may each fail without taking the counters with them."""

    def __init__(self, info: RunInfo, detector: Detector | None) -> None:
        self.detector = detector or Detector.create(info.slowdown_factor, info.baseline_hold)
        self.graphs, self.timeline = Graphs(), Timeline()
        self.step_pairs = StepPairs()
        self.healths = self._detector_health, self._graph_health = Health("detector"), Health("graph")
        self._info = info
        self._judging, self._readiness, self._journal = Judging(self.detector), Readiness(), Journal(info)
        self._mapped_calls: list[Call] = []  # in format 1: of a serialized step whose map has not come yet
        self._waiting: deque[Evidence] = deque()
        self._healthy, self._said_hindered = HealthyReference(), False

    def handed_on(self, info: RunInfo) -> Analysis:
        """For another process that runs the same networks, and numbers its steps from the start."""
        following = Analysis(info, self.detector)
        following.graphs, following.timeline = self.graphs, self.timeline
        following._readiness, following._journal = self._readiness, self._journal
        following._healthy, following.step_pairs = self._healthy, self.step_pairs
        return following

    def add(self, evidence: Evidence) -> None:
        window, compared = evidence.window, self._judging.compared_steps
        if self._graph_health.ready():
            with self._graph_health.attempt():
                self._add_graphs(window, evidence.trace.calls)
        if self._detector_health.ready():
            with self._detector_health.attempt():
                self._judging.learn_steps(window)
                self._take_events(window)
        self._waiting.append(evidence)
        traced: list[Step] = []
        while self._waiting and self._is_due(self._waiting[0], window):
            traced += self._judge(self._waiting.popleft())
        calls = sum(row.count for row in evidence.rows)
        self._readiness.add(window, traced, self._judging.compared_steps - compared, calls)
        if self._readiness.is_hindered and not self._said_hindered:
            self._said_hindered = True
            logger.warning("rank %s: the detector is not ready: %s", self._info.rank, self._readiness.obstacle())

    def _add_graphs(self, window: Window, calls: list[Call]) -> None:
        before = self.graphs.all
        for times in window.graphs:
            self.graphs = self.graphs.with_times(times, window.elapsed)
        if window.layer_maps or window.mapping or self._mapped_calls:
            self._add_maps(window, calls)
        for graph in self.graphs.all if self.detector.is_calm() else ():
            if graph not in before:
                self._healthy.add_graph(graph)

    def _add_maps(self, window: Window, calls: list[Call]) -> None:
        """Of format 1."""
        held = sorted(self._mapped_calls + calls, key=by_start)
        self._mapped_calls = held[-2 * MOST_CALLS :] if window.mapping else []
        for layer_map in window.layer_maps:
            self.graphs, placements = self.graphs.plus(layer_map, held, window.elapsed)
            for call, candidates, _ in placements:
                if len(candidates) == 1:
                    call.layer = (self.graphs.unfinished or self.graphs.all[-1]).layer_of(candidates[0]).layer

    def _is_due(self, evidence: Evidence, latest: Window) -> bool:
        """A mark may come some windows before its step, which is made only once it is clear where it ends."""
        numbers = filter(None, map(mark_number, evidence.marks))
        return (
            latest.undecided_from is None
            or max(numbers, default=0) < latest.undecided_from
            or latest.elapsed - evidence.window.elapsed > _LONGEST_WAIT_SECONDS
            or sum(len(waiting.trace.calls) for waiting in self._waiting) > MOST_CALLS
        )

    def _judge(self, evidence: Evidence) -> list[Step]:
        """Returns the steps that were traced whole."""
        window, _, untraced, marks, trace, interrupted = evidence
        stretch = Stretch(trace.calls, [], trace.memory, trace.ranges, trace.counters)
        self.timeline = self.timeline.plus(stretch)
        if interrupted:
            self._judging.forget_calls()
        if window.recorded_seconds and self._detector_health.ready():
            with self._detector_health.attempt():
                stretch.steps.extend(self._judging.add(window, untraced, marks, trace.calls))
                self._healthy.add_window(window, self.detector.is_calm())
                if stretch.steps and self.detector.is_calm():
                    self.step_pairs.note_calm(stretch.steps)
                self._take_events(window)
                self.step_pairs.offer(stretch.steps)
        if not window.by_timer and stretch.steps and self._graph_health.ready():
            with self._graph_health.attempt():
                self.graphs = self.graphs.with_steps(stretch.steps, window.elapsed)
        self.timeline = self.timeline.trimmed()
        return [whole.step for whole in stretch.steps]

    def _take_events(self, window: Window) -> None:
        if self.detector.expire(window.elapsed):
            logger.warning("rank %s: the slowdown outlasted baseline_hold and is the new normal", self._info.rank)
        events, self.detector.events = self.detector.events, []
        for event in events:
            anomaly = self._describe(event.pattern, event.excess, window.elapsed)
            number = self._journal.add(anomaly, window)
            self.step_pairs.open(
                self._journal.count,
                anomaly.phase,
                event.excess.usual_shape or event.excess.shape,
                anomaly.operator,
                anomaly.baseline_seconds,
                anomaly.lost_seconds,
            )
            if number and event.excess.end is not None:
                self.timeline = self.timeline.keeping(number, event.excess.end)
            if event.pattern in (LASTING, DRIFT):
                self.step_pairs.offer(step for stretch in self.timeline.recent[-2:] for step in stretch.steps[-1:])

    def _describe(self, pattern: str, excess: Excess, since: float) -> Anomaly:
        graph = own = self.graphs.find(excess.phase, excess.shape)
        if not own or pattern == LARGER_INPUT:  # a graph has the shapes of its usual input
            graph = self.graphs.find(excess.phase, excess.usual_shape) or self.graphs.find(excess.phase)

        def layer_of(slow: Excess) -> Node | None:
            node = culprit(graph, slow, self.detector.bar.trigger, since) if graph else None
            return structs.replace(node, input_shapes=[]) if node and not own else node

        anomaly = describe(pattern, excess, layer_of)
        if pattern in (LASTING, DRIFT):
            latest = graph if graph and graph.measured_at >= since else self.graphs.latest(excess.phase)
            nodes = _suspects(latest.nodes, excess, anomaly.layer) if latest and latest.measured_at >= since else []
            causes = self._healthy.causes(excess, nodes, latest.shape if latest else "")
            if any(cause.code == STARVED for cause in causes):  # its stalls fall anywhere
                anomaly = describe(pattern, structs.replace(excess, part="", grown=[]), layer_of)
            anomaly.causes = {cause.code: cause.layer for cause in causes}
            anomaly.advice = self._healthy.advice(excess, causes, nodes)
        return anomaly

    def take_resets(self) -> int:
        resets = self.detector.take_resets()
        if resets:
            self._healthy, self._readiness = HealthyReference(), Readiness()
            self.graphs = self.graphs.without_references()
        return resets

    def detection(self) -> Detection:
        detector = self.detector
        standing: tuple[Anomaly, ...] = ()
        try:
            standing = tuple(self._describe(one.pattern, one.excess, one.since) for one in detector.verdicts())
            self._journal.keep_up_with(standing)
        except Exception as error:
            self._detector_health.failed(error)
        return Detection(
            detector.judged_steps,
            detector.judged_calls,
            dict(detector.slow_calls),
            standing,
            self._journal.recent(self.timeline.kept),
            self._readiness.obstacle() if self._detector_health.up else "it has failed; the log says why.",
            self.step_pairs.by_number,
        )


def _suspects(nodes: Sequence[Node], excess: Excess, layer: str | None) -> list[Node]:
    """The layers that a verdict may be about."""
    families = {family_of(one.operator) for one in excess.grown or [excess] if one.operator and excess.part != IN_ALL}
    alike = [node for node in nodes if node.operator in families or not families]
    return [node for node in alike if node.layer == layer] or alike

"""What follows from a run's windows beyond their totals: its graphs, its timeline and the detector's verdicts."""

from __future__ import annotations

from collections import deque

from ...health import Health
from ...model.records import Call
from ...model.report import Anomaly
from ...model.window import RunInfo, Window
from ..detect.detector import Memory
from ..stats.engine_steps import MOST_CALLS, MarkedSteps, by_start, mark_number
from ..stats.graphs import Graphs
from ..stats.snapshot import Detection
from ..stats.step_pairs import StepPairs
from ..stats.timeline import Stretch, Timeline
from .counting import Evidence
from .slowdowns import Slowdowns

_LONGEST_WAIT_SECONDS = 15.0  # for the steps that a window's calls belong to


class Analysis:
    """The detector and the graph may each fail without taking the counters with them."""

    def __init__(self, info: RunInfo, memory: Memory | None) -> None:
        self.slowdowns = Slowdowns(info, memory)
        self.graphs, self.timeline = Graphs(), Timeline()
        self.step_pairs = StepPairs()
        self.healths = self._detector_health, self._graph_health = Health("detector"), Health("graph")
        self._marked = MarkedSteps()
        self._mapped_calls: list[Call] = []  # in format 1: of a serialized step whose map has not come yet
        self._waiting: deque[Evidence] = deque()

    def handed_on(self, info: RunInfo) -> Analysis:
        """For another process that runs the same networks, and numbers its steps from the start."""
        following = Analysis(info, None)
        following.graphs, following.timeline = self.graphs, self.timeline
        following.slowdowns, following.step_pairs = self.slowdowns, self.step_pairs
        return following

    def add(self, evidence: Evidence) -> None:
        window = evidence.window
        if self._graph_health.ready():
            with self._graph_health.attempt():
                self._add_graphs(window, evidence.trace.calls)
        self._marked.add_steps(window.steps)
        self._waiting.append(evidence)
        is_detecting = self._detector_health.ready()
        if is_detecting:
            with self._detector_health.attempt():
                self.slowdowns.add(window)
        while self._waiting and self._is_due(self._waiting[0], window):
            self._add_trace(self._waiting.popleft())
        if is_detecting and self._detector_health.on:
            with self._detector_health.attempt():
                self._take_events(window)
        self.timeline = self.timeline.trimmed()

    def _add_graphs(self, window: Window, calls: list[Call]) -> None:
        for times in window.graphs:
            self.graphs = self.graphs.with_times(times, window.elapsed)
        if window.layer_maps or window.mapping or self._mapped_calls:
            self._add_maps(window, calls)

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

    def _add_trace(self, evidence: Evidence) -> None:
        window, _, _, trace, interrupted = evidence
        if interrupted or window.partly_traced or not window.traced:
            self._marked.interrupt()
        steps = list(self._marked.split(trace.calls)) if window.traced else []
        self.timeline = self.timeline.plus(Stretch(trace.calls, steps, trace.memory, trace.ranges, trace.counters))
        if not steps:
            return
        if not window.by_timer and self._detector_health.on:
            with self._detector_health.attempt():
                self.slowdowns.add_traced(steps, window)
        if self.slowdowns.detector.is_calm():
            self.step_pairs.note_calm(steps)
        self.step_pairs.offer(steps)
        if not window.by_timer and self._graph_health.ready():
            with self._graph_health.attempt():
                self.graphs = self.graphs.with_steps(steps, window.elapsed)

    def _take_events(self, window: Window) -> None:
        for verdict, anomaly, is_news in self.slowdowns.take_events(window, self.graphs):
            number, excess = verdict.number, verdict.excess
            shape = excess.usual_shape or excess.shape
            self.step_pairs.open(number, anomaly.phase, shape, anomaly.operator, excess.baseline, excess.lost)
            traced = [step for stretch in self.timeline.recent for step in stretch.steps]
            own = [step for step in traced if step.step.number == excess.step]
            self.step_pairs.offer(own or traced[-1:])
            if is_news and (own or excess.end is None):
                self.timeline = self.timeline.keeping(number, excess.end or round(1e6 * window.time))

    def wants_trace(self) -> bool:
        """Of steps that look wrong; or, where the profiler is the source, to learn from."""
        detector = self.slowdowns.detector
        return not (detector.is_calm() or detector.verdicts()) or bool(self.slowdowns.obstacle())

    def take_resets(self) -> int:
        resets = self.slowdowns.take_resets()
        if resets:
            self.step_pairs.forget_healthy()
        return resets

    def detection(self) -> Detection:
        slowdowns, memory = self.slowdowns, self.slowdowns.detector.memory
        standing: tuple[Anomaly, ...] = ()
        try:
            standing = slowdowns.standing(self.graphs)
        except Exception as error:
            self._detector_health.failed(error)
        return Detection(
            bool(memory.judged_calls or memory.baselines.by_use or memory.slow_calls),
            memory.judged_calls,
            dict(memory.slow_calls),
            standing,
            slowdowns.recent(self.timeline.kept),
            slowdowns.obstacle() if self._detector_health.up else "it has failed; the log says why.",
            self.step_pairs.by_number,
        )

"""The steps in a saved trace, judged by the detector and put on a symbol's layers."""

from __future__ import annotations

from operator import attrgetter
from typing import Iterable, Iterator, Sequence

from ..analysis.detect.anomalies import describe
from ..analysis.detect.culprit import culprit
from ..analysis.detect.detector import Detector
from ..analysis.detect.verdicts import Event, Excess
from ..analysis.stats.engine_steps import EngineStep, InferredSteps
from ..analysis.stats.graph import TimedGraph
from ..analysis.stats.graph_view import view_of
from ..analysis.stats.placement import place_by_order
from ..analysis.stats.step_pairs import StepPairs
from ..analysis.stats.timeline_view import view_of_step_pair
from ..model.records import Call
from ..model.report import DRIFT, INTERMITTENT, LASTING, Profile
from ..model.views import TimelineView
from ..model.window import Node, Step
from .time_order import TimeOrder

_duration = attrgetter("duration")
_HARMLESS_MICROSECONDS = 400
_MOST_GRAPH_STEPS = 500


class TraceSteps:
    def __init__(self, nodes: Sequence[Node] | None, most_drawn: int) -> None:
        """`most_drawn` is the number of calls for the page's timeline."""
        self.most_drawn, self._drawn, self._step_pairs = most_drawn, 0, StepPairs()
        self.first_steps: list[EngineStep] = []
        self._numbers: dict[str, int] = {}  # of each operator's pair of steps
        self._steps = InferredSteps()
        self._detector = Detector.create(patience=0.0)
        self._usual_work = 0
        self._events: dict[str, Event] = {}  # the gravest of each operator
        self._graph = TimedGraph(nodes) if nodes else None

    def add(self, work: list[Call]) -> None:
        for step in self._steps.split(work):
            self._judge(step)

    def _judge(self, step: EngineStep) -> None:
        work, detector, graph = sum(map(_duration, step.calls)), self._detector, self._graph
        # Short steps come by the ten thousand, and one that took no longer than usual can hide no fault.
        detector.note([step.step], step.end / 1e6)
        is_watching = detector.lasting.streaks or detector.wants_trace()
        if work > self._usual_work + _HARMLESS_MICROSECONDS or not step.step.number % 8 or is_watching:
            detector.judge_step(step, step.end / 1e6)
        self._usual_work = min(work, self._usual_work + 10) if step.step.number > 20 else 0
        self._drawn += len(step.calls)
        self.first_steps += [step] * (self._drawn <= self.most_drawn)
        if self.most_drawn and step.step.number > 1 and not detector.events:
            self._step_pairs.note_calm([step])
        while detector.events:
            event = detector.events.pop(0)
            earlier = self._events.get(event.excess.operator)
            # Without shapes, and in a few seconds of trace, a drift cannot be told from a change of input.
            if event.pattern != DRIFT and (earlier is None or _gravity(event) > _gravity(earlier)):
                self._events[event.excess.operator] = event
                if self.most_drawn:
                    number = self._numbers.setdefault(event.excess.operator, len(self._numbers) + 1)
                    self._step_pairs.open(number, None, None, None)
                    self._step_pairs.offer([step])
        if graph and graph.steps < _MOST_GRAPH_STEPS:
            graph = graph.restarted() if step.step.number == 2 else graph  # the first holds the warm-up
            self._graph = graph.plus(step.calls, place_by_order(step.calls, graph.order))

    def finish(self, profile: Profile, calls: TimeOrder[Call]) -> None:
        """Gives the profile its graph and its anomalies."""
        for step in self._steps.finish():
            self._judge(step)
        graph = self._graph
        if graph:
            for one_pass in () if graph.steps else _forward_passes(graph, calls.batches()):
                graph = graph.plus(one_pass, place_by_order(one_pass, graph.order))
            profile.graph = view_of(graph)
            if not any(map(graph.seconds_of, range(len(graph.nodes)))):
                profile.warnings.append(
                    "No call fits the symbol's graph. Is it this trace's network, with bulking off?"
                )

        def layer_of(excess: Excess) -> Node | None:
            return culprit(graph, excess, self._detector.bar.trigger, since=0.0) if graph else None

        for event in sorted(self._events.values(), key=_gravity, reverse=True)[:5]:
            profile.anomalies.append(describe(event.pattern, event.excess, layer_of))
            profile.anomalies[-1].step_pair = self._numbers.get(event.excess.operator)
        if profile.anomalies:
            profile.warnings.append("A saved trace has no shapes, so a larger input may be what made a call slow.")

    def graph_of(self, _: Step) -> TimedGraph | None:
        return self._graph

    def step_pair_views(self) -> dict[str, TimelineView]:
        return {str(key): view_of_step_pair(one, self.graph_of) for key, one in self._step_pairs.by_number.items()}


def _gravity(event: Event) -> tuple[int, float]:
    return {INTERMITTENT: 1, LASTING: 2}.get(event.pattern, 0), event.excess.lost


def _forward_passes(graph: TimedGraph, batches: Iterable[list[Call]]) -> Iterator[list[Call]]:
    """Inference has no updates to end its steps, so each operator's calls are dealt out to passes in turn."""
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

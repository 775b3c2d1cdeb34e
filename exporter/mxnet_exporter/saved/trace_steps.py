"""The steps in a saved trace, judged by the detector and put on a symbol's layers."""

from __future__ import annotations

from typing import Iterable, Iterator, Sequence

from ..analysis.detect.anomalies import describe
from ..analysis.detect.detector import Detector, Memory
from ..analysis.detect.traced import Traced
from ..analysis.detect.verdicts import Verdict
from ..analysis.stats.engine_steps import EngineStep, InferredSteps
from ..analysis.stats.graph import TimedGraph
from ..analysis.stats.graph_view import view_of
from ..analysis.stats.placement import place_by_order
from ..analysis.stats.step_pairs import StepPairs
from ..analysis.stats.timeline_view import view_of_step_pair
from ..model.records import Call
from ..model.report import DRIFT, INTERMITTENT, LASTING, LAYERS, Profile
from ..model.views import TimelineView
from ..model.window import Node, Step
from .time_order import TimeOrder

_STEPS_AT_ONCE = 10
_MOST_GRAPH_STEPS = 500


class TraceSteps:
    def __init__(self, nodes: Sequence[Node] | None, most_drawn: int) -> None:
        """`most_drawn` is the number of calls for the page's timeline."""
        self.most_drawn, self._drawn, self._step_pairs = most_drawn, 0, StepPairs()
        self.first_steps: list[EngineStep] = []
        self._numbers: dict[str, int] = {}  # of each operator's pair of steps
        self._steps = InferredSteps()
        self._detector, self._traced = Detector(Memory.create(patience=0.0)), Traced()
        self._unjudged: list[EngineStep] = []
        self._judged: list[EngineStep] = []  # a spike is told of one batch later
        self._events: dict[str, Verdict] = {}  # the gravest of each operator
        self._graph = TimedGraph(nodes) if nodes else None

    def add(self, work: list[Call]) -> None:
        for step in self._steps.split(work):
            self._add_step(step)

    def _judge(self) -> None:
        detector, steps, self._unjudged = self._detector, self._unjudged, []
        recent, self._judged = self._judged + steps, steps
        timings, counts = self._traced.timings(steps)
        detector.add_steps([one.step for one in steps], recent[-1].end / 1e6)
        detector.add_timings(timings, recent[-1].end / 1e6, traced=counts)
        if self.most_drawn and steps and steps[0].step.number > 1 and detector.is_calm():
            self._step_pairs.note_calm(steps)
        while detector.events:
            event = detector.events.pop(0)
            earlier = self._events.get(event.excess.operator)
            # Without shapes, and in a few seconds of trace, a drift cannot be told from a change of input.
            if event.pattern != DRIFT and (earlier is None or _gravity(event) > _gravity(earlier)):
                self._events[event.excess.operator] = event
                if self.most_drawn:
                    number = self._numbers.setdefault(event.excess.operator, len(self._numbers) + 1)
                    self._step_pairs.open(number, None, None, None)
                    self._step_pairs.offer(
                        [one for one in recent if one.step.number == event.excess.step] or recent[-1:]
                    )

    def _add_step(self, step: EngineStep) -> None:
        graph = self._graph
        self._drawn += len(step.calls)
        self.first_steps += [step] * (self._drawn <= self.most_drawn)
        self._unjudged.append(step)
        if len(self._unjudged) >= min(1 + step.step.number // 50, _STEPS_AT_ONCE):
            self._judge()
        if graph and graph.steps < _MOST_GRAPH_STEPS:
            graph = graph.restarted() if step.step.number == 2 else graph  # the first holds the warm-up
            self._graph = graph.plus(step.calls, place_by_order(step.calls, graph.order))

    def finish(self, profile: Profile, calls: TimeOrder[Call]) -> None:
        """Gives the profile its graph and its anomalies."""
        for step in self._steps.finish():
            self._add_step(step)
        for _ in range(2):
            if self._judged or self._unjudged:
                self._judge()
        graph = self._graph
        if graph:
            for one_pass in () if graph.steps else _forward_passes(graph, calls.batches()):
                graph = graph.plus(one_pass, place_by_order(one_pass, graph.order))
            profile.graph = view_of(graph)
            if not any(map(graph.seconds_of, range(len(graph.nodes)))):
                profile.warn("No call fits the symbol's graph. Is it this trace's network, with bulking off?", LAYERS)

        for event in sorted(self._events.values(), key=_gravity, reverse=True)[:5]:
            profile.anomalies.append(describe(event, graph))
            profile.anomalies[-1].step_pair = self._numbers.get(event.excess.operator)
        if profile.anomalies:
            profile.warn("A saved trace has no shapes, so a larger input may be what made a call slow.")

    def graph_of(self, _: Step) -> TimedGraph | None:
        return self._graph

    def step_pair_views(self) -> dict[str, TimelineView]:
        return {str(key): view_of_step_pair(one, self.graph_of) for key, one in self._step_pairs.by_number.items()}


def _gravity(event: Verdict) -> tuple[int, float]:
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

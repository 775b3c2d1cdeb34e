"""Traced calls, laid out in lanes for the page."""

from __future__ import annotations

from typing import Callable, Iterable, Optional, Sequence

from ...model.kinds import BOOKKEEPING, COPY, kind_of
from ...model.records import Call
from ...model.views import Lane, TimelineView
from ...model.window import BY_TIMER, OWN_PREFIX, Step
from .engine_steps import EngineStep
from .graph import TimedGraph
from .placement import place_by_order
from .step_pairs import StepPair
from .timeline import Stretch

GraphOf = Callable[[Step], Optional[TimedGraph]]
_MOST_ROWS = 16  # for bars of one lane that overlap
_MOST_MEMORY_SAMPLES = 20_000
_NOT_TRACED = "No slow step has been traced yet: the detector saw this in a second's totals. The next one will be kept."
_NO_HEALTHY = "No healthy step had been traced before it."


class _Builder:
    def __init__(self, graph_of: GraphOf) -> None:
        self._graph_of = graph_of
        self._names = {"": 0}
        self._rows: dict[str, list[Lane]] = {}
        self._layers: dict[int, str] = {}  # by a call's id

    def bar(self, lane: str, kind: str, start: int, duration: int, label: str, layer: str = "") -> None:
        rows = self._rows.get(lane) or self._rows.setdefault(lane, [])
        for row in rows:
            if row.starts[-1] + row.durations[-1] <= start:
                break
        else:
            rows += [Lane(lane, kind)] * (len(rows) < _MOST_ROWS)
            row = rows[-1]
        row.starts.append(start)
        row.durations.append(duration)
        row.labels.append(self._names.setdefault(label, len(self._names)))
        row.layers.append(self._names.setdefault(layer, len(self._names)))

    def step(self, step: EngineStep, origin: int, lane: str, earliest: int = 0) -> None:
        """A step's first calls may run before the last of the step before, but their bars must not overlap."""
        about, start = step.step, min(max(step.start, earliest), step.end)
        self.bar(lane, "steps", start - origin, step.end - start, f"{about.phase} {about.number}", about.shape)
        graph = self._graph_of(about)
        for call, candidates, _ in (
            place_by_order(step.calls, graph.order) if graph and BY_TIMER not in graph.methods else ()
        ):
            node = graph.only_layer(candidates) if graph else None
            if node:
                self._layers[id(call)] = node.layer

    def calls(self, calls: Iterable[Call], origin: int, prefix: str) -> None:
        for call in calls:
            kind = kind_of(call.name)
            if kind != BOOKKEEPING and not call.name.startswith(OWN_PREFIX):
                lane = f"{prefix}{call.device or 'unknown'}{' copies' if kind == COPY else ''}"
                layer = call.layer or self._layers.get(id(call), "")
                self.bar(
                    lane, COPY if kind == COPY else "operators", call.start - origin, call.duration, call.name, layer
                )

    def view(self, note: str) -> TimelineView:
        return TimelineView(list(self._names), [row for rows in self._rows.values() for row in rows], note=note)


def view_of_stretches(stretches: Sequence[Stretch], graph_of: GraphOf, note: str) -> TimelineView | None:
    if not any(stretch.calls for stretch in stretches):
        return None
    builder, steps = _Builder(graph_of), [step for stretch in stretches for step in stretch.steps if step.calls]
    origin = min([*(step.start for step in steps[:1]), *(one.calls[0].start for one in stretches if one.calls)])
    for step, earliest in zip(steps, [0, *(one.end for one in steps)]):
        builder.step(step, origin, "steps", earliest)
    for stretch in stretches:
        builder.calls(stretch.calls, origin, "")
    for item in sorted((item for stretch in stretches for item in stretch.ranges), key=lambda item: item.start):
        builder.bar("the script's ranges", "ranges", item.start - origin, item.duration or 0, item.name, item.domain)
    view = builder.view(note)
    view.lanes.sort(key=lambda lane: (lane.kind != "steps", lane.name))
    for device in sorted({device for stretch in stretches for device in stretch.memory}):
        samples: list[tuple[int, int | None]] = []
        for stretch in (one for one in stretches if one.calls and one.memory.get(device)):
            samples += _thinned(stretch.memory[device])
            samples.append((max(samples[-1][0], stretch.calls[-1].start + stretch.calls[-1].duration), None))
        view.memory[device] = [max(time - origin, 0) for time, _ in samples], [used for _, used in samples]
    return view


def _thinned(samples: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """It keeps the peaks."""
    width = len(samples) // _MOST_MEMORY_SAMPLES + 1
    return [max(samples[at : at + width], key=lambda sample: sample[1]) for at in range(0, len(samples), width)]


def view_of_step_pair(step_pair: StepPair, graph_of: GraphOf) -> TimelineView:
    """Both steps begin at zero."""
    builder = _Builder(graph_of)
    for title, step in (("slow", step_pair.slow), ("healthy", step_pair.healthy)):
        if step:
            builder.step(step, step.start, f"{title} step")
            builder.calls(step.calls, step.start, f"{title}: ")
    return builder.view(" ".join([_NOT_TRACED] * (not step_pair.slow) + [_NO_HEALTHY] * (not step_pair.healthy)))

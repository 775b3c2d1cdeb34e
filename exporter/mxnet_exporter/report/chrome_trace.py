"""Traced stretches of a run as one valid Chrome trace, for Perfetto."""

from __future__ import annotations

from itertools import islice
from typing import Any, Dict, Iterable, Iterator, Sequence

import msgspec

from ..analysis.stats.graph import TimedGraph
from ..analysis.stats.graphs import Graphs
from ..analysis.stats.placement import place_by_order
from ..analysis.stats.timeline import Stretch
from ..model.kinds import NETWORK, kind_of
from ..model.records import MEMORY_SECTIONS
from ..model.report import REPORT_VERSION, Point
from ..model.window import BY_TIMER, OWN_PREFIX, Node

Event = Dict[str, Any]
_MOST_CANDIDATES = 12


def chrome_trace(stretches: Sequence[Stretch], graphs: Graphs, history: Iterable[Point]) -> Iterator[bytes]:
    events, separator = _Events(graphs).of(stretches, history), b""
    yield b'{"traceEvents":[\n'
    while batch := list(islice(events, 100)):
        yield separator + msgspec.json.encode(batch)[1:-1]
        separator = b",\n"
    yield b'\n],"displayTimeUnit":"ms","otherData":{"version":%d}}\n' % REPORT_VERSION


class _Events:
    def __init__(self, graphs: Graphs) -> None:
        self._graphs = graphs
        self._nodes = {node.layer: node for graph in graphs.all for node in graph.nodes}
        self._processes: dict[str, int] = {}
        self._threads: dict[object, int] = {}  # MXNet's ids are too large for JavaScript
        self._lane_ends: dict[object, list[int]] = {}
        self._announcements: list[Event] = []

    def of(self, stretches: Sequence[Stretch], history: Iterable[Point]) -> Iterator[Event]:
        times = [call.start for stretch in stretches for call in stretch.calls[:1] + stretch.calls[-1:]]
        for source in (*map(self._stretch, stretches), self._utilization(history, times)):
            for event in source:
                while self._announcements:
                    yield self._announcements.pop()
                yield event

    def _event(self, phase: str, process: str, thread: object, name: str, category: str, **rest: Any) -> Event:
        if process not in self._processes:
            pid = self._processes[process] = len(self._processes) + 1
            self._announcements.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": process}})
        lane = self._free_lane((process, thread), rest["ts"], rest["dur"]) if phase == "X" else 0
        tid = self._threads.setdefault((process, thread, lane), 1000 + len(self._threads))
        return {"name": name, "cat": category, "ph": phase, "pid": self._processes[process], "tid": tid, **rest}

    def _free_lane(self, thread: object, start: int, duration: int) -> int:
        """Perfetto takes the slices of one thread for a stack, but asynchronous calls overlap without nesting."""
        ends = self._lane_ends.setdefault(thread, [])
        lane = next((lane for lane, end in enumerate(ends) if end <= start), len(ends))
        ends[lane : lane + 1] = [start + duration]
        return lane

    def _stretch(self, stretch: Stretch) -> Iterator[Event]:
        details = {id(call): self._about(call.layer) for call in stretch.calls if call.layer}
        for run in stretch.steps:
            step, graph = run.step, self._graphs.find(run.step.phase, run.step.shape)
            if graph and BY_TIMER not in graph.methods:
                groups: dict[int, Event] = {}  # a group's calls share one tuple of candidates
                for call, candidates, _ in place_by_order(run.calls, graph.order):
                    if id(candidates) not in groups:
                        groups[id(candidates)] = _place(graph, candidates, with_shapes=graph.shape == step.shape)
                    details[id(call)] = groups[id(candidates)]
            if run.calls:
                start = run.end - run.microseconds if run.microseconds else run.calls[0].start
                about = {"step": step.number, "shape": step.shape, "samples": step.samples}
                yield self._event("X", "steps", 0, step.phase, "step", ts=start, dur=run.end - start, args=about)
        for call in stretch.calls:
            if not call.name.startswith(OWN_PREFIX):
                event = self._event(
                    "X",
                    call.device or "unknown device",
                    NETWORK if kind_of(call.name) == NETWORK else call.thread,
                    call.name,
                    "operator",
                    ts=call.start,
                    dur=call.duration,
                )
                yield {**event, "args": details[id(call)]} if id(call) in details else event
        for device, samples in stretch.memory.items():
            name = f"Memory: {device}"
            for time, used in samples:
                yield self._event("C", "memory", 0, name, MEMORY_SECTIONS[0], ts=time, args={name: used})
        for item in sorted(stretch.ranges, key=lambda item: item.start):
            form = {"s": "t"} if item.duration is None else {"dur": item.duration}
            phase = "i" if item.duration is None else "X"
            yield self._event(phase, f"user: {item.domain}", item.name, item.name, item.domain, ts=item.start, **form)
        for value in stretch.counters:
            yield self._event(
                "C", f"user: {value.domain}", 0, value.name, value.domain, ts=value.time, args={value.name: value.value}
            )

    def _about(self, layer: str) -> Event:
        """Without shapes, since the graph has only the usual ones."""
        return _layer(self._nodes[layer], with_shapes=False) if layer in self._nodes else {"layer": layer}

    def _utilization(self, history: Iterable[Point], times: Sequence[int]) -> Iterator[Event]:
        for point in history if times else ():
            time = round(point.time * 1e6)
            if min(times) - 3e6 <= time <= max(times) + 3e6:
                for name, share in {"process CPU": point.cpu_ratio, **point.gpu_utilization}.items():
                    if share is not None:
                        yield self._event(
                            "C", "utilization", 0, name, "utilization", ts=time, args={"percent": 100 * share}
                        )


def _place(graph: TimedGraph, candidates: Sequence[int], with_shapes: bool) -> Event:
    layer = graph.only_layer(candidates)
    names = (graph.layer_of(index).layer for index in candidates[:_MOST_CANDIDATES])
    return _layer(layer, with_shapes) if layer else {"candidates": list(dict.fromkeys(names))}


def _layer(node: Node, with_shapes: bool = True) -> Event:
    return {"layer": node.layer, "inputs": node.inputs, **({"input_shapes": node.input_shapes} if with_shapes else {})}

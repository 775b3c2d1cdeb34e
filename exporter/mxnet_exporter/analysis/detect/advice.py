"""Compares a slow job with its healthy self, and says what changed, or that nothing visible did."""

from __future__ import annotations

from collections import deque
from statistics import median_low
from typing import Iterable, Iterator, NamedTuple, Sequence

from ...model.report import DENORMALS
from ...model.shapes import shape_text
from ...model.window import Node, Window
from ..stats.graph import TimedGraph
from . import numbers
from .verdicts import IN_DATA, IN_DEVICE, IN_INPUT, OUTSIDE, WHOLE_STEP, Excess

STARVED = "starved"
_MOST_LAYERS, _HEALTHY_READINGS = 20_000, 31
_DENORMAL_SHARE = 0.05
_BY_PART = {
    IN_DATA: "Look at the storage, and at the loader's workers.",
    IN_INPUT: "The input keeps growing. Unless batches are sorted by size, look for what is appended to it.",
    OUTSIDE: "Look at the script's own code between operators, and at what it waits for: a peer, a disk or a lock.",
    IN_DEVICE: "Look for another process on that device, and at its link and its errors.",
}


class Cause(NamedTuple):
    code: str
    text: str
    layer: str | None = None


class _Machine(NamedTuple):
    starved: float | None
    threads: int | None
    throttled: frozenset[tuple[str, str]]  # devices and reasons


class HealthyReference:
    def __init__(self) -> None:
        self._layers: dict[tuple[str, str], tuple[Node, str]] = {}  # as first seen, with the network's input then
        self._healthy: deque[_Machine] = deque(maxlen=_HEALTHY_READINGS)
        self._recent: deque[_Machine] = deque(maxlen=3)

    def add_graph(self, graph: TimedGraph) -> None:
        """One that was measured while no verdict stood."""
        for node in graph.nodes[: _MOST_LAYERS - len(self._layers)]:
            self._layers.setdefault((node.layer, node.operator), (node, graph.shape))

    def add_window(self, window: Window, is_calm: bool) -> None:
        reasons = ((gpu.device, why) for gpu in window.gpus for why, is_so in gpu.throttled.items() if is_so)
        throttled = frozenset((device, why) for device, why in reasons if device)
        self._recent.append(_Machine(window.starved_share, window.busy_threads, throttled))
        if is_calm:
            self._healthy.append(self._recent[-1])

    def causes(self, excess: Excess, nodes: Sequence[Node], shape: str) -> list[Cause]:
        """`nodes` are the layers at fault, as measured on this input since the slowdown began."""
        found = {cause.code: cause for node in reversed(nodes) for cause in self._changes_in(node, shape)}
        if excess.operator and excess.usual_shape not in (None, excess.shape):
            found["shape"] = Cause("shape", f"The input {excess.shape} was never traced while the job was healthy.")
        return [*found.values(), *self._changes_around(excess)]

    def advice(self, excess: Excess, causes: Sequence[Cause], nodes: Sequence[Node]) -> str:
        if causes:
            return " ".join(cause.text for cause in causes)
        if excess.part in (IN_DATA, IN_INPUT, OUTSIDE):
            return _BY_PART[excess.part]
        was_measured = any((node.layer, node.operator) in self._layers for node in nodes)
        compared = ["dtype", "layout", "shape"] if was_measured else ["the network's input"]
        if any(node.denormal_share is not None for node in nodes):
            compared.append("denormal weights")
        if self._median(self._healthy, "threads") is not None:
            compared.append("busy threads")
        return (
            f"Nothing visible changed (compared: {', '.join(compared)}). "
            + ("" if was_measured else "The layers have not been measured both before and since. ")
            + _BY_PART.get(excess.part, "Look at the values that it works on, and at what else uses the device.")
        )

    def _changes_in(self, node: Node, shape: str) -> Iterator[Cause]:
        old, old_shape = self._layers.get((node.layer, node.operator), (None, ""))
        if old and old.dtype and node.dtype and old.dtype != node.dtype:
            text = f"The dtype of {node.layer} changed from {old.dtype} to {node.dtype}. Cast it back if you can."
            yield Cause("dtype", text, node.layer)
        elif old is None and node.dtype == "float64":
            yield Cause("dtype", f"The dtype of {node.layer} is float64, which has few fast kernels.", node.layer)
        if old and old.dtype and node.dtype and old.layout != node.layout:
            change = f"from {old.layout or 'the default'} to {node.layout or 'the default'}"
            yield Cause("layout", f"The layout of {node.layer} changed {change}.", node.layer)
        if (node.denormal_share or 0) > _DENORMAL_SHARE + ((old and old.denormal_share) or 0):
            text = (
                f"About {node.denormal_share:.0%} of the weights of {node.layer} are denormal numbers, which a CPU "
                "computes slowly. Set such tiny weights to zero, or lower the weight decay."
            )
            yield Cause(DENORMALS, text, node.layer)
        for before, now in zip(old.input_shapes if old and old_shape == shape else (), node.input_shapes):
            if before and now and before != now:
                change = f"from {shape_text(before)} to {shape_text(now)}"
                yield Cause("shape", f"The input of {node.layer} changed {change}.", node.layer)

    def _changes_around(self, excess: Excess) -> Iterator[Cause]:
        before, now = (self._median(readings, "threads") for readings in (self._healthy, self._recent))
        if before and now and max(before, now) > 2 * min(before, now) and not (excess.device or "").startswith("gpu"):
            yield Cause("threads", f"MXNet's busy threads went from {before} to {now}. Check OMP_NUM_THREADS.")
        before, now = (self._median(readings, "starved") for readings in (self._healthy, self._recent))
        if excess.operator == WHOLE_STEP and before is not None and now and now - before > numbers.STARVED:
            change = f"{now:.0%} of its time, against {before:.0%} before"
            yield Cause(STARVED, f"The job waits for a core {change}. Look for other processes, or a CPU limit.")
        for device, why in sorted(_mostly_throttled(self._recent) - _mostly_throttled(self._healthy)):
            if excess.device in (None, device):
                yield Cause("throttled", f"{device} is now throttled ({why}). Check its cooling and its power limit.")

    @staticmethod
    def _median(readings: Iterable[_Machine], field: str) -> float | None:
        known = [getattr(reading, field) for reading in readings if getattr(reading, field) is not None]
        return median_low(known) if known else None


def _mostly_throttled(readings: Sequence[_Machine]) -> set[tuple[str, str]]:
    seen = [one for reading in readings for one in reading.throttled]
    return {one for one in seen if 2 * seen.count(one) > len(readings)}

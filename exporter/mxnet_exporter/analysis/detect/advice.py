"""Says what changed since a slow job was healthy, or that nothing visible did."""

from __future__ import annotations

from collections import deque
from statistics import median_low
from typing import Iterable, Iterator, NamedTuple, Sequence

from ...model.report import DENORMALS, DRIFT, LASTING
from ...model.window import Node, Window
from . import numbers
from .verdicts import IN_DATA, IN_DEVICE, IN_INPUT, OUTSIDE, WHOLE_STEP, Excess, Verdict

STARVED = "starved"
_MOST_LAYERS, _HEALTHY_READINGS, _RECENT_READINGS = 20_000, 31, 9
_DENORMAL_SHARE = 0.05
_BY_PART = {
    IN_DATA: "Look at the storage, and at the loader's workers.",
    IN_INPUT: "The input keeps growing. Unless batches are sorted by size, look for what is appended to it.",
    OUTSIDE: "Look at the script's own code between operators, and at what it waits for: a peer, a disk or a lock.",
    IN_DEVICE: "Look for another process on that device, and at its link and its errors.",
}
_CHANGES = {
    "dtype": "The dtype of {} changed from {} to {}. Cast it back if you can.",
    "layout": "The input of {} changed from {} to {}.",
    "shape": "The input of {} changed from {} to {}.",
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
    """A layer's shapes and types are kept with its baselines. This has the rest."""

    def __init__(self) -> None:
        self._denormal: dict[str, float] = {}  # the share of each layer's weights, as first seen
        self._healthy: deque[_Machine] = deque(maxlen=_HEALTHY_READINGS)
        self._recent: deque[_Machine] = deque(maxlen=_RECENT_READINGS)

    def add(self, window: Window, is_calm: bool) -> None:
        reasons = ((gpu.device, why) for gpu in window.gpus for why, is_so in gpu.throttled.items() if is_so)
        throttled = frozenset((device, why) for device, why in reasons if device)
        self._recent.append(_Machine(window.starved_share, window.busy_threads, throttled))
        if is_calm:
            self._healthy.append(self._recent[-1])
        for node in (node for graph in window.graphs for node in graph.nodes if is_calm):
            if node.denormal_share is not None and len(self._denormal) < _MOST_LAYERS:
                self._denormal.setdefault(node.layer, node.denormal_share)

    @property
    def starved(self) -> float:
        return min(self._median(self._recent, "starved") or 0.0, 0.95)

    def causes(self, verdict: Verdict, nodes: Sequence[Node]) -> list[Cause]:
        excess = verdict.excess
        found = {one.code: one for slow in reversed(excess.grown or [excess]) for one in self._changes_in(slow, nodes)}
        return [*found.values(), *(self._changes_around(excess) if verdict.pattern in (LASTING, DRIFT) else ())]

    def advice(self, verdict: Verdict, causes: Sequence[Cause]) -> str:
        excess = verdict.excess
        if causes or verdict.pattern not in (LASTING, DRIFT):
            return " ".join(cause.text for cause in causes)
        if excess.part in (IN_DATA, IN_INPUT, OUTSIDE):
            return _BY_PART[excess.part]
        slow = excess.grown or [excess]
        compared = ["dtype", "layout", "shape"] if any(one.layer_shape for one in slow) else ["the network's input"]
        compared += ["denormal weights"] * any(one.layer in self._denormal for one in slow)
        compared += ["busy threads"] * (self._median(self._healthy, "threads") is not None)
        return f"Nothing visible changed (compared: {', '.join(compared)}). " + _BY_PART.get(
            excess.part, "Look at the values that it works on, and at what else uses the device."
        )

    def _changes_in(self, excess: Excess, nodes: Sequence[Node]) -> Iterator[Cause]:
        layer = excess.layer or None
        for code, values in excess.changes.items():
            if len(set(values)) > 1:  # it may be another array that grew
                yield Cause(code, _CHANGES[code].format(layer or excess.operator, *values), layer)
        share = next((node.denormal_share for node in nodes if node.layer == layer), None) or 0.0
        if share > _DENORMAL_SHARE + self._denormal.get(excess.layer, 0.0):
            text = (
                f"About {share:.0%} of the weights of {layer} are denormal numbers, which a CPU computes slowly. "
                "Set such tiny weights to zero, or lower the weight decay."
            )
            yield Cause(DENORMALS, text, layer)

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

"""A whole run in a bounded number of points, for the page's charts. Older ones stand for longer stretches."""

from __future__ import annotations

from collections import deque
from math import inf
from typing import Any

from msgspec.structs import astuple

from ...model.kinds import COMPUTE, COPY, kind_of
from ...model.report import Point
from ...model.vitals import PARTS
from ...model.window import Window
from .histogram import NO_DURATIONS, Histogram
from .totals import Totals

_RECENT_POINTS, _OLDER_POINTS = 120, 200
_PEAKS = ("memory_bytes", "resident_bytes", "p99_seconds")
_SECONDS_APART = 1.9


class History:
    def __init__(self) -> None:
        self._recent: deque[tuple[Point, float]] = deque()  # each with the seconds that it stands for
        self._older: list[tuple[Point, float]] = []
        self._older_seconds = 0.0  # for which each of those should stand
        self.points: tuple[Point, ...] = ()
        self._before: dict[str, float] = {}
        self._peaks: dict[str, int] = {}
        self._latencies = NO_DURATIONS
        self._working: tuple[float | None, float | None] = None, None  # shares of time in computing and in copies

    def add(self, window: Window, totals: Totals, peaks: dict[str, int]) -> None:
        for device, memory in totals.memory.items():
            unchanged = memory.peak if window.memory_sampled else memory.used
            self._peaks[device] = max(self._peaks.get(device, 0), peaks.get(device, unchanged))
        for model in window.inferences:
            self._latencies = self._latencies.plus(Histogram.of(model.microseconds))
        if self._before and window.elapsed - self._before["elapsed"] < _SECONDS_APART:
            return
        now = _counters(window, totals)
        before, self._before = self._before, now

        def rate(name: str, per: str = "elapsed") -> float | None:
            span = now[per] - before[per]
            return (now[name] - before.get(name, 0)) / span if name in now and span > 0 else None

        if before:
            between_bursts = window.calls_sampled and now["recorded"] == before["recorded"]
            self._working = self._working if between_bursts else (rate(COMPUTE, "recorded"), rate(COPY, "recorded"))
            cores = rate("cpu") if now.get("cpu", -1) >= before.get("cpu", inf) else None  # less after a restart
            limit = window.process.get("process_cpu_limit_cores")  # a window that is read late has none
            self._append(
                now["elapsed"] - before["elapsed"],
                Point(
                    window.time,
                    rate("steps"),
                    rate("samples"),
                    *self._working,
                    rate("data_wait"),
                    cores / limit if cores is not None and limit else None,
                    self._peaks,
                    {
                        gpu.device or f"GPU {gpu.index}": gpu.values["utilization_ratio"]
                        for gpu in window.gpus
                        if "utilization_ratio" in gpu.values
                    },
                    rate("inferences"),
                    rate("inference_seconds"),
                    self._latencies.quantile(0.5) if self._latencies.count else None,
                    self._latencies.quantile(0.99) if self._latencies.count else None,
                    _shares({part: now[part] - before.get(part, 0.0) for part in PARTS if part in now}),
                    window.process.get("process_resident_memory_bytes"),
                ),
            )
        self._peaks, self._latencies = {}, NO_DURATIONS

    def _append(self, seconds: float, point: Point) -> None:
        self._recent.append((point, seconds))
        if len(self._recent) > _RECENT_POINTS:
            self._add_older(self._recent.popleft())
        if len(self._older) > _OLDER_POINTS:
            older, self._older = self._older, []
            self._older_seconds = 2 * sum(seconds for _, seconds in older) / len(older)
            for one in older:
                self._add_older(one)
        self.points = tuple(point for point, _ in (*self._older, *self._recent))

    def _add_older(self, new: tuple[Point, float]) -> None:
        if not self._older or self._older[-1][1] >= self._older_seconds:
            return self._older.append(new)
        (earlier, first), (later, second) = self._older[-1], new
        pairs = zip(Point.__struct_fields__[1:], astuple(earlier)[1:], astuple(later)[1:])
        values = (_merged(name, old, value, second / (first + second)) for name, old, value in pairs)
        self._older[-1] = Point(later.time, *values), first + second


def _merged(field: str, earlier: Any, later: Any, weight: float) -> Any:
    if isinstance(earlier, dict) and earlier and later:
        missing = 0.0 if field == "parts" else None
        return {
            key: _merged(field, earlier.get(key, missing), later.get(key, missing), weight)
            for key in {**earlier, **later}
        }
    if earlier in (None, {}) or later in (None, {}):
        return later if earlier in (None, {}) else earlier
    return max(earlier, later) if field in _PEAKS else earlier + weight * (later - earlier)


def _shares(seconds: dict[str, float]) -> dict[str, float]:
    total = sum(seconds.values())
    return {part: round(value / total, 3) for part, value in seconds.items()} if total > 0 else {}


def _counters(window: Window, totals: Totals) -> dict[str, float]:
    counters = {"elapsed": window.elapsed, "recorded": totals.recorded_seconds, COMPUTE: 0.0, COPY: 0.0}
    for name, tally in totals.operators.items():
        if kind_of(name) in (COMPUTE, COPY):
            counters[kind_of(name)] += tally.seconds
    for phase in totals.phases.values():
        for name, value in (
            ("steps", phase.durations.count),
            ("samples", phase.samples),
            ("data_wait", phase.data_seconds),
            *phase.split.items(),
        ):
            if value is not None:
                counters[name] = counters.get(name, 0) + value
    if totals.models:
        counters["inferences"] = sum(model.durations.count for model in totals.models.values())
        counters["inference_seconds"] = totals.inference_seconds
    if "process_cpu_seconds_total" in window.process:
        counters["cpu"] = window.process["process_cpu_seconds_total"]
    return counters

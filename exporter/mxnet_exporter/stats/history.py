"""The last minutes of a run, for the live page's charts."""

from __future__ import annotations

from collections import deque
from math import inf

from ..model.kinds import COMPUTE, COPY, kind_of
from ..model.report import Point
from ..model.window import DATA, Window
from .histogram import NO_DURATIONS, Histogram
from .totals import Totals

_POINTS = 300
_SECONDS_APART = 1.9


class History:
    def __init__(self) -> None:
        self.points: deque[Point] = deque(maxlen=_POINTS)
        self._before: dict[str, float] = {}
        self._peaks: dict[str, int] = {}
        self._latencies = NO_DURATIONS

    def add(self, window: Window, totals: Totals, peaks: dict[str, int]) -> None:
        for device, memory in totals.memory.items():
            self._peaks[device] = max(self._peaks.get(device, 0), peaks.get(device, memory.used))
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
            cores = rate("cpu") if now.get("cpu", -1) >= before.get("cpu", inf) else None  # less after a restart
            self.points.append(
                Point(
                    window.time,
                    rate("steps"),
                    rate("samples"),
                    rate(COMPUTE, "recorded"),
                    rate(COPY, "recorded"),
                    rate("data_wait"),
                    None if cores is None else cores / window.process["process_cpu_limit_cores"],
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
                )
            )
        self._peaks, self._latencies = {}, NO_DURATIONS


def _counters(window: Window, totals: Totals) -> dict[str, float]:
    counters = {"elapsed": window.elapsed, "recorded": totals.recorded_seconds, COMPUTE: 0.0, COPY: 0.0}
    for name, tally in totals.operators.items():
        counters[kind_of(name)] = counters.get(kind_of(name), 0) + tally.seconds
    for phase in totals.phases.values():
        for name, value in (
            ("steps", phase.durations.count),
            ("samples", phase.samples),
            ("data_wait", phase.parts.get(DATA)),
        ):
            if value is not None:
                counters[name] = counters.get(name, 0) + value
    if totals.models:
        counters["inferences"] = sum(model.durations.count for model in totals.models.values())
        counters["inference_seconds"] = totals.inference_seconds
    if "process_cpu_seconds_total" in window.process:
        counters["cpu"] = window.process["process_cpu_seconds_total"]
    return counters

"""The script's profiler counters and markers, and with the timer its tasks, frames and events too."""

from __future__ import annotations

import time
from collections import deque
from typing import Any, Callable

from ...faults import ours
from ...model.records import Range, Row
from ...model.window import UserValue, Window
from ..patches import Function, Patches
from .source import Source

_DOMAIN = "_mxnet_exporter_domain"  # a Counter, a Task or a Frame does not keep its own
_STARTED = "_mxnet_exporter_started"
_MOST_RANGES, _MOST_DRAWN = 200_000, 2000  # in a window


class UserRangesSource(Source):
    name = "user_ranges"
    present = False

    def attach(self, mx: Any, patches: Patches) -> None:
        if not self.job.settings.user_ranges:
            return
        self._health, self._limit = self.job.health(self.name), self.job.settings.max_names
        self._counters: dict[tuple[str, str], float] = {}
        self._markers: dict[tuple[str, str], float] = {}
        self.present = True

        def wrap_constructor(original: Function) -> Function:
            def construct(item: Any, domain: Any, *others: Any, **named: Any) -> None:
                setattr(item, _DOMAIN, domain)
                original(item, domain, *others, **named)

            return construct

        counter = mx.profiler.Counter
        for kind in (counter, mx.profiler.Task, mx.profiler.Frame):
            patches.wrap(kind, "__init__", wrap_constructor)
        patches.wrap(counter, "set_value", self._noting(self._counters, lambda _, value: int(value)))
        patches.wrap(counter, "increment", self._noting(self._counters, lambda old, by: old + int(by)))
        patches.wrap(counter, "decrement", self._noting(self._counters, lambda old, by: old - int(by)))
        patches.wrap(mx.profiler.Marker, "mark", self._noting(self._markers, lambda old, _: old + 1))
        self._ended: deque[Range] = deque()
        for kind in (mx.profiler.Task, mx.profiler.Frame, mx.profiler.Event) if self.job.timer else ():
            patches.wrap(kind, "start", self._wrap_start)
            patches.wrap(kind, "stop", self._wrap_stop)

    def _wrap_start(self, original: Function) -> Function:
        def start(item: Any) -> Any:
            result = original(item)
            setattr(item, _STARTED, time.monotonic_ns())
            return result

        return start

    def _wrap_stop(self, original: Function) -> Function:
        def stop(item: Any) -> Any:
            try:
                started, now = vars(item).pop(_STARTED, None), time.monotonic_ns()
                if started is None or len(self._ended) >= _MOST_RANGES:
                    self._health.dropped += 1
                else:
                    duration, domain = (now - started) // 1000, _text(getattr(item, _DOMAIN, "event"))
                    self._ended.append(Range(time.time_ns() // 1000 - duration, duration, domain, _text(item.name)))
            except Exception as error:
                self._health.failed(ours(error))
            return original(item)

        return stop

    def _noting(
        self, values: dict[tuple[str, str], float], change: Callable[[float, Any], float]
    ) -> Callable[[Function], Function]:
        def wrap(original: Function) -> Function:
            def note(item: Any, *others: Any, **named: Any) -> Any:
                result = original(item, *others, **named)
                try:
                    domain = getattr(item, "domain", None) or getattr(item, _DOMAIN, None)
                    key = (_text(domain), _text(item.name))
                    if domain is not None and (key in values or len(values) < self._limit):
                        values[key] = change(values.get(key, 0), next(iter((*others, *named.values())), None))
                    else:  # also a counter made before we came: its value is unknown
                        self._health.dropped += 1
                except Exception as error:
                    self._health.failed(ours(error))
                return result

            return note

        return wrap

    def read(self, window: Window) -> bool:
        ended = [self._ended.popleft() for _ in range(len(self._ended))]
        by_name: dict[tuple[str, str], list[float]] = {}
        for one in ended:
            by_name.setdefault((one.domain, one.name), []).append((one.duration or 0) / 1e6)
        window.ranges = [Row(*key, len(times), sum(times), min(times), max(times)) for key, times in by_name.items()]
        self.job.ranges = ended[-_MOST_DRAWN:]
        window.user_counters = [UserValue(*key, value) for key, value in self._counters.copy().items()]
        window.user_markers = [UserValue(*key, value) for key, value in self._markers.copy().items()]
        return True


def _text(value: object) -> str:
    return str(value).encode(errors="replace")[:127].decode(errors="replace")


SOURCE = UserRangesSource

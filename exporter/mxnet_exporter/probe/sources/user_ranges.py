"""The script's profiler counters and markers. The table rounds the first and omits the second."""

from __future__ import annotations

from typing import Any, Callable

from ...faults import ours
from ...model.window import UserValue, Window
from ..patches import Function, Patches
from .source import Source

_DOMAIN = "_mxnet_exporter_domain"  # a Counter does not keep its own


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
            def construct(counter: Any, domain: Any, *others: Any, **named: Any) -> None:
                setattr(counter, _DOMAIN, domain)
                original(counter, domain, *others, **named)

            return construct

        counter = mx.profiler.Counter
        patches.wrap(counter, "__init__", wrap_constructor)
        patches.wrap(counter, "set_value", self._noting(self._counters, lambda _, value: int(value)))
        patches.wrap(counter, "increment", self._noting(self._counters, lambda old, by: old + int(by)))
        patches.wrap(counter, "decrement", self._noting(self._counters, lambda old, by: old - int(by)))
        patches.wrap(mx.profiler.Marker, "mark", self._noting(self._markers, lambda old, _: old + 1))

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
        window.user_counters = [UserValue(*key, value) for key, value in self._counters.copy().items()]
        window.user_markers = [UserValue(*key, value) for key, value in self._markers.copy().items()]
        return True


def _text(value: object) -> str:
    return str(value).encode(errors="replace")[:127].decode(errors="replace")


SOURCE = UserRangesSource

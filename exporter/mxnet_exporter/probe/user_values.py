"""The script's profiler counters and markers. The table rounds the first and omits the second."""

from __future__ import annotations

import weakref
from typing import Any, Callable

from ..health import Source
from ..window import UserValue
from .patches import Function, Patches


class UserValues:
    def __init__(self, source: Source, limit: int) -> None:
        self._source, self._limit = source, limit
        self._counters: dict[tuple[str, str], float] = {}
        self._markers: dict[tuple[str, str], float] = {}
        self._domains: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def install(self, mx: Any, patches: Patches) -> None:
        def wrap_constructor(original: Function) -> Function:
            def construct(counter: Any, domain: Any, *others: Any, **named: Any) -> None:
                self._domains[counter] = domain  # a Counter does not keep it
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
                    domain = getattr(item, "domain", None) or self._domains.get(item)
                    key = (_text(domain), _text(item.name))
                    if domain is not None and (key in values or len(values) < self._limit):
                        values[key] = change(values.get(key, 0), next(iter((*others, *named.values())), None))
                    else:  # also a counter made before we came: its value is unknown
                        self._source.dropped += 1
                except Exception as error:
                    self._source.failed(error)
                return result

            return note

        return wrap

    def counters(self) -> list[UserValue]:
        return [UserValue(*key, value) for key, value in self._counters.copy().items()]

    def markers(self) -> list[UserValue]:
        return [UserValue(*key, value) for key, value in self._markers.copy().items()]


def _text(value: object) -> str:
    return str(value).encode(errors="replace")[:127].decode(errors="replace")

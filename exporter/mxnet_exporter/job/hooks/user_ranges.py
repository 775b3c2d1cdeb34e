"""The script's profiler counters and markers, and with the timer its tasks, frames and events too."""

from time import monotonic
from typing import Any, Callable, Dict, Iterator, Tuple

from ..events import Events
from ..faults import ours
from ..health import Part
from ..masking import label
from ..recorder import Recorder
from .patches import Function, Wrap

_DOMAIN = "_mxnet_exporter_domain"  # a Counter, a Task or a Frame does not keep its own
_STARTED = "_mxnet_exporter_started"
_LONGEST_NAME = 127


class UserRanges:
    def __init__(self, recorder: Recorder, part: Part, most_names: int) -> None:
        self._recorder, self._part, self._most_names = recorder, part, most_names
        self._values: Dict[Tuple[str, str, bool], int] = {}  # by domain, name, and whether it is a marker
        self._noted: Dict[Tuple[str, str, bool], int] = {}

    def rows(self, profiler: Any, with_ranges: bool) -> Iterator[Tuple[Any, str, Wrap]]:
        yield from ((kind, "__init__", _constructor) for kind in (profiler.Counter, profiler.Task, profiler.Frame))
        yield profiler.Counter, "set_value", self._noting(False, lambda _, value: int(value))
        yield profiler.Counter, "increment", self._noting(False, lambda old, by: old + int(by))
        yield profiler.Counter, "decrement", self._noting(False, lambda old, by: old - int(by))
        yield profiler.Marker, "mark", self._noting(True, lambda old, _: old + 1)
        for kind in (profiler.Task, profiler.Frame, profiler.Event) if with_ranges else ():
            yield kind, "start", _start
            yield kind, "stop", self._stop

    def _stop(self, original: Function) -> Function:
        def stop(item: Any) -> Any:
            try:
                started = vars(item).pop(_STARTED, None)
                if started is None:
                    self._part.dropped += 1
                elif self._part.on:
                    names = label(getattr(item, _DOMAIN, "event"), _LONGEST_NAME), label(item.name, _LONGEST_NAME)
                    self._recorder.note(("range", *names), started, monotonic())
            except Exception as error:
                self._part.failed(ours(error))
            return original(item)

        return stop

    def _noting(self, is_marker: bool, change: Callable[[int, Any], int]) -> Wrap:
        def wrap(original: Function) -> Function:
            def note(item: Any, *others: Any, **named: Any) -> Any:
                result, values = original(item, *others, **named), self._values
                try:
                    domain = getattr(item, "domain", None) or getattr(item, _DOMAIN, None)
                    key = label(domain, _LONGEST_NAME), label(item.name, _LONGEST_NAME), is_marker
                    if domain is not None and (key in values or len(values) < 2 * self._most_names):
                        values[key] = change(values.get(key, 0), next(iter((*others, *named.values())), None))
                    else:  # also a counter made before we came: its value is unknown
                        self._part.dropped += 1
                except Exception as error:
                    self._part.failed(ours(error))
                return result

            return note

        return wrap

    def tick(self, events: Events, _requests: Dict[str, Any]) -> None:
        before, self._noted = self._noted, self._values.copy()
        for (domain, name, is_marker), value in self._noted.items() - before.items():
            events.note_now("value", domain, name, value, is_marker)


def _constructor(original: Function) -> Function:
    def construct(item: Any, domain: Any, *others: Any, **named: Any) -> None:
        setattr(item, _DOMAIN, domain)
        original(item, domain, *others, **named)

    return construct


def _start(original: Function) -> Function:
    def start(item: Any) -> Any:
        result = original(item)
        setattr(item, _STARTED, monotonic())
        return result

    return start

"""Finds the arrays that the script keeps. When the reader asks, new arrays are noted for a while, and counted later."""

import sys
import weakref
from time import monotonic
from typing import Any, Callable, Dict, Iterable, List, NamedTuple, Optional, Tuple

from ..arrays import Arrays, Shape
from ..events import Events
from ..faults import ours
from ..frames import Stack, caller_of, frame_of
from ..health import Part
from ..recorder import Recorder
from .lineage import Lineage
from .patches import Function, Patches, Wrap

_NOTING_SECONDS, _WAITING_SECONDS, _LONGEST_SECONDS = 4.0, 5.0, 120.0
_ENOUGH_ARRAYS, _MOST_ARRAYS = 5000, 50_000
_FEWEST_STEPS, _MOST_GROUPS = 4, 20
_MAKE_VIEWS = ("_at", "_slice", "reshape", "_reshape_view")
_CALLS = "mxnet._ctypes.ndarray"  # through which every operator and cached graph is called


class _Noted(NamedTuple):
    handle: Callable[[], Any]  # an array takes no weak reference, but its handle lives as long
    place: Tuple[Stack, str]  # with its device
    shape: Shape
    bytes: int
    may_hold_more: bool


class Census:
    def __init__(self, mx: Any, recorder: Recorder, part: Part) -> None:
        self._mx, self._arrays, self._recorder, self._part, self._patches = mx, Arrays(mx), recorder, part, Patches()
        self._noted: List[_Noted] = []
        self._lineage: Optional[Lineage] = None
        self._answered = 0
        self._began: Optional[Tuple[float, int]] = None  # a time, and the steps by then
        self._ended: Optional[Tuple[float, int]] = None

    def tick(self, events: Events, requests: Dict[str, Any]) -> None:
        asked, self._answered = requests.get("census", 0) > self._answered, requests.get("census", self._answered)
        if asked and not self._began:
            self._began, self._ended, self._noted = self._now(), None, []
            self._lineage = Lineage(self._recorder)
            self._patches.wrap(self._mx.nd.NDArray, "__init__", self._wrap)
            self._patches.wrap(sys.modules[_CALLS], "c_handle_array", self._given(lambda arrays: arrays))
            for name in _MAKE_VIEWS[:3]:
                self._patches.wrap(self._mx.nd.NDArray, name, self._given(lambda array: [array]))
        if self._began and not self._ended and self._has_passed(self._began, _NOTING_SECONDS):
            self._ended = self._now()
        if self._began and self._ended:
            self._patches.undo()
            lineage, self._lineage = self._lineage, None
            if lineage:
                events.note_now("kept_graph", tuple(filter(None, [lineage.carrying_line()])))
            if self._has_passed(self._ended, _WAITING_SECONDS):
                events.note(("census", self._kept()), self._began[0], self._ended[0])
                self._began, self._noted = None, []

    def _now(self) -> Tuple[float, int]:
        return monotonic(), self._recorder.ends

    def _has_passed(self, since: Tuple[float, int], seconds: float) -> bool:
        now, steps = self._now()
        return now - since[0] >= (seconds if steps - since[1] >= _FEWEST_STEPS else _LONGEST_SECONDS)

    def _wrap(self, original: Function) -> Function:
        def construct(*arguments: Any, **named: Any) -> None:
            original(*arguments, **named)
            began = self._began
            if began and not self._ended:
                try:
                    self._note(arguments[0].handle, began)
                except Exception as error:
                    self._part.failed(ours(error))
                    self._ended = self._now()

        return construct

    def _given(self, arrays_in: Callable[[Any], Iterable[Any]]) -> Wrap:
        """For a function whose first argument holds the inputs of a call."""

        def wrap(original: Function) -> Function:
            def take(*arguments: Any, **named: Any) -> Any:
                lineage = self._lineage
                try:
                    if lineage:
                        lineage.note_inputs(arrays_in(arguments[0]))
                except Exception as error:
                    self._part.failed(ours(error))
                    self._lineage = None
                return original(*arguments, **named)

            return take

        return wrap

    def _note(self, handle: Any, began: Tuple[float, int]) -> None:
        count, frame = len(self._noted), sys._getframe(2)
        if count >= _MOST_ARRAYS or (count >= _ENOUGH_ARRAYS and self._has_passed(began, 0)):
            self._ended = self._now()
        if not (handle and self._arrays.exists(handle)):
            return
        makers = [one for one in (frame, frame.f_back) if one]
        is_view = any(one.f_code.co_name in _MAKE_VIEWS for one in makers)
        is_result = is_view or any(one.f_globals.get("__name__") == _CALLS for one in makers)
        frame, is_recorded, lineage = caller_of(frame), self._mx.autograd.is_recording(), self._lineage
        if lineage and is_recorded and is_result:
            lineage.note_output(handle, frame_of(frame))
        place = tuple(frame_of(one) for one in (frame, frame.f_back) if one), self._arrays.device(handle)
        shape, may_hold_more = self._arrays.shape(handle), is_view or is_recorded
        size = self._arrays.bytes(handle, shape) or 0
        self._noted.append(_Noted(weakref.ref(handle), place, shape or (), size, may_hold_more))

    def _kept(self) -> Tuple[Any, ...]:
        """Of each place: its arrays that still live, their bytes, and the largest of them."""
        groups: Dict[Tuple[Stack, str], List[_Noted]] = {}
        for noted in self._noted:
            if noted.handle() is not None:
                groups.setdefault(noted.place, []).append(noted)
        kept = []
        for place, alike in groups.items():
            largest, size = max(alike, key=lambda one: one.bytes), sum(one.bytes for one in alike)
            kept.append((size, len(alike), *place, largest.shape, largest.may_hold_more))
        return tuple(sorted(kept, key=lambda group: -group[0])[:_MOST_GROUPS])

    def close(self) -> None:
        self._began = None
        self._patches.undo()

"""Finds the arrays that the script keeps. When the reader asks, new arrays are noted for a while, and counted later."""

import sys
import weakref
from time import monotonic
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Tuple

from ..arrays import Arrays, Shape
from ..events import Events
from ..faults import ours
from ..frames import MXNET, OURS, Stack, frame_of, origin_of
from ..health import Part
from ..recorder import Recorder
from .patches import Function, Patches

_NOTING_SECONDS, _WAITING_SECONDS, _LONGEST_SECONDS = 4.0, 5.0, 120.0
_ENOUGH_ARRAYS, _MOST_ARRAYS = 5000, 50_000
_FEWEST_STEPS, _MOST_GROUPS = 4, 20
_MAKE_VIEWS = ("_at", "_slice", "reshape", "_reshape_view")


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
        self._answered = 0
        self._began: Optional[Tuple[float, int]] = None  # a time, and the steps by then
        self._ended: Optional[Tuple[float, int]] = None

    def tick(self, events: Events, requests: Dict[str, Any]) -> None:
        asked, self._answered = requests.get("census", 0) > self._answered, requests.get("census", self._answered)
        if asked and not self._began:
            self._began, self._ended, self._noted = self._now(), None, []
            self._patches.wrap(self._mx.nd.NDArray, "__init__", self._wrap)
        if self._began and not self._ended and self._has_passed(self._began, _NOTING_SECONDS):
            self._ended = self._now()
        if self._began and self._ended:
            self._patches.undo()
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

    def _note(self, handle: Any, began: Tuple[float, int]) -> None:
        count, frame = len(self._noted), sys._getframe(2)
        if count >= _MOST_ARRAYS or (count >= _ENOUGH_ARRAYS and self._has_passed(began, 0)):
            self._ended = self._now()
        if not (handle and self._arrays.exists(handle)):
            return
        is_view = any(one and one.f_code.co_name in _MAKE_VIEWS for one in (frame, frame.f_back))
        while frame.f_back and origin_of(str(frame.f_globals.get("__name__")), frame.f_code.co_filename) in (
            MXNET,
            OURS,
        ):
            frame = frame.f_back
        place = tuple(frame_of(one) for one in (frame, frame.f_back) if one), self._arrays.device(handle)
        shape, may_hold_more = self._arrays.shape(handle), is_view or self._mx.autograd.is_recording()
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

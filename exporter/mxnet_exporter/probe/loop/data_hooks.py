"""Records the waits for a DataLoader or a DataIter."""

from __future__ import annotations

import inspect
import sys
import threading
import time
from types import FrameType
from typing import Any, Iterator

from ..patches import Function, Patches
from .recorder import Recorder
from .spans import Fetch

_ADDS_NOTHING = ("tqdm", "mxnet")  # packages whose iterators only pass a batch on


def install(mx: Any, patches: Patches, recorder: Recorder) -> None:
    def wrap_next(original: Function) -> Function:
        def fetch(iterator: Any, /, *others: Any, **named: Any) -> Any:
            return _timed(recorder, sys._getframe(1), lambda: original(iterator, *others, **named))

        return fetch

    def wrap_loader(original: Function) -> Function:
        def begin(loader: Any) -> Any:
            batches = _timed(recorder, sys._getframe(1), lambda: original(loader), delivers=False)
            return _TimedBatches(batches, recorder)

        return begin

    patches.wrap_in_subclasses(mx.io.DataIter, ("next", "__next__", "iter_next"), wrap_next)
    patches.wrap_in_subclasses(mx.gluon.data.DataLoader, ("__iter__",), wrap_loader)


def _timed(recorder: Recorder, caller: FrameType, fetch: Function, delivers: bool = True) -> Any:
    thread = recorder.thread
    if thread.loading:
        return fetch()
    span = Fetch(threading.get_ident(), time.perf_counter(), 0.0, delivered=False, wrapped=_is_iterator(caller))
    try:
        thread.loading = True
        batch = fetch()
        span.delivered = delivers and batch is not False  # as iter_next() ends
        return batch
    finally:
        thread.loading = False
        span.end = time.perf_counter()
        recorder.guarded(recorder.add, span)


def _is_iterator(frame: FrameType) -> bool:
    code = frame.f_code
    iterates = code.co_flags & inspect.CO_GENERATOR or code.co_name in ("__next__", "next")
    return bool(iterates) and str(frame.f_globals.get("__name__")).split(".")[0] not in _ADDS_NOTHING


class _TimedBatches:
    def __init__(self, batches: Iterator[Any], recorder: Recorder) -> None:
        self._batches, self._recorder = batches, recorder

    def __iter__(self) -> _TimedBatches:
        return self

    def __next__(self) -> Any:
        return _timed(self._recorder, sys._getframe(1), self._batches.__next__)

    def __len__(self) -> int:
        return len(self._batches)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "_batches"), name)
        return self.__next__ if name == "next" else found

"""The waits for a DataLoader or a DataIter."""

import sys
from inspect import CO_GENERATOR
from time import monotonic
from types import FrameType
from typing import Any, Iterator

from ..recorder import Recorder
from .patches import Function, Wrap

_ADDS_NOTHING = ("tqdm", "mxnet")  # packages whose iterators only pass a batch on


def fetch(recorder: Recorder) -> Wrap:
    def wrap(original: Function) -> Function:
        def fetch(*arguments: Any, **named: Any) -> Any:
            return _timed(recorder, sys._getframe(1), lambda: original(*arguments, **named))

        return fetch

    return wrap


def loader(recorder: Recorder) -> Wrap:
    def wrap(original: Function) -> Function:
        def begin(self: Any) -> Any:
            return _wrapped(_timed(recorder, sys._getframe(1), lambda: original(self), False), recorder)

        return begin

    return wrap


def enumeration(recorder: Recorder, iterator: type) -> Wrap:
    def wrap(original: Function) -> Function:
        def enumerate(items: Any, *others: Any) -> Any:
            return original(_wrapped(iter(items), recorder) if isinstance(items, iterator) else items, *others)  # type: ignore[call-overload]

        return enumerate

    return wrap


def _timed(recorder: Recorder, caller: FrameType, fetch: Function, delivers: bool = True) -> Any:
    thread = recorder.local.thread
    if thread.loading or not recorder.part.on:
        return fetch()
    start, delivered = monotonic(), False
    try:
        thread.loading = True
        batch = fetch()
        delivered = delivers and batch is not False  # as iter_next() ends
        return batch
    finally:
        thread.loading = False
        try:
            recorder.note(("fetch", thread.id, recorder.phase, delivered, _is_iterator(caller)), start, monotonic())
        except Exception as error:
            recorder.failed(error)


def _is_iterator(frame: FrameType) -> bool:
    code = frame.f_code
    iterates = code.co_flags & CO_GENERATOR or code.co_name in ("__next__", "next")
    return bool(iterates) and str(frame.f_globals.get("__name__")).split(".")[0] not in _ADDS_NOTHING


class _TimedBatches:
    def __init__(self, batches: Iterator[Any], recorder: Recorder) -> None:
        self._batches, self._recorder = batches, recorder

    def __iter__(self) -> "_TimedBatches":
        return self

    def __next__(self) -> Any:
        return _timed(self._recorder, sys._getframe(1), self._batches.__next__)

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "_batches"), name)
        return self.__next__ if name == "next" else found


class _CountedBatches(_TimedBatches):
    def __len__(self) -> int:
        return len(self._batches)  # type: ignore[arg-type]


def _wrapped(batches: Iterator[Any], recorder: Recorder) -> _TimedBatches:
    return (_CountedBatches if hasattr(batches, "__len__") else _TimedBatches)(batches, recorder)

"""Times the waits for a DataLoader or a DataIter."""

from __future__ import annotations

import threading
import time
from typing import Any, Iterator

from .patches import Function, Patches
from .steps import Steps


class _Inside(threading.local):
    loader = False


class DataHooks:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._inside = _Inside()

    def install(self, mx: Any, patches: Patches) -> None:
        patches.wrap(mx.gluon.data.DataLoader, "__iter__", self._wrap_loader)
        patches.wrap(mx.io.DataIter, "__next__", self._wrap_next)

    @property
    def loading(self) -> bool:
        """Whether this thread is fetching a batch. A block that it calls meanwhile is a transform."""
        return self._inside.loader

    def timed(self, fetch: Function, *arguments: Any) -> Any:
        inside = self._inside
        if inside.loader:
            return fetch(*arguments)
        inside.loader, since = True, time.perf_counter()
        try:
            return fetch(*arguments)
        finally:
            inside.loader = False
            self._steps.guarded(self._steps.waited_for_data, since)

    def _wrap_next(self, original: Function) -> Function:
        return lambda iterator: self.timed(original, iterator)

    def _wrap_loader(self, original: Function) -> Function:
        return lambda loader: _TimedBatches(self.timed(original, loader), self)


class _TimedBatches:
    def __init__(self, batches: Iterator[Any], hooks: DataHooks) -> None:
        self._batches, self._hooks = batches, hooks

    def __iter__(self) -> _TimedBatches:
        return self

    def __next__(self) -> Any:
        return self._hooks.timed(next, self._batches)

    def __len__(self) -> int:
        return len(self._batches)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_batches"), name)

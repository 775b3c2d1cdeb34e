"""The bytes copied so far, by direction and reason."""

from __future__ import annotations

import threading
from functools import lru_cache
from typing import Any, Callable

from ...faults import ours
from ...health import Health
from ...model.copies import WITHIN_GPU, Reasons
from ..patches import Function


@lru_cache(maxsize=1024)
def direction_of(source: str, target: str) -> str:
    return WITHIN_GPU if source == target and source.startswith("gpu") else f"{source[:3]}_to_{target[:3]}"


class Ledger:
    def __init__(self, health: Health) -> None:
        self.is_open = True
        self.uncounted: set[str] = set()  # the kinds of copy that the job makes, and that are missing here
        self._health = health
        self._bytes: dict[tuple[str, str], int] = {}
        self._lock = threading.RLock()

    def add(self, source: str, target: str, size: int | None, reason: str) -> None:
        if size is None:
            return self.uncounted.add("sparse arrays")
        key = direction_of(source, target), reason
        with self._lock:
            self._bytes[key] = self._bytes.get(key, 0) + size

    def reasons(self) -> Reasons:
        reasons: Reasons = {}
        for (direction, reason), size in self._bytes.copy().items():
            reasons.setdefault(direction, {})[reason] = size
        return reasons

    def _guarded(self, count: Callable[..., None], arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        if self.is_open and self._health.on:
            try:
                count(*arguments, **named)
            except Exception as error:
                self._health.failed(ours(error))
                self.uncounted.add("the time for which counting was off")

    def before(self, count: Callable[..., None]) -> Callable[[Function], Function]:
        """A wrapper that first calls `count` with the same arguments."""

        def wrap(original: Function) -> Function:
            def counted(*arguments: Any, **named: Any) -> Any:
                self._guarded(count, arguments, named)
                return original(*arguments, **named)

            return counted

        return wrap

    def after(self, count: Callable[..., None]) -> Callable[[Function], Function]:
        """A wrapper that calls `count` with the result and the arguments of each call that returns."""

        def wrap(original: Function) -> Function:
            def counted(*arguments: Any, **named: Any) -> Any:
                result = original(*arguments, **named)
                self._guarded(count, (result, *arguments), named)
                return result

            return counted

        return wrap

"""A part of ours in the job that may fail: it turns off, tells the reader, and is tried again later."""

import traceback
from time import monotonic
from typing import Any, Callable, List, Union

from .masking import label

_LONGEST_REST_SECONDS = 30.0


class Part:
    def __init__(self, name: str, say: Callable[[str], None]) -> None:
        self.on = self.up = True  # the hooks read the first
        self.is_aside = False
        self.errors = self.dropped = 0
        self._name, self._say, self._message = name, say, ""
        self._rest, self._retry_at = 0.25, 0.0

    def failed(self, cause: Union[BaseException, str], for_good: bool = False) -> None:
        self.on = self.up = False
        self._message = label(cause if isinstance(cause, str) else f"{type(cause).__name__}: {cause}", 300)
        self._rest = min(2 * self._rest, _LONGEST_REST_SECONDS)
        self._retry_at, self.errors = float("inf") if for_good else monotonic() + self._rest, self.errors + 1
        if self.errors == 1:  # a full disk needs no traceback, and a fault in our code does
            frames = [] if isinstance(cause, (str, OSError)) else traceback.format_tb(cause.__traceback__)[-10:]
            self._say(f"'{self._name}' is off for now, training goes on: {self._message}\n{''.join(frames)}")

    def stood_aside(self, reason: str) -> None:
        """Off for a reason that is nobody's fault."""
        self.up, self.is_aside = False, True
        if reason != self._message:
            self._message = reason
            self._say(reason)

    def succeeded(self) -> None:
        self.up, self.is_aside, self._message, self._rest = True, False, "", 0.25

    def review(self) -> None:
        """At each tick. One that has stayed on since the last is up again."""
        if not self.on:
            self.on = monotonic() >= self._retry_at
        elif self._retry_at:
            self._retry_at = 0.0
            self.succeeded()

    def close(self) -> None:
        self.on, self._retry_at = False, float("inf")

    def report(self) -> List[Any]:
        return [self.up, self.errors, self.dropped, self._message]

"""A part of the reader that may fail: it turns off, says so once, shows in the metrics and tries again."""

from __future__ import annotations

import time
from contextlib import contextmanager
from typing import Iterator

from .errors import InputError
from .job.masking import label
from .log import logger
from .model.window import SourceHealth

_LONGEST_REST_SECONDS = 30.0


class Health:
    def __init__(self, name: str) -> None:
        self.name = name
        self.on = True
        self.up = True
        self.is_quiet = False  # its owner tells of its failures
        self.dropped = 0
        self.cpu_seconds = 0.0
        self._errors = 0
        self._message = ""
        self._succeeded_at: float | None = None
        self._rest = 0.25
        self._retry_at = 0.0

    def succeeded(self) -> None:
        self.up = True
        self._succeeded_at = time.monotonic()
        self._rest = 0.25

    def failed(self, cause: BaseException | str, rest: bool = True) -> None:
        self.on, self.up = not rest, False
        self._message = cause if isinstance(cause, str) else f"{type(cause).__name__}: {cause}"
        self._rest = min(2 * self._rest, _LONGEST_REST_SECONDS)
        self._retry_at = time.monotonic() + self._rest
        self._errors += 1
        if self._errors == 1 and not self.is_quiet:
            # A full disk or a refused connection needs no traceback; a fault in our code does.
            fault = None if isinstance(cause, (str, OSError, InputError)) else cause
            logger.warning("'%s' is off for now, training goes on: %s", self.name, self._message, exc_info=fault)

    def ready(self) -> bool:
        """Whether to try: a failed source rests, longer each time."""
        if not self.on and time.monotonic() >= self._retry_at:
            self.on = True
        return self.on

    @contextmanager
    def attempt(self) -> Iterator[None]:
        started = time.thread_time()
        try:
            yield
        except Exception as error:
            self.failed(error)
        else:
            self.succeeded()
        finally:
            self.cpu_seconds += time.thread_time() - started

    def report(self) -> SourceHealth:
        age = None if self._succeeded_at is None else time.monotonic() - self._succeeded_at
        message = "" if self.up else label(self._message, 400)
        return SourceHealth(self.up, self._errors, self.dropped, self.cpu_seconds, age, message)

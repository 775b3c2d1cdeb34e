"""The time that the loop waited for its batches."""

from __future__ import annotations

from collections import deque
from typing import Iterable

from .spans import Fetch, Forward, Span

_MOST_WAITS = 20_000
_MOST_THREADS = 64


class Waits:
    def __init__(self) -> None:
        self.seen = self.is_in_use = False
        self._by_thread: dict[int, deque[Fetch]] = {}
        self._busy_until: float | None = None  # the end of the last span that was not a fetch
        self._wrapped: list[Fetch] = []  # since the last forward call
        self._fed_at: float | None = None
        self._votes = 0  # for a wrapper that takes time of its own, less those against

    @property
    def is_hidden(self) -> bool:
        """The script's own iterator stands around the loader, and the time that we cannot see may be its."""
        return self._votes > 0

    def add(self, fetch: Fetch) -> None:
        self.is_in_use = True
        if fetch.thread not in self._by_thread and len(self._by_thread) >= _MOST_THREADS:
            del self._by_thread[next(iter(self._by_thread))]
        waits = self._by_thread.setdefault(fetch.thread, deque(maxlen=_MOST_WAITS))
        if len(waits) == _MOST_WAITS:  # a pass over the data with no step: keep its time
            oldest = waits.popleft()
            waits[0].start -= oldest.end - oldest.start
        waits.append(fetch)
        if fetch.wrapped and len(self._wrapped) < _MOST_WAITS:
            self._wrapped.append(fetch)

    def note(self, span: Span) -> None:
        """For every other span."""
        if self._wrapped and isinstance(span, Forward):
            own, self._wrapped = [fetch for fetch in self._wrapped if fetch.thread == span.thread], []
            if own:
                since = own[0].start if self._busy_until is None else self._busy_until
                seen = sum(fetch.end - fetch.start for fetch in own)
                matters = span.start - since - seen > max(0.25 * seen, 0.1 * (span.start - (self._fed_at or since)))
                self._votes = max(min(self._votes + (1 if matters else -1), 20), -20)
                self._fed_at = span.start
        self._busy_until = span.end

    def take(self, threads: Iterable[int], end: float) -> list[Fetch]:
        """Those of the loop's own threads: a prefetcher's thread waits, but the loop does not."""
        taken = []
        for thread, waits in self._by_thread.items():
            while waits and waits[0].end <= end:
                fetch = waits.popleft()
                if thread in threads:
                    taken.append(fetch)
        self.seen |= bool(taken)
        return taken

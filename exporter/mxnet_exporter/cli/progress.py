"""A progress bar, on a terminal and once reading has taken a moment."""

from __future__ import annotations

import sys
import time
from typing import Iterable, Iterator

from ..units import size

_WIDTH = 30


class Progress:
    def __init__(self, label: str, total: int) -> None:
        self._label, self._total = label[-30:], total
        self._shown = False
        self._done = 0
        self._due = time.monotonic() + 0.2 if sys.stderr.isatty() else float("inf")

    def track(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.advance(len(chunk))
            yield chunk

    def advance(self, count: int) -> None:
        self._done += count
        if time.monotonic() > self._due:
            self._due, self._shown = time.monotonic() + 0.1, True
            share = min(self._done / self._total, 1) if self._total else None
            bar = "" if share is None else f"[{'#' * round(share * _WIDTH):<{_WIDTH}}] {share:4.0%} "
            print(f"\r{self._label} {bar}{size(self._done)}\x1b[K", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

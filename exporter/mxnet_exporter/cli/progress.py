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

    def track(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        done, due = 0, time.monotonic() + 0.2 if sys.stderr.isatty() else float("inf")
        for chunk in chunks:
            done += len(chunk)
            if time.monotonic() > due:
                due, self._shown = time.monotonic() + 0.1, True
                share = min(done / self._total, 1) if self._total else None
                bar = "" if share is None else f"[{'#' * round(share * _WIDTH):<{_WIDTH}}] {share:4.0%} "
                print(f"\r{self._label} {bar}{size(done)}\x1b[K", end="", file=sys.stderr, flush=True)
            yield chunk

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

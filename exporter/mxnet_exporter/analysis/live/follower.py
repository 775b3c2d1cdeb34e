"""Follows one tape: it takes readings, folds their windows into a run, and says what it wants of the job."""

from __future__ import annotations

import time
from collections import deque
from typing import Callable, Iterable

from ...model.records import TraceBatch
from ...model.window import RunInfo
from ..tape.reading import Reading, Requests, Status
from ..windows.maker import Cursor, Made, WindowMaker
from .run import Run

_STUCK_SECONDS = 30.0  # with no work, and not idle: it is shown, so that an alert can say that it never started
_SILENT_SECONDS = 10.0
_FIRST_REST, _LONGEST_REST = 10.0, 600.0  # between the host's samplings


def wanted_rank(status: Status) -> str | None:
    return status.options.rank or (status.rank if status.kvstore_rank is None else str(status.kvstore_rank))


class Follower:
    def __init__(self, run: Run | None = None, cursor: Cursor | None = None) -> None:
        """Both are those of a checkpoint."""
        self.run, self.requests = run, Requests()
        self.info: RunInfo | None = run.info if run else None  # once the process is to be shown
        self._cursor = cursor or Cursor()
        self._maker: WindowMaker | None = None
        self._made: deque[Made] = deque()
        self._sampling_at = 0.0

    @property
    def cursor(self) -> Cursor:
        return self._maker.cursor() if self._maker else self._cursor

    @property
    def has_windows(self) -> bool:
        return bool(self._made)

    def add(self, reading: Reading) -> None:
        """Under `watch`, a process is shown only once it has done work of its own."""
        self._reading, maker = reading, self._maker or WindowMaker(reading, self._cursor, self.info)
        self._maker = maker
        if self._cursor.is_over:  # it may only say how the process ended
            return maker.tables.update(reading)
        for made in maker.add(reading):
            window, has_begun = made.window, not reading.status.options.watched or reading.status.waited_for_work
            is_stuck = window.elapsed > _STUCK_SECONDS and not (window.idle or self._cursor.is_over)
            if not self.info and (
                has_begun or made.has_worked or window.state == "failed" or maker.fatal_signal or is_stuck
            ):
                self.info = window.run
                self.info.started = self.info.started if has_begun else window.time - window.seconds
            if self.info:
                self._made.append(made)
        self._ask(maker, reading)

    def fold(self, trace_in: Callable[[str], Iterable[bytes] | None], predecessor: Run | None = None) -> None:
        """`trace_in` reads a file of the profiler's, if that is still there."""
        while self._made:
            window, trace, lost, _ = self._made.popleft()
            window.sequence = (self.run.snapshot.latest.sequence + 1 if self.run else 0) + lost
            self.run = self.run or (predecessor.successor(window) if predecessor else Run(window))
            age, began = max(self._reading.wall_time - window.time, 0.0), time.thread_time()
            if isinstance(trace, TraceBatch):
                self.run.fold_read(window, trace, age)
                continue
            chunks = trace_in(trace) if trace else None
            window.traced = chunks is not None
            self.run.fold(window, chunks or (), age)
            if window.traced and window.calls >= 200:
                self.requests.parse_seconds += 0.3 * (
                    (time.thread_time() - began) / window.calls - self.requests.parse_seconds
                )
        if self.run and self._maker:
            self._look_from_outside(self.run, self._maker, self._reading)
            self.requests.trace, wants_census, self.requests.helpers = self.run.take_request()
            self._maker.wants_trace, self.requests.read_until = self.requests.trace, self._cursor.number
            self.requests.census += wants_census
            if self.requests.helpers and self._reading.time >= self._sampling_at:
                self._sampling_at = self._reading.time + min(
                    _FIRST_REST * 2 ** min(self.requests.samplings, 10), _LONGEST_REST
                )
                self.requests.samplings += 1

    def _ask(self, maker: WindowMaker, reading: Reading) -> None:
        requests, status = self.requests, reading.status
        requests.need, requests.children = 1.0 if requests.helpers else maker.parts.need, maker.activity.wants_children
        requests.lacks_symbol = status.source == "profiler" and status.has_layers and not maker.symbols.is_known
        requests.workers_stacks = maker.progress.wants_workers
        requests.own_stacks = reading.time - maker.heard_at > _SILENT_SECONDS + 3 * status.options.interval

    def _look_from_outside(self, run: Run, maker: WindowMaker, reading: Reading) -> None:
        host = reading.host
        if self._cursor.is_over and not run.snapshot.latest.final:
            how = {"signal": maker.fatal_signal or (host and host.signal), "status": host and host.status}
            known = {name: value for name, value in how.items() if value}
            fatal_stacks = reading.crash_stacks if maker.fatal_signal else ""
            run.observe(is_dead=True, fatal_stacks=fatal_stacks, frozen_seconds=0, **known)
        else:
            stacks = host.stacks.get(reading.status.process) if host else None
            silent = reading.time - maker.ended_at
            is_frozen = stacks is not None and silent > _SILENT_SECONDS and not self._cursor.is_over
            found = (stacks.text, stacks.obstacle, int(silent)) if stacks and is_frozen else ("", "", 0)
            run.observe(**dict(zip(("frozen_stacks", "frozen_obstacle", "frozen_seconds"), found)))

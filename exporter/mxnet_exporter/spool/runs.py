"""Serves a spool: for each rank, the process that started last."""

from __future__ import annotations

import os
import time
from functools import partial
from typing import Callable

from ..analysis.live.run import Run
from ..analysis.stats.condition import Peer
from ..analysis.stats.snapshot import Snapshot
from ..health import Health
from ..job import layout
from ..job.spool import runs_in, runs_removed_from
from ..log import logger
from ..model.vitals import ENGINE, NETWORK
from .format_1 import WindowsRun
from .ranks import assign_ranks
from .spooled_run import SET_ASIDE, SpooledRun
from .tape_run import TapeRun

_DRAIN_SECONDS = 300.0
_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.2, 1.0
_AFTER_A_TICK_SECONDS = 0.03


def run_at(path: str, is_ours: bool = False) -> SpooledRun:
    is_tape = any(os.path.lexists(os.path.join(path, layout.TAPE + end)) for end in ("", SET_ASIDE))
    return TapeRun(path, is_ours) if is_tape or not os.access(path, os.X_OK) else WindowsRun(path)


class SpoolReader:
    """With `is_ours`, it is the jobs' own `watch`. With `only_reads`, it changes no file."""

    def __init__(self, spool: str, is_ours: bool = False, only_reads: bool = False) -> None:
        self.health = Health("sidecar")
        self.spooled: dict[str, SpooledRun] = {}
        self.errors: list[Exception] = []  # of the latest poll
        self.losses: list[str] | None = None  # in words, once the spool has been seen
        self._spool, self._is_ours, self._only_reads = spool, is_ours, only_reads
        self._runs: list[Run] = []
        self._cpu_seconds = time.process_time()

    def runs(self) -> list[Run]:
        return self._runs

    @property
    def pause(self) -> float:
        """Until just after the jobs' next tick. There are fewer polls while all are calm."""
        living = self._living()
        intervals = (one.info.interval if one.info and one.is_calm else _PAUSE_SECONDS for one in living)
        period = max(min(min(intervals, default=_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS), _PAUSE_SECONDS)
        return period - (time.monotonic() - _AFTER_A_TICK_SECONDS) % period

    def _living(self) -> list[SpooledRun]:
        return [spooled for spooled in self.spooled.values() if spooled.run and not spooled.is_spent]

    def drain(self) -> None:
        """Until it has caught up. A job may write events faster than they are read."""
        deadline = time.monotonic() + _DRAIN_SECONDS
        while self.poll(save_now=True) and time.monotonic() < deadline:
            pass

    def poll(self, save_now: bool = False) -> bool:
        """True if there is more to read already."""
        more, self.errors = False, []
        with self.health.attempt():
            lines, paths = self._lines_of_succession()
            if self.losses is None and paths:
                self._count_removed()
            for rank, line in lines.items():
                more |= self._read_in_turn(rank, line, save_now)
            for spooled in (spooled for spooled in self.spooled.values() if not spooled.info):
                self._apart(partial(self._answer, spooled, save_now))
            self._choose(paths)
            self._introduce_peers()
            self._share_cost()
            if self.errors:
                raise self.errors[0]
        return more

    def _count_removed(self) -> None:
        count = runs_removed_from(self._spool)
        self.health.dropped += count
        self.losses = [f"The counts lack {count} processes that ended while the spool had no reader."] * bool(count)
        for loss in self.losses:
            logger.warning("%s", loss)

    def _lines_of_succession(self) -> tuple[dict[str, list[SpooledRun]], set[str]]:
        """The runs of each rank, oldest first. One that was not yet there to see may come before one that was."""
        known = {spooled for spooled in self.spooled.values() if spooled.info}
        paths = self._survey()
        seen = {spooled for spooled in self.spooled.values() if spooled.info}
        if seen != known:
            paths = self._survey()
        lines: dict[str, list[SpooledRun]] = {}
        in_order = sorted(self.spooled.values(), key=lambda spooled: spooled.started)
        assign_ranks([spooled for spooled in in_order if spooled in seen])
        for spooled in in_order:
            spooled.may_begin = spooled in seen
            if spooled.info and spooled.info.rank:
                lines.setdefault(spooled.info.rank, []).append(spooled)
        return lines, paths

    def _survey(self) -> set[str]:
        paths = set(runs_in(self._spool) if os.path.isdir(self._spool) else ())
        for path in paths - self.spooled.keys():
            self.spooled[path] = run_at(path, self._is_ours)
        for spooled in self.spooled.values():
            self._apart(spooled.identify)
        return paths

    def _answer(self, spooled: SpooledRun, save_now: bool) -> None:
        if not self._only_reads:
            spooled.set_damaged_aside(self.health)
            spooled.answer(save_now)

    def _read_in_turn(self, rank: str, line: list[SpooledRun], save_now: bool) -> bool:
        more, earlier = False, None
        for spooled in line:
            if spooled.run is None and spooled.continues:
                if not spooled.may_begin or (earlier and (spooled.awaits_rank or not earlier.is_spent)):
                    return more or not spooled.may_begin
                spooled.predecessor = earlier.run if earlier else None
            more |= self._apart(spooled.read)
            self._apart(partial(self._answer, spooled, save_now))
            if spooled.info and spooled.info.rank != rank:  # its kvstore gave it another, so the lines have changed
                return True
            earlier = spooled if spooled.run else earlier
        return more

    def _apart(self, work: Callable[[], bool | None]) -> bool:
        """One process's fault must not hide the others."""
        try:
            return bool(work())
        except Exception as error:
            self.errors.append(error)
            return False

    def _choose(self, present: set[str]) -> None:
        newest: dict[str, SpooledRun] = {}
        for spooled in sorted(self.spooled.values(), key=lambda spooled: spooled.started):
            if spooled.run:
                newest[spooled.run.info.rank] = spooled
        runs = (spooled.run for spooled in newest.values() if spooled.run)
        self._runs = sorted(runs, key=lambda run: (len(run.info.rank), run.info.rank))
        for path, spooled in list(self.spooled.items()):
            heir = newest[spooled.run.info.rank] if spooled.run else None
            replaced = heir is not None and heir is not spooled and (heir.is_saved or not heir.continues)
            if path in present and not self._only_reads and (replaced or spooled.info is None):
                self._apart(partial(_remove_if_spent, spooled))
            elif path not in present and heir is not spooled and (spooled.is_spent or not isinstance(spooled, TapeRun)):
                self.spooled.pop(path).close()

    def _introduce_peers(self) -> None:
        """So that a rank which stands still can name the one that it waits for."""
        ranks = [(run, run.snapshot) for run in self._runs if run.snapshot.latest.vitals.is_distributed]
        if any(snapshot.latest.vitals.standstill for _, snapshot in ranks):
            peers = [_as_peer(snapshot) for _, snapshot in ranks]
            for run, snapshot in ranks:
                if snapshot.state == "running":
                    run.observe(peers=tuple(peer for peer in peers if peer.rank != run.info.rank))

    def note_status(self, process: int, status: int) -> None:
        """Of the command, which may be one of the trainers. It is negative for a signal."""
        for run in self._runs:
            if run.snapshot.crashed:
                run.observe(**{"signal": -status} if run.info.process == process and status < 0 else {"status": status})

    def _share_cost(self) -> None:
        """Each job's overhead includes its part of this process's CPU time."""
        living, before, self._cpu_seconds = self._living(), self._cpu_seconds, time.process_time()
        for spooled in living:
            if isinstance(spooled, TapeRun):
                spooled.reader_seconds += (self._cpu_seconds - before) / len(living)


def _remove_if_spent(spooled: SpooledRun) -> None:
    if spooled.is_spent or (isinstance(spooled, WindowsRun) and spooled.has_ended()):
        spooled.remove()


def _as_peer(snapshot: Snapshot) -> Peer:
    still = snapshot.latest.vitals.standstill
    is_working = snapshot.state == "running" and not snapshot.is_stale and (still is None or still.is_moving)
    is_stuck = still.use.part not in (ENGINE, NETWORK) if still else snapshot.is_stale
    return Peer(snapshot.info.rank, snapshot.state, is_stuck and not is_working, is_working)

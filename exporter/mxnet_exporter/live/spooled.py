"""Serves a spool: for each rank, the process that started last."""

from __future__ import annotations

import os
import shutil
import time
from functools import partial
from importlib import metadata
from typing import Callable

import msgspec

from ..health import Health
from ..log import logger
from ..model.vitals import ENGINE, NETWORK
from ..spool.directory import RUN_PREFIX, is_dead, subdirectories
from ..spool.reader import holds_nothing, unfollowed_interpreters
from ..stats.condition import Peer
from ..stats.snapshot import Snapshot
from .run import Run
from .spooled_run import SpooledRun

_DRAIN_SECONDS = 5.0
_PAUSE_SECONDS, _CALM_PAUSE_SECONDS = 0.2, 1.0
_SECONDS_BETWEEN_COSTS = 5.0


class SpoolReader:
    def __init__(self, spool: str) -> None:
        self.health = Health("sidecar")
        self.unfollowed: set[str] = set()  # interpreters that imported MXNet under `watch`, and lack our package
        self._spool = spool
        self._spooled: dict[str, SpooledRun] = {}
        self._runs: list[Run] = []
        self._errors: list[Exception] = []
        self._costs_told_at, self._cpu_told = time.monotonic(), time.process_time()

    def runs(self) -> list[Run]:
        return self._runs

    @property
    def pause(self) -> float:
        """Before the next poll. Each costs the jobs a little, so there are fewer while all of them are calm."""
        living = self._living()
        return _CALM_PAUSE_SECONDS if living and all(spooled.is_calm for spooled in living) else _PAUSE_SECONDS

    def _living(self) -> list[SpooledRun]:
        return [spooled for spooled in self._spooled.values() if spooled.run and not spooled.is_spent]

    def drain(self) -> None:
        deadline = time.monotonic() + _DRAIN_SECONDS
        while self.poll(save_now=True) and time.monotonic() < deadline:
            pass

    def poll(self, save_now: bool = False) -> bool:
        """True if there is more to read already."""
        more, self._errors = False, []
        with self.health.attempt():
            lines, paths = self._lines_of_succession()
            for rank, line in lines.items():
                more |= self._read_in_turn(rank, line, save_now)
            self._choose(paths)
            self._introduce_peers()
            self._tell_of_unfollowed()
            self._tell_costs()
            if self._errors:
                raise self._errors[0]
        return more

    def _lines_of_succession(self) -> tuple[dict[str, list[SpooledRun]], set[str]]:
        """The runs of each rank, oldest first. One that was not yet there to see may come before one that was."""
        known = {spooled for spooled in self._spooled.values() if spooled.info}
        paths = self._survey()
        seen = {spooled for spooled in self._spooled.values() if spooled.info}
        if seen != known:
            paths = self._survey()
        lines: dict[str, list[SpooledRun]] = {}
        for spooled in sorted((self._spooled[path] for path in paths), key=lambda spooled: spooled.started):
            spooled.may_begin = spooled in seen
            if spooled.info:
                lines.setdefault(spooled.info.rank, []).append(spooled)
        return lines, paths

    def _survey(self) -> set[str]:
        paths = set(subdirectories(self._spool, RUN_PREFIX) if os.path.isdir(self._spool) else ())
        for path in paths:
            spooled = self._spooled.get(path) or self._spooled.setdefault(path, SpooledRun(path))
            self._apart(spooled.identify)
            if spooled.info is None:
                self._apart(partial(spooled.set_damaged_aside, self.health))
        return paths

    def _read_in_turn(self, rank: str, line: list[SpooledRun], save_now: bool) -> bool:
        more, earlier = False, None
        for spooled in line:
            if spooled.run is None and spooled.continues:
                if not spooled.may_begin or (earlier and (spooled.awaits_rank or not earlier.is_spent)):
                    return more or not spooled.may_begin
                spooled.predecessor = earlier.run if earlier else None
            more |= self._apart(partial(spooled.take_turn, save_now, self.health))
            if spooled.info and spooled.info.rank != rank:  # its kvstore gave it another, so the lines have changed
                return True
            earlier = spooled if spooled.run else earlier
        return more

    def _apart(self, work: Callable[[], bool | None]) -> bool:
        """One process's fault must not hide the others."""
        try:
            return bool(work())
        except Exception as error:
            self._errors.append(error)
            return False

    def _choose(self, present: set[str]) -> None:
        newest: dict[str, SpooledRun] = {}
        for spooled in sorted(self._spooled.values(), key=lambda spooled: spooled.started):
            if spooled.run:
                newest[spooled.run.info.rank] = spooled
        runs = (spooled.run for spooled in newest.values() if spooled.run)
        self._runs = sorted(runs, key=lambda run: (len(run.info.rank), run.info.rank))
        for path, spooled in list(self._spooled.items()):
            heir = newest[spooled.run.info.rank] if spooled.run else None
            replaced = heir is not None and heir is not spooled and (heir.is_saved or not heir.continues)
            if (replaced or spooled.info is None) and is_dead(path) and (replaced or holds_nothing(path)):
                shutil.rmtree(path, ignore_errors=True)
            if path not in present and heir is not spooled:
                del self._spooled[path]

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

    def _tell_costs(self) -> None:
        """Each trainer's overhead includes its part of this process's CPU time."""
        if time.monotonic() - self._costs_told_at < _SECONDS_BETWEEN_COSTS:
            return
        before, self._costs_told_at, self._cpu_told = self._cpu_told, time.monotonic(), time.process_time()
        upkeep = self._cpu_told - before
        living = self._living()
        for spooled in living:
            self._apart(partial(spooled.tell_cost, max(upkeep, 0.0) / len(living)))

    def _tell_of_unfollowed(self) -> None:
        for python, reason in unfollowed_interpreters(self._spool):
            if python not in self.unfollowed:
                self.unfollowed.add(python)
                fix = f"Install mxnet-exporter there: {python} -m pip install {_source_of_our_package()}"
                if not reason:
                    reason, fix = "it is too old", "Install MXNet and mxnet-exporter on Python 3.8 or later."
                logger.warning("%s runs MXNet, and is not followed (%s). %s", python, reason, fix)


def _as_peer(snapshot: Snapshot) -> Peer:
    still = snapshot.latest.vitals.standstill
    is_working = snapshot.state == "running" and not snapshot.is_stale and (still is None or still.is_moving)
    is_stuck = still.use.part not in (ENGINE, NETWORK) if still else snapshot.is_stale
    return Peer(snapshot.info.rank, snapshot.state, is_stuck and not is_working, is_working)


def _source_of_our_package() -> str:
    try:
        origin = msgspec.json.decode(metadata.distribution("mxnet-exporter").read_text("direct_url.json") or "")
        return f"{'git+' if 'vcs_info' in origin else ''}{origin['url']}"
    except (metadata.PackageNotFoundError, msgspec.DecodeError, KeyError):
        return "PATH-OF-ITS-CHECKOUT"

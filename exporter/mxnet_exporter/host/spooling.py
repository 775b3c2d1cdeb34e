"""Leaves the readings of the processes in a spool for its sidecar."""

import json
import os
import time
from contextlib import suppress
from typing import Any, Callable, Dict

from ..job import layout
from ..job.files import read_json, write_atomically
from ..job.health import Part
from ..job.spool import clear_away, requests_of, runs_in
from ..job.tape import status_of
from ..log import warn
from .readings import Host

READINGS = "host"  # a file in each run's directory


def until_just_before_a_tick(interval: float) -> float:
    return interval - (time.monotonic() + min(0.05, interval / 2)) % interval


class HostWriter:
    """`is_ours` is given a run's status: several may share a spool."""

    def __init__(self, spool: str, is_ours: Callable[[Dict[str, Any]], bool]) -> None:
        self._spool, self._is_ours, self._part = spool, is_ours, Part("host", warn)
        self._hosts: Dict[str, Host] = {}
        self._latest: Dict[str, Dict[str, Any]] = {}
        self._processes: Dict[str, int] = {}

    def write(self) -> None:
        try:
            clear_away(self._spool)
            runs = runs_in(self._spool)
            for run in runs:
                self._write(run)
            for run in set(self._latest) - set(runs):
                self._close(run)
                del self._latest[run], self._processes[run]
        except Exception as error:
            self._part.failed(error)

    def _write(self, run: str) -> None:
        status = status_of(run) if run in self._hosts or run not in self._latest else {}
        if status and run not in self._latest:
            self._latest[run], self._processes[run] = {}, status["process"] * self._is_ours(status)
            if self._processes[run]:
                self._hosts[run] = Host(status, run)
        reading = self._hosts[run].read(status, read_json(requests_of(run))) if run in self._hosts and status else {}
        if reading:
            self._save(run, {**reading, "cpu_seconds": time.process_time() * (status["process"] != os.getpid())})
        else:
            self._close(run)

    def _save(self, run: str, reading: Dict[str, Any]) -> None:
        self._latest[run], mode = reading, os.stat(os.path.join(run, layout.TAPE)).st_mode & 0o777
        write_atomically(os.path.join(run, READINGS), json.dumps(reading).encode(), mode)

    def _close(self, run: str) -> None:
        if run in self._hosts:
            self._hosts.pop(run).close()

    def note_status(self, process: int, status: int) -> None:
        """Of the command, which may be one of the processes. It is negative for a signal."""
        for run in (run for run, number in self._processes.items() if number):
            how = {"signal": -status} if self._processes[run] == process and status < 0 else {"status": status}
            with suppress(OSError):
                self._save(run, {**self._latest[run], **how})

    def close(self) -> None:
        for run in list(self._hosts):
            self._close(run)

"""Reads the tape of its own process, under `run` and `start()`."""

from __future__ import annotations

import os
import time
from typing import Any, Callable

import msgspec

from .analysis.live.follower import Follower, wanted_rank
from .analysis.live.run import Run
from .analysis.tape.reading import HostReading, Reading
from .health import Health
from .host.readings import Host
from .job.tape import Tape
from .log import logger
from .serve.in_process import OwnServing
from .spool.spooled_run import chunks_of
from .spool.tape_reader import TapeReader


class OwnReader:
    def __init__(self, tape: Tape, serving: OwnServing, traces: Callable[[], str]) -> None:
        self.requests: dict[str, Any] = {}
        self._tape = TapeReader("the tape", lambda size, offset: bytes(tape.memory[offset : offset + size]))
        self._follower, self._serving, self._traces = Follower(), serving, traces
        self._health = serving.service.sources["stats"] = Health("stats")
        status, plain = self._tape.status()
        self.host, self.rank, self._has_told_of_gpus = Host(plain), wanted_rank(status) or "0", False

    def runs(self) -> list[Run]:
        return [self._follower.run] if self._follower.run else []

    def read(self, is_last: bool) -> None:
        with self._health.attempt():
            while not self._read_once(is_last).tables:
                pass
        if is_last:
            self.host.close()
        elif self.host.gpus.absence and not self._has_told_of_gpus:
            self._has_told_of_gpus = True
            logger.info("no GPU metrics: %s", self.host.gpus.absence)

    def _read_once(self, is_last: bool) -> Reading:
        (status, plain), follower = self._tape.status(), self._follower
        reading, host = self._tape.read(status, is_last), self.host.read(plain, self.requests)
        reading.host = msgspec.convert(host, HostReading) if host else None
        reading.reader_seconds = time.thread_time() + self._serving.cpu_seconds
        follower.add(reading)
        info, self.rank = follower.info, wanted_rank(status) or "0"
        if info:
            if info.rank and info.rank != self.rank:
                info.former_rank = info.rank
                logger.info("this process is now rank %s, as its kvstore says", self.rank)
            info.rank, info.rank_may_change = self.rank, info.rank_may_change and status.kvstore_rank is None
        follower.fold(lambda name: chunks_of(os.path.join(self._traces(), name)))
        follower.requests.keep_from = follower.cursor.oldest_segment(reading.sizes)
        self.requests = msgspec.to_builtins(follower.requests)
        return reading

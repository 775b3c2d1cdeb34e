"""All that readers know of one live process. Nothing in it changes once it is published."""

from __future__ import annotations

import time
from typing import Mapping, NamedTuple

from ...model.report import Anomaly, Diagnosis, Exhaustion, Point
from ...model.window import RunInfo, SourceHealth, Window
from .graphs import Graphs
from .step_pairs import StepPair
from .tallies import Tally
from .timeline import Timeline
from .totals import Totals

_OUT_OF_MEMORY_STANDS_SECONDS = 600.0


class Detection(NamedTuple):
    is_judging: bool  # it has had calls to learn from
    judged_calls: int
    slow_calls: Mapping[str, Tally]
    standing: tuple[Anomaly, ...]
    recent: tuple[Anomaly, ...]  # newest first
    not_ready: str  # why a slowdown would pass unseen; empty if it would be seen
    step_pairs: Mapping[int, StepPair]


class Snapshot(NamedTuple):
    latest: Window  # without its table, steps and maps
    received_at: float
    crashed: bool
    totals: Totals
    history: tuple[Point, ...]
    graphs: Graphs
    timeline: Timeline
    detection: Detection
    diagnoses: tuple[Diagnosis, ...]  # the foremost first
    own_sources: Mapping[str, SourceHealth]  # those that work where the windows are folded

    @property
    def info(self) -> RunInfo:
        return self.latest.run

    @property
    def state(self) -> str:
        if self.crashed:
            return "finished" if self.info.disposable else "failed"
        return self.latest.state

    @property
    def is_idle(self) -> bool:
        return self.latest.idle and not self.crashed

    @property
    def out_of_memory(self) -> Exhaustion | None:
        """Until the job has lived on for a while."""
        found = self.totals.out_of_memory
        return found if found and self.latest.elapsed - found.elapsed_seconds < _OUT_OF_MEMORY_STANDS_SECONDS else None

    @property
    def age(self) -> float:
        return time.monotonic() - self.received_at

    @property
    def is_stale(self) -> bool:
        return self.age > 10 + 3 * self.info.interval

    @property
    def sources(self) -> dict[str, SourceHealth]:
        return {**self.latest.sources, **self.own_sources}

    @property
    def maps_layers(self) -> bool:
        return "layers" in self.latest.sources

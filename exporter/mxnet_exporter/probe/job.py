"""What the sources share."""

from __future__ import annotations

import threading
from typing import Callable, Mapping

from ..health import Health
from ..model.records import Range
from ..model.vitals import Ending
from ..model.window import GpuReading, ReaderCost
from ..settings import Settings
from .loop.builder import StepBuilder
from .loop.recorder import Recorder
from .loop.role import Role
from .loop.spans import Span
from .mxnet.profiling import Profiling
from .timer.gains import Gains
from .timer.timer import Timer


class Job:
    def __init__(self, settings: Settings, fragment_path: Callable[[], str], wake: Callable[[], None]) -> None:
        self.settings = settings
        self.fragment_path = fragment_path  # where a window's trace may go; raises OSError
        self.wake = wake  # ends the window under way
        self.read_gpus_now: Callable[[float], list[GpuReading]] = lambda _patience: []
        self.reader_cost: Callable[[], ReaderCost] = ReaderCost
        self.change_rank: Callable[[str], None] = lambda _rank: None
        self.directory = ""  # the run's own, which may not be there yet
        self.spans: list[Span] = []  # of this window
        self.sampler_seconds = 0.0
        self.accompany_worker: Callable[[], None] = lambda: None  # in the worker, so that it can be asked
        self.ask_workers: Callable[[list[int]], dict[int, str | None]] = lambda _workers: {}  # for their stacks
        self.withdraw_question: Callable[[], None] = lambda: None
        self.ending: Ending | None = None
        self.was_interrupted = False
        self.goes_on = False  # after we have stopped
        self.flushing = False  # the script waits for this window, so nothing may be left for a later one
        self.imported_earlier = self.is_forked = False
        self.timer: Timer | None = None
        self.gains: Gains | None = None
        self.gpu_events = 0
        self.layers: Mapping[int, str] = {}  # by the timer's site
        self.ranges: list[Range] = []  # the script's, in this window
        self.may_trace = True
        self.trace: str | bytes | None = None  # of the window being made: the profiler's file, or the timer's calls
        self.profiling = Profiling(settings)
        self.recorder = Recorder()
        self.role = Role(threading.main_thread().ident or 0)
        self.builder = StepBuilder()
        self.is_watched = False
        self.has_pointed_to_watch = False
        self.healths: dict[str, Health] = {}
        self.sink_health = self.health("spool" if settings.spool else "stats")

    def health(self, name: str) -> Health:
        """It shows in the metrics from the first time that it is asked for."""
        return self.healths.get(name) or self.healths.setdefault(name, Health(name))

"""What the sources share."""

from __future__ import annotations

import threading
from typing import Callable

from ..health import Health
from ..model.window import GpuReading
from ..settings import Settings
from .loop.builder import StepBuilder
from .loop.recorder import Recorder
from .loop.role import Role
from .mxnet.profiling import Profiling


class Job:
    def __init__(self, settings: Settings, fragment_path: Callable[[], str], wake: Callable[[], None]) -> None:
        self.settings = settings
        self.fragment_path = fragment_path  # where a window's trace may go; raises OSError
        self.wake = wake  # ends the window under way
        self.read_gpus_now: Callable[[float], list[GpuReading]] = lambda _patience: []
        self.flushing = False  # the script waits for this window, so nothing may be left for a later one
        self.profiling = Profiling(settings)
        self.recorder = Recorder(self.profiling)
        self.role = Role(threading.main_thread().ident or 0)
        self.builder = StepBuilder()
        self.is_watched = False
        self.has_pointed_to_watch = False
        self.healths: dict[str, Health] = {}

    def health(self, name: str) -> Health:
        """It shows in the metrics from the first time that it is asked for."""
        return self.healths.get(name) or self.healths.setdefault(name, Health(name))

"""Everything that we put into MXNet, from its import until we leave."""

from __future__ import annotations

import os
import re
from typing import Any

from ..health import Source
from ..log import logger
from ..settings import Settings
from .contexts import Existing, find_existing, watch_cpu_contexts
from .copies import CopyBytes
from .data_hooks import DataHooks
from .gluon_hooks import GluonHooks
from .layers.mapper import Mapper
from .marks import Marks
from .module_hooks import ModuleHooks
from .patches import Patches
from .profiler import cpu_slots
from .sharing import SharedProfiler
from .steps import Steps
from .user_values import UserValues

_BULKING = ("MXNET_EXEC_BULK_EXEC_TRAIN", "MXNET_EXEC_BULK_EXEC_INFERENCE")
_OLDEST = (1, 6)


class Attachment:
    def __init__(self, settings: Settings) -> None:
        self.sources = {name: Source(name) for name in ("profiler", "steps")}
        self.steps = Steps(self.sources["steps"])
        self._data = DataHooks(self.steps)
        self.gluon = GluonHooks(self.steps, self._data)
        self.mx: Any = None
        self.profiler: SharedProfiler | None = None
        self.copies: CopyBytes | None = None
        self.user_values: UserValues | None = None
        self._settings = settings
        self._patches = Patches()
        self._existing = Existing()
        self._refusal = ""
        self._attaching = True
        self._variables_set: list[str] = []

    def attach(self, mx: Any, imported_earlier: bool) -> None:
        settings = self._settings
        with self.sources["profiler"].attempt():
            self._attach_profiler(mx, imported_earlier)
        with self.sources["steps"].attempt():
            for hooks in (self.gluon, ModuleHooks(self.steps), self._data):
                hooks.install(mx, self._patches)
        if settings.mode != "light":
            self.copies = CopyBytes(self._add_source("copies"))
            with self.sources["copies"].attempt():
                self.copies.install(mx, self._patches)
        if settings.user_ranges:
            self.user_values = UserValues(self._add_source("user_ranges"), settings.max_names)
            with self.sources["user_ranges"].attempt():
                self.user_values.install(mx, self._patches)
        if settings.layers != "off" and self.steps.marks and Mapper.can_follow(mx):
            automatic = settings.layers == "auto" and settings.mode != "light"
            self.steps.mapper = Mapper(mx, self.steps.marks, self._add_source("layers"), automatic)
        if self.sources["profiler"].up:
            with self.sources["profiler"].attempt():
                self.record(True)
        self._attaching = False
        self.mx = mx
        if self.memory_complete is False:
            logger.warning("started after arrays were allocated: memory figures leave those out")

    def _add_source(self, name: str) -> Source:
        self.sources = {**self.sources, name: Source(name)}  # the probe's thread may be reading the old one
        return self.sources[name]

    def _attach_profiler(self, mx: Any, imported_earlier: bool) -> None:
        if tuple(map(int, re.findall(r"\d+", mx.__version__)[:2])) < _OLDEST:
            self._refusal = f"no operator metrics: they need MXNet 1.6 or later, and this is {mx.__version__}"
            return
        if imported_earlier:
            self._existing = find_existing(mx)
        self.steps.marks = Marks(mx)
        profiler = SharedProfiler.of(mx)
        slots = sum(device.startswith("cpu/") for device in profiler.devices) or cpu_slots()
        watch_cpu_contexts(mx, self._patches, slots, self._step_aside_for)
        self.profiler = self.steps.profiler = profiler
        if self._existing.highest_cpu >= slots:
            self._step_aside_for(self._existing.highest_cpu)
        elif self._settings.mode != "light":
            self._variables_set = [name for name in _BULKING if name not in os.environ]
            os.environ.update(dict.fromkeys(self._variables_set, "0"))

    def _step_aside_for(self, cpu: int) -> None:
        if not self._refusal and self.profiler:
            with self.profiler.lock:
                self._refusal = f"no more operator metrics: MXNet's profiler would abort on mx.cpu({cpu})"
                with self.sources["profiler"].attempt():
                    self.release_profiler()
                self.sources["profiler"].stood_aside(self._refusal)

    @property
    def absence(self) -> str:
        """Why the profiler is not ours, when that is no fault."""
        if self.profiler and self.profiler.with_script and not self._refusal:
            return "the script uses mx.profiler: operator and memory metrics rest until its final dump()"
        return self._refusal

    @property
    def memory_complete(self) -> bool | None:
        if self._settings.mode == "light" or not (self.profiler and self.profiler.held):
            return None
        return not (self._existing.arrays or self.profiler.interrupted)

    def record(self, recording: bool) -> None:
        """Takes the profiler if it is free."""
        profiler = self.profiler
        if profiler is None:
            return
        with profiler.lock:
            if not profiler.held and not self.absence and self.steps.active:
                # With C API events on, a start that races a call on another thread aborts the process.
                steady = self._settings.mode != "light"
                profiler.take(c_api=self._settings.c_api and steady and self._attaching, memory=steady)
            profiler.record(recording)

    def release_profiler(self) -> None:
        if self.profiler:
            with self.profiler.lock:
                self.profiler.release()

    def detach(self) -> None:
        """Safe in a forked child, where the profiler has already let go."""
        self.steps.active = self.steps.repeating = False
        if self.copies:
            self.copies.active = False
        if self.steps.mapper:
            self.steps.mapper.stop()
        self._patches.undo()
        for name in self._variables_set:
            os.environ.pop(name, None)

"""Our use of the profiler, where it is the source: when it is ours, and when we must leave it."""

from __future__ import annotations

import os
import re
from contextlib import contextmanager, suppress
from typing import Any, Iterator

from ...faults import suppress_ours
from ...health import Health
from ...log import logger
from ...settings import Settings, uses_profiler
from ..patches import Patches
from .contexts import Existing, find_existing, watch_cpu_contexts
from .profiler import cpu_slots
from .schedule import Plan, Schedule
from .sharing import SharedProfiler

_BULKING_VARIABLES = ("MXNET_EXEC_BULK_EXEC_TRAIN", "MXNET_EXEC_BULK_EXEC_INFERENCE")
_OLDEST = (1, 6)
_UNBULKED = (
    "MXNet's profiler turns bulking off. That slows a network of small operators, lets a loop that runs ahead of the "
    "engine hold more memory, and can change the BatchNorm statistics that Module.fit reads."
)


class Profiling:
    def __init__(self, settings: Settings) -> None:
        self.profiler: SharedProfiler | None = None
        self.schedule = Schedule(settings.mode, settings.trace_budget, settings.interval)
        self.plan = Plan(min(settings.interval, 0.3), settings.mode == "full" or settings.trace_budget > 0)
        self._settings = settings
        self._existing = Existing()
        self._inherited: Existing | None = None
        self._was_complete = False
        self._refusal = ""
        self._closed = False
        self._variables_set: list[str] = []

    @property
    def recording(self) -> bool:
        """Whether the profiler records for us. Our marks have no place in the script's own profile."""
        return self.profiler is not None and self.profiler.held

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

    def inherit(self, parent: Profiling) -> None:
        """In a forked child. A search for older arrays would copy every page that it shares with its parent."""
        self._inherited = Existing(not parent._was_complete, parent._existing.highest_cpu)
        self._refusal = parent._refusal

    def attach(self, mx: Any, patches: Patches, health: Health, imported_earlier: bool) -> None:
        if tuple(map(int, re.findall(r"\d+", mx.__version__)[:2])) < _OLDEST:
            self._refusal = f"no operator metrics: they need MXNet 1.6 or later, and this is {mx.__version__}"
            return
        profiler = SharedProfiler.of(mx)
        profiler.keeps_bulking = not uses_profiler(self._settings)
        if self._inherited:  # nothing has been allocated since the fork stopped the profiler
            self._existing, profiler.interrupted = self._inherited, False
        elif imported_earlier:
            self._existing = find_existing(mx)
        slots = sum(device.startswith("cpu/") for device in profiler.devices) or cpu_slots()
        watch_cpu_contexts(mx, patches, slots, lambda cpu: self._step_aside_for(cpu, health))
        with profiler.lock:  # or the probe's thread might take it first
            self.profiler = profiler
            if self._existing.highest_cpu >= slots:
                self._step_aside_for(self._existing.highest_cpu, health)
            elif not profiler.keeps_bulking:
                mx.autograd.is_recording()  # autograd reads the variables once, and must keep its bulking for stop()
                self._variables_set = [name for name in _BULKING_VARIABLES if name not in os.environ]
                os.environ.update(dict.fromkeys(self._variables_set, "0"))
                if not self._inherited:
                    logger.warning("%s", _UNBULKED)
            # Only now may C API events be on: a later start could race a call on another thread, and abort.
            self.take_if_free(c_api=self._settings.c_api)
        if self.memory_complete is False and not self._inherited:
            logger.warning("started after arrays were allocated: memory figures leave those out")

    def _step_aside_for(self, cpu: int, health: Health) -> None:
        if not self._refusal and self.profiler:
            with self.profiler.lock:
                self._refusal = f"no more operator metrics: MXNet's profiler would abort on mx.cpu({cpu})"
                with suppress_ours():
                    self.release()
                health.stood_aside(self._refusal)

    def take_if_free(self, c_api: bool = False) -> None:
        profiler = self.profiler
        if profiler is None:
            return
        with profiler.lock:
            if not profiler.held and not self.absence and not self._closed:
                profiler.take(c_api=c_api, memory=self._settings.mode != "light")

    def release(self) -> None:
        if self.profiler:
            with self.profiler.lock:
                self.profiler.release()

    @contextmanager
    def released_on_failure(self) -> Iterator[None]:
        """Whatever broke, a profiler that nobody drains grows without bound."""
        try:
            yield
        except Exception:
            with suppress(Exception):
                self.release()
            raise

    def close(self) -> None:
        """The profiler stays ours for a last window, but is not taken again."""
        self._closed, self._was_complete = True, bool(self.memory_complete)
        for name in self._variables_set:
            os.environ.pop(name, None)

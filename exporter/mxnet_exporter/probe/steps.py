"""Keeps the step under way, on the training thread. It never waits for the engine."""

from __future__ import annotations

import threading
import time
from collections import deque
from functools import lru_cache
from math import prod
from typing import Any, Callable, Sequence, Tuple

from .. import units
from ..health import Source
from ..window import STEP_MARK, TRAIN, VALIDATION, Step
from .cpu_wait import CpuWait
from .layers.mapper import Mapper
from .marks import Marks
from .patches import Function
from .profiler import Profiler

Shapes = Tuple[Tuple[int, ...], ...]
_MOST_QUEUED = 50_000
_MOST_BEFORE_AN_UPDATE = 8  # inferences after a training pass; more are a validation amid accumulation
_MOST_PHASES = 16
_SECONDS_BETWEEN_MARKS = 0.05  # while no trace is being taken


class Steps:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.active = True
        self.marks: Marks | None = None
        self.profiler: Profiler | None = None
        self.mark_every_step = False
        self.mapper: Mapper | None = None
        self.cpu_wait = CpuWait()
        self.thread = threading.get_ident()
        self.explicit = False  # the script calls step(), so nothing else ends one
        self.number = 0
        self.network = 0
        self.awaiting_update = False
        self.repeating = False  # a step like the last may end through `end_repeat`; the probe's thread may clear it
        self._presumed = False  # the inputs are those of a repeat, which may not come
        self._repeatable: Step | None = None
        self._repeat_until = self._wall_offset = 0.0
        self._finished: deque[Step] = deque()
        self._phase: str | None = None
        self._phases = {TRAIN, VALIDATION}
        self._began = 0.0
        self._created = time.perf_counter()
        self._marked_at = 0.0
        self._inputs: list[Shapes] = []
        self._data_wait: float | None = None
        self._saw_network = False
        self._inferences = [0, 0, 0]  # in this training step and the two before
        self._inferences_by_phase: dict[str | None, list[int]] = {None: self._inferences}

    def recording(self) -> bool:
        """Whether the profiler records for us. Our marks have no place in the script's own profile."""
        return self.profiler is not None and self.profiler.recording

    def guarded(self, work: Function, *arguments: Any) -> Any:
        """Runs a hook's own part, giving it the time first."""
        if not (self.active and self.source.on):
            return None
        started = time.perf_counter()
        try:
            return work(started, *arguments)
        except Exception as error:
            self.repeating = False
            self.source.failed(error)
            return None
        finally:
            self.source.cpu_seconds += time.perf_counter() - started

    def take(self) -> list[Step]:
        return [self._finished.popleft() for _ in range(len(self._finished))]

    def set_phase(self, name: str | None) -> str | None:
        if name is not None and name not in self._phases:
            if len(self._phases) < _MOST_PHASES:
                self._phases.add(name)
            else:
                name = "(other)"
        previous, self._phase = self._phase, name
        self._inferences = self._inferences_by_phase.setdefault(name, [0, 0, 0])
        return previous

    def waited_for_data(self, now: float, since: float) -> None:
        if threading.get_ident() == self.thread:
            self._began = self._began or since
            self._data_wait = (self._data_wait or 0.0) + now - since

    def network_called(self, shapes: Shapes, training: bool, now: float) -> bool:
        """True if this call is a validation step of its own, to be ended when it returns."""
        self.stop_repeating()
        self._began = self._began or now
        own_step = False
        if not training and not self.explicit:
            # A teacher, a target network or a generator infers in every training step.
            self._inferences[0] += 1
            routine = max(min(self._inferences[1:]), _MOST_BEFORE_AN_UPDATE * self.awaiting_update)
            own_step = self._inferences[0] > routine
        self.awaiting_update |= training
        if own_step:
            self._inputs = [shapes]
        elif shapes not in self._inputs and len(self._inputs) < 4:
            self._inputs.append(shapes)
        if self.mapper and self.mapper.armed and self.recording() and threading.get_ident() == self.thread:
            phase = self._phase or (VALIDATION if own_step else TRAIN)
            self.mapper.consider(self.number, phase, _describe((shapes,))[0])
        return own_step

    def updated(self, samples: int | None, written: Callable[[], Sequence[Any]], optimizer: Any) -> None:
        self._repeatable = None
        # A second trainer with no forward pass in between finishes the same step.
        if not self.explicit and (self.awaiting_update or not self._saw_network):
            self.end(TRAIN, samples, written, optimizer)

    def end(self, phase: str, samples: int | None, written: Callable[[], Sequence[Any]], optimizer: Any = None) -> None:
        """`written` gives arrays that are complete only when the engine has finished this step."""
        now = time.perf_counter()
        seconds = now - (self._began or self._created)
        shape, size = _describe(tuple(self._inputs))
        serialized = self.mapper is not None and self.mapper.step_ended(optimizer)
        self.number += 1
        samples = None if samples is None else max(int(samples), 0)  # it may be one of NumPy's
        if len(self._finished) < _MOST_QUEUED:
            self._wall_offset = time.time() - now
            timing = (int((now - seconds + self._wall_offset) * 1e6), seconds, samples, self._data_wait)
            self._repeatable = Step(self.number, self._phase or phase, *timing, shape, size, serialized, self.network)
            self._finished.append(self._repeatable)
        else:
            self.source.dropped += 1
        if phase == TRAIN:
            self._inferences[:] = 0, *self._inferences[:2]
            self._saw_network |= self.awaiting_update
            self.awaiting_update = False
            self.thread = threading.get_ident()
        self._began, self._inputs, self._data_wait = now, [], None
        if not (self.mark_every_step or serialized or now - self._marked_at > _SECONDS_BETWEEN_MARKS):
            return
        self._marked_at = now
        if self.marks and self.recording():
            self.marks.push(f"{STEP_MARK}{self.number}", written())
            if self.profiler:
                self.profiler.pause_if_forgotten()
            self.cpu_wait.sample(apart=10_000)

    def start_repeating(self, shapes: Shapes) -> bool:
        """After a training step that called one network. Repeats get no mark, so they end when one is due."""
        last = self._repeatable
        if last is None or last.serialized or any(self._inferences):
            return False
        self._repeat_until = self._marked_at + _SECONDS_BETWEEN_MARKS - last.seconds
        if self._began > self._repeat_until or (self.mapper and self.mapper.in_a_round):
            return False
        self._inputs = [shapes]
        self.repeating = self._presumed = True
        if self.mark_every_step:  # read last: the probe's thread sets it, and then clears `repeating`
            self.stop_repeating()
        return self._presumed

    def stop_repeating(self) -> None:
        if self._presumed and not self.awaiting_update:
            self._inputs = []
        self.repeating = self._presumed = False

    def end_repeat(self) -> None:
        now, began, last = time.perf_counter(), self._began, self._repeatable
        if last:
            self.number += 1
            start, phase = int((began + self._wall_offset) * 1e6), self._phase or TRAIN
            timing = (start, now - began, last.samples, self._data_wait)
            self._finished.append(Step(self.number, phase, *timing, last.shape, last.size, False, last.network))
        self._began, self._data_wait, self.awaiting_update = now, None, False
        if now > self._repeat_until:
            self.repeating = False
        self.source.cpu_seconds += time.perf_counter() - now


@lru_cache(maxsize=512)
def _describe(inputs: tuple[Shapes, ...]) -> tuple[str, int]:
    shapes = [shape for call in inputs for shape in call]
    # Each call's first input, not the sum: a fixed-size state would hide a sequence that grew.
    return ", ".join(map(units.shape, shapes)), max(map(prod, (call[0] for call in inputs if call)), default=0)

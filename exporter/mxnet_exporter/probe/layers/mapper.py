"""Decides which steps run serialized, and turns each into a layer map."""

from __future__ import annotations

import time
from collections import deque
from typing import Any, Sequence

from ...health import Source
from ...stats.baselines import shape_class
from ...window import LayerMap
from ..arrays import bytes_of
from ..marks import Marks
from ..patches import Function, Patches
from .gluon import GluonFollower
from .module import follow_module
from .recording import Recording, now

_STEPS_IN_A_ROUND = 3
_WARM_UP_STEPS = 15
_SECONDS_BETWEEN_ROUNDS = 300.0  # of the same input
_SECONDS_BETWEEN_INPUTS = 20.0
_SECONDS_BETWEEN_REQUESTS = 2.0
_SECONDS_UNTIL_A_REQUEST_LAPSES = 120.0
_MOST_INPUTS = 8
_REST_PER_SECOND_SPENT = 300  # automatic rounds take at most a third of a percent


class Mapper:
    """`prepare` and `take` run on the probe's thread, the rest on the training thread."""

    @staticmethod
    def can_follow(mx: Any) -> bool:
        """Version 2 has no layer names, and a Cython build no functions to wrap."""
        return bool(mx.__version__.startswith("1") and "_ctypes" in mx.nd.CachedOp.__module__)

    def __init__(self, mx: Any, marks: Marks, source: Source, automatic: bool) -> None:
        self.armed = False
        self.recording: Recording | None = None
        self._mx, self._marks, self._source, self._automatic = mx, marks, source, automatic
        self._patches = Patches()
        self._gluon: GluonFollower | None = None
        self._maps: deque[LayerMap] = deque(maxlen=2 * _STEPS_IN_A_ROUND)
        self._input = ("", "")
        self._mapped_at: dict[tuple[str, str], float] = {}
        self._left = 0
        self._requested = False
        self._asked_at = self._ended_at = self._rest_until = 0.0
        self._stopped = False

    def prepare(self, requested: bool, possible: bool) -> bool:
        """True if the profiler must record in the next window."""
        now = time.monotonic()
        self._requested |= requested
        possible = possible and self._source.ready() and not self._stopped
        if self._requested and possible and now - self._ended_at > _SECONDS_BETWEEN_REQUESTS:
            self._requested, self._left, self._asked_at = False, _STEPS_IN_A_ROUND, now
        if not self._automatic and now - max(self._asked_at, self._ended_at) > _SECONDS_UNTIL_A_REQUEST_LAPSES:
            self._left = 0  # or a loop that we cannot follow would keep light mode recording
        self.armed = possible and (self._left > 0 or (self._automatic and now >= self._rest_until))
        return self.recording is not None or (self.armed and self._left > 0)

    def take(self) -> tuple[bool, list[LayerMap]]:
        """Whether a step is being recorded, and the maps that are finished."""
        recording = self.recording
        return recording is not None and not recording.over, [self._maps.popleft() for _ in range(len(self._maps))]

    @property
    def busy(self) -> bool:
        return self.recording is not None or bool(self._maps)

    @property
    def in_a_round(self) -> bool:
        return self._left > 0

    def spoil(self) -> None:
        """Some of a serialized step's calls were drained untraced, so it is run again."""
        recording = self.recording
        if recording:
            recording.over = True
        self._maps.clear()
        self._left = min(self._left + 1, _STEPS_IN_A_ROUND)

    def stop(self) -> None:
        self._stopped, self.armed = True, False
        self._end()

    def consider(self, steps: int, phase: str, shape: str) -> None:
        """Called as the network is entered: its input is known, and none of its calls is queued."""
        if self.recording:
            if not self.recording.live:
                self._end()
            return
        if steps < _WARM_UP_STEPS:
            return
        key, moment = (phase, shape_class(shape)), time.monotonic()
        if not self._left:
            full = key not in self._mapped_at and len(self._mapped_at) >= _MOST_INPUTS
            if full or not self._automatic or moment < max(self._rest_until, self._mapped_at.get(key, 0.0)):
                return
            self._left = _STEPS_IN_A_ROUND
        if key in self._mapped_at or len(self._mapped_at) < _MOST_INPUTS:
            self._mapped_at[key] = moment + _SECONDS_BETWEEN_ROUNDS
        self._left -= 1
        self._input = (phase, shape)
        self.recording = Recording(self._mx, self._marks)

    def call_block(self, original: Function, block: Any, inputs: Sequence[Any], named: dict[str, Any]) -> Any:
        recording = self.recording if self.recording and self.recording.live else None
        if recording and not self._gluon:
            with recording.guard():
                self._gluon = GluonFollower(recording, self._marks, self._patches)
        if recording and self._gluon:
            return self._gluon.call_block(original, block, inputs, named)
        return original(block, *inputs, **named)

    def call_module(self, original: Function, module: Any, batch: Any, is_train: bool | None) -> Any:
        recording = self.recording
        if recording and recording.live:
            with recording.guard():
                follow_module(recording, module, batch)
        return original(module, batch, is_train)

    def step_ended(self, optimizer: Any) -> bool:
        """True if the step was serialized."""
        recording = self.recording
        if recording is None:
            return False
        recording.settle(recording.weight_arrays())
        if recording.live and recording.nodes:
            with recording.guard():
                recording.count_memory(_optimizer_bytes(optimizer))
                marked = self._gluon is not None and self._gluon.gradients_marked
                self._maps.append(
                    LayerMap(*self._input, recording.start, now(), recording.nodes, recording.visits, marked)
                )
                self._source.succeeded()
        self._end()
        return True

    def _end(self) -> None:
        recording, self.recording = self.recording, None
        if recording is None:
            return
        self._source.dropped += recording.over
        recording.over = True
        recording.weights = []
        self._patches.undo()
        if self._gluon:
            self._gluon.close()
            self._gluon = None
        if recording.refusal:
            self._stopped, self.armed = True, False
            self._source.stood_aside(f"no layer names for this network: {recording.refusal}")
        elif recording.error:
            self._source.failed(recording.error)
        self._ended_at = time.monotonic()
        # The step's own time would have been spent anyway, so this overstates the cost.
        spent = min(max(now() - recording.start, 0) / 1e6, _SECONDS_BETWEEN_ROUNDS)
        rest = max(_SECONDS_BETWEEN_INPUTS, min(_REST_PER_SECOND_SPENT * spent, _SECONDS_BETWEEN_ROUNDS))
        self._rest_until = self._ended_at + rest
        self.armed = self.armed and self._left > 0 and not recording.error


def _optimizer_bytes(optimizer: Any) -> dict[str, int] | None:
    """Per parameter and device. None where the state lives on a key-value store."""
    if optimizer is None or optimizer._update_on_kvstore:
        return None
    if hasattr(optimizer, "_updaters"):
        names, states, devices = [p.name for p in optimizer._params], optimizer._updaters[0].states, 1
    else:
        names, states, devices = (optimizer._exec_group.param_names, optimizer._updater.states, len(optimizer._context))
    return {name: _state_bytes(states.get(index * devices)) for index, name in enumerate(names)}


def _state_bytes(state: Any) -> int:
    if isinstance(state, (list, tuple)):
        return sum(map(_state_bytes, state))
    return bytes_of(state) if hasattr(state, "handle") else 0

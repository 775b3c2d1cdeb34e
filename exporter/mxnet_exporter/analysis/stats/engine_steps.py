"""Splits calls into steps as the engine ran them. Python's clock cannot: it runs ahead of the engine."""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache
from operator import attrgetter
from typing import Iterable, Iterator, NamedTuple

from ...model.kinds import BACKWARD, is_judged, is_update
from ...model.records import Call
from ...model.window import OWN_PREFIX, SPAN_MARK, STEP_MARK, TRAIN, Step

MOST_CALLS = 100_000  # in one step; a longer one is not kept
_MOST_STEPS = 10_000
by_start = attrgetter("start")


class Times(NamedTuple):
    """Of an operator's calls, in microseconds. The two differ on a GPU, where a call waits for the other streams."""

    own: list[int]  # without the time of the calls that it waited for
    elapsed: list[int]


class EngineStep(NamedTuple):
    step: Step
    calls: list[Call]
    end: int
    microseconds: int | None  # since the step before it ended; None after an unusual change of phase

    @property
    def start(self) -> int:
        first = self.calls[0].start if self.calls else self.end
        return min(self.end - (self.microseconds or 0), first)

    def times(self) -> dict[tuple[str, str], Times]:
        """By operator and device."""
        grouped: defaultdict[tuple[str, str], Times] = defaultdict(lambda: Times([], []))
        waits = _waits_on_gpus(self.calls)
        for index, call in enumerate(self.calls):
            own, elapsed = grouped[call.name, call.device]
            own.append(call.duration - waits.get(index, 0))
            elapsed.append(call.duration)
        return {key: values for key, values in grouped.items() if is_judged(key[0])}


def _waits_on_gpus(calls: list[Call]) -> dict[int, int]:
    """By index. Where calls overlap, the one that ends first had the GPU, whichever of them was launched first."""
    on_gpus = (at for at, call in enumerate(calls) if call.device.startswith("gpu") and is_judged(call.name))
    waits: dict[int, int] = {}
    busy: dict[str, list[tuple[int, int]]] = {}  # by device: stretches that do not overlap, in order
    for index in sorted(on_gpus, key=lambda at: calls[at].start + calls[at].duration):
        call = calls[index]
        stretches, since, waits[index] = busy.setdefault(call.device, []), call.start, 0
        while stretches and stretches[-1][1] > call.start:
            start, end = stretches.pop()
            waits[index] += end - max(start, call.start)
            since = min(since, start)
        stretches.append((since, call.start + call.duration))
    return waits


def mark_number(name: str) -> int | None:
    """The `mark` of the step that this call follows, if it follows one."""
    digits = name.rpartition(":")[2]
    return int(digits) if name.startswith((SPAN_MARK, STEP_MARK)) and digits.isascii() and digits.isdigit() else None


class MarkedSteps:
    """Steps between the hooks' marks."""

    def __init__(self) -> None:
        self._steps: dict[int, Step] = {}  # by their marks
        self._pending: list[Call] = []
        self._previous: tuple[Step, int] | None = None
        self._before_training = TRAIN  # the phase before the last training step; some loops validate after each

    def interrupt(self) -> None:
        """The next calls do not follow the last ones."""
        self._pending, self._previous = [], None

    def add_steps(self, steps: Iterable[Step]) -> None:
        self._steps.update((step.mark, step) for step in steps)
        if len(self._steps) > 2 * _MOST_STEPS:
            self._steps = dict(list(self._steps.items())[-_MOST_STEPS:])

    def split(self, calls: list[Call]) -> Iterator[EngineStep]:
        ordered, current = sorted(self._pending + calls, key=by_start), []
        for call in ordered:
            if not call.name.startswith(OWN_PREFIX):
                current.append(call)
                continue
            step = self._steps.get(mark_number(call.name) or -1)
            if step is None:
                continue
            own, current = _hand_on_early_calls(current)
            previous, self._previous = self._previous, (step, call.start)
            follows = previous is not None and previous[0].number + 1 == step.number
            if previous and follows and not (step.serialized or previous[0].serialized or step.crowded):
                steady = previous[0].phase == step.phase or step.is_request
                if step.phase == TRAIN:
                    steady |= previous[0].phase == self._before_training
                    self._before_training = previous[0].phase
                yield EngineStep(step, own, call.start, call.start - previous[1] if steady else None)
        self._pending = current
        if len(current) > MOST_CALLS:
            self.interrupt()


def _hand_on_early_calls(calls: list[Call]) -> tuple[list[Call], list[Call]]:
    """Forward calls that start after the first update belong to the next step."""
    first_update = None
    for index in range(len(calls) - 1, -1, -1):
        name = calls[index].name
        if name.startswith(BACKWARD):
            break
        if is_update(name):
            first_update = index
    if first_update is None:
        return calls, []
    tail = calls[first_update:]
    early = [call for call in tail if not is_update(call.name)]
    return calls[:first_update] + [call for call in tail if is_update(call.name)], early


class InferredSteps:
    """For traces without marks: a step ends with the updates that follow its last gradient."""

    def __init__(self) -> None:
        self._current: list[Call] = []
        self._updating = False
        self._number = 0
        self._previous_end: int | None = None

    def split(self, calls: Iterable[Call]) -> Iterator[EngineStep]:
        # Only an operator with weights must wait for the update, so only such a one opens a step.
        current, updating = self._current, self._updating
        for call in calls:
            role = _role(call.name)
            if role == _UPDATE:
                updating = True
            elif role == _GRADIENT:
                updating = False
            elif role == _FORWARD and updating:
                yield self._close(current, call.start)
                current, updating = [], False
            current.append(call)
        self._current, self._updating = current if len(current) <= MOST_CALLS else [], updating

    def finish(self) -> Iterator[EngineStep]:
        if self._updating and self._current:
            yield self._close(self._current, self._current[-1].start + self._current[-1].duration)

    def _close(self, calls: list[Call], end: int) -> EngineStep:
        self._number += 1
        start, self._previous_end = self._previous_end or calls[0].start, end
        return EngineStep(Step(self._number, TRAIN, start, (end - start) / 1e6), calls, end, end - start)


_UPDATE, _GRADIENT, _FORWARD, _NEUTRAL = range(4)
_OPENERS = frozenset(("Convolution", "FullyConnected", "Embedding", "RNN", "Deconvolution", "BatchNorm", "dot"))


@lru_cache(maxsize=4096)
def _role(name: str) -> int:
    if name.startswith(BACKWARD):
        return _GRADIENT if name[len(BACKWARD) :] in _OPENERS else _NEUTRAL
    if is_update(name):
        return _UPDATE
    return _FORWARD if name in _OPENERS else _NEUTRAL

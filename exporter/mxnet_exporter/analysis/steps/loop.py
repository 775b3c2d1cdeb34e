"""Follows the loop through one window after another: its steps, its inferences, and the engine's lag."""

from __future__ import annotations

from typing import Dict, List, NamedTuple, Sequence, Tuple

from msgspec import Struct

from ...log import logger
from ...model import window as records
from ...model.window import Step, Window
from ..tape.reading import Status
from .builder import StepBuilder
from .finishes import Finishes
from .inferences import Inferences
from .lag import EngineLag
from .role import Role
from .samples import fed
from .spans import Forward, Read, Span, Urgency

_UNTIMED = "Some inferences are not counted: nothing waited for their outputs, and the engine could not time them."
_SECONDS_TO_SERVE = 2.0  # after its first request, for a process that has trained


class Counted(Struct):
    """What has been counted, for a reader that goes through some of the same spans again after a restart."""

    mark: int = 0  # of the last step
    step: int = 0
    span: int = 0  # the last one's number
    open_inferences: List[int] = []
    models: Dict[str, Tuple[str, int]] = {}
    is_explicit: bool = False


class Moment(NamedTuple):
    now: float  # on the loop's clock
    wall_offset: float
    urgency: Urgency
    listens: bool
    is_current: bool


class Loop:
    def __init__(self, status: Status, counted: Counted) -> None:
        self.role, self.builder = Role(status.main_thread), StepBuilder(counted.is_explicit)
        self.inferences, self.lag, self._finishes = Inferences(), EngineLag(), Finishes()
        self.ends = 0  # steps and inferences so far
        self._before, self._mark, self._step, self._span = counted, counted.mark, counted.step, counted.span
        self._stamps: dict[int, float] = {}
        self._new_stamps: list[tuple[int, float]] = []
        self._highest_stamp, self._busy_until = 0, 0.0
        self._unclaimed: list[Forward] = []  # of a process that has trained, and may be about to serve
        self._said: set[str] = set()
        self.builder.models.restore(counted.models)

    def counted(self) -> Counted:
        waiting = [call.number for call in (*self.inferences.pending, *self._unclaimed)]
        return Counted(self._mark, self._step, self._span, waiting, self.builder.models.names, self.builder.is_explicit)

    def add_stamps(self, stamps: Sequence[tuple[int, float]]) -> None:
        self._new_stamps += stamps
        self._stamps.update(stamps)
        self._finishes.add_stamps(stamps)
        self._highest_stamp = max(self._highest_stamp, max(stamps, default=(0, 0.0))[0])

    def read(self, window: Window, spans: list[Span], moment: Moment, status: Status) -> None:
        role, builder, (now, wall_offset, urgency, listens, _) = self.role, self.builder, moment
        self._span = max(self._span, spans[-1].number if spans else 0)
        self.inferences.add(spans)
        hope = self._highest_stamp if status.has_stamps and urgency != Urgency.FINAL else None
        ready = self.inferences.take(self._stamps, now, urgency != Urgency.ROUTINE, hope)
        self._follow_engine(window, spans, moment, status)
        role.has_optimizer = status.has_optimizer
        own = role.sort(
            [one for one in spans if type(one) is not Read or one.is_first], role.serves or listens, now, urgency
        )
        window.steps = self._new(builder.build(own, now, wall_offset, urgency))
        window.finished = list(self._finishes.read(window.steps, wall_offset, status.has_stamps))
        window.serving, window.undecided_from = role.serves, builder.undecided_from
        self._add_inferences(window, self._claimed(ready, now))
        self.ends += len(window.steps) + len(ready)
        for note in builder.notes(urgency == Urgency.FINAL):
            window.notes.append(note.text)
            if note.logged and note.text not in self._said:
                self._said.add(note.text)
                logger.warning("%s", note.text)
        window.notes += [_UNTIMED] * bool(self.inferences.untimed)

    def _follow_engine(self, window: Window, spans: list[Span], moment: Moment, status: Status) -> None:
        """A stamp may be read before its span."""
        last, stamps = spans[-1].number if spans else self._span, self._new_stamps
        self._new_stamps = [stamp for stamp in stamps if stamp[0] > last]
        if status.has_stamps:
            lag = self.lag.read(spans, (stamp for stamp in stamps if stamp[0] <= last), moment.now)
            window.vitals.lag = lag if moment.is_current else None
        waiting = (call.number for call in self.inferences.pending if call.number in self._stamps)
        self._stamps = dict([*self._new_stamps, *((number, self._stamps[number]) for number in waiting)])

    def _new(self, steps: list[Step]) -> list[Step]:
        steps = [step for step in steps if step.mark > self._before.mark]
        for self._step, step in enumerate(steps, self._step + 1):  # noqa: B020
            step.number = self._step
        self._mark = max(self._mark, max((step.mark for step in steps), default=0))
        return steps

    def _claimed(self, ready: list[Forward], now: float) -> list[Forward]:
        """The validation passes of a job that trains are its steps, and no inferences."""
        before = self._before
        calls = self._unclaimed + [
            one for one in ready if one.number > before.span or one.number in before.open_inferences
        ]
        if not self.role.trains:
            self._unclaimed = []
            return calls
        self._unclaimed = [
            one for one in calls if not (one.is_request or self.role.serves) and now - one.end < _SECONDS_TO_SERVE
        ]
        return [one for one in calls if one.is_request or (self.role.serves and one.end > self.role.trained_at)]

    def _add_inferences(self, window: Window, calls: list[Forward]) -> None:
        by_model: dict[str, records.Inferences] = {}
        for call in sorted(calls, key=lambda call: call.start):
            name, samples = self.builder.models.name_of(call.network), fed([call])[1].likely
            model = by_model.get(name) or by_model.setdefault(name, records.Inferences(name, []))
            model.microseconds.append(round(1e6 * (call.ready - call.start)))
            if samples is not None:
                model.samples = (model.samples or 0) + samples
            window.inference_seconds += max(call.ready - max(call.start, self._busy_until), 0.0)
            self._busy_until = max(self._busy_until, call.ready)
        window.inferences = list(by_model.values())

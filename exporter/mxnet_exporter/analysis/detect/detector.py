"""Takes steps, traces and tables, and keeps the events and the standing verdicts. docs/detection.md explains it."""

from __future__ import annotations

from itertools import chain, groupby
from operator import attrgetter
from typing import Container, Dict, Iterable, List, Mapping, Optional, Sequence

from msgspec import Struct

from ...model.kinds import BULKED, family_of
from ...model.report import LARGER_INPUT, LASTING
from ...model.window import TRAIN, Step
from ..stats.engine_steps import EngineStep
from ..stats.tallies import Tally, add_to
from . import numbers
from .baselines import Inputs
from .comparing import Found, Pair, combined, compare, paired
from .lasting import Lasting
from .pace import Pace
from .spikes import Spikes
from .tables import compare_table, larger_input
from .verdicts import Bar, Event, Excess, Verdict
from .whole_step import WholeStep

_kind = attrgetter("phase", "shape", "network", "serialized")
_MOST_LEARNING_STEPS, _MOST_NETWORKS = 100, 100


class Detector(Struct):
    """`now` is always seconds since the run began."""

    bar: Bar
    hold: float
    lasting: Lasting
    spikes: Spikes
    phases: Dict[str, Inputs] = {}
    whole: Dict[str, WholeStep] = {}  # by phase
    judged_steps: int = 0
    judged_calls: int = 0
    slow_calls: Dict[str, Tally] = {}
    events: List[Event] = []  # until the caller takes them
    networks: Dict[int, int] = {}  # to the step that last used each
    _now: float = 0.0
    _last_phase: str = ""
    _learning_since: int = 0  # this and the next count judged steps
    _last_unknown_step: int = 0
    _resets: int = 0  # until the caller takes them
    _last_larger_step: Optional[int] = None

    @classmethod
    def create(cls, factor: float = 10.0, hold: float = 21600.0, patience: float = numbers.PATIENCE) -> Detector:
        bar = Bar(factor)
        return cls(bar, hold, Lasting(bar, patience), Spikes())

    def note(self, steps: Iterable[Step], now: float) -> None:
        """For every step, traced or not."""
        self._now = now
        for _, alike in groupby(steps, _kind):
            run = list(alike)
            first = run[0]
            if first.network:
                self._note_network(first, run[-1].number)
            inputs = self.phases.get(first.phase) or self.phases.setdefault(first.phase, Inputs())
            inputs.note(first, len(run))
            # A phase's first step holds the pause before it, and the time of a request is partly the traffic's.
            is_first = first.phase != self._last_phase
            holds_a_pause = is_first and not inputs.was_alone
            timed = run[max(numbers.WARM_UP_STEPS + len(run) - inputs.steps, holds_a_pause) :]
            self._last_phase, inputs.was_alone = first.phase, is_first and len(run) == 1
            if timed and not (first.serialized or first.is_request):
                self._follow_pace(timed)

    def _note_network(self, step: Step, last: int) -> None:
        """The next model of a sweep has speeds of its own."""
        is_new = step.number - self.networks.pop(step.network, -(10**9)) > numbers.STEPS_UNTIL_A_NETWORK_IS_NEW
        if is_new and step.phase in self.phases and self.phases[step.phase].steps > numbers.WARM_UP_STEPS:
            self.accept()
        self.networks[step.network] = last
        if len(self.networks) > _MOST_NETWORKS:
            del self.networks[next(iter(self.networks))]

    def whole_step(self, phase: str) -> WholeStep:
        if phase not in self.whole:
            self.whole[phase] = WholeStep(Pace(numbers.BLOCK * self.lasting.patience / numbers.PATIENCE))
        return self.whole[phase]

    def _follow_pace(self, steps: Sequence[Step]) -> None:
        phase, lasting = steps[0].phase, self.lasting
        whole = self.whole_step(phase)
        if whole.pace.add(steps):
            suspects = {*lasting.suspects(phase), *(spike.family for spike in self.spikes.recent[-2:])}
            event = whole.decide(self._now, self.bar, {*lasting.standing, *self.spikes.intermittent}, suspects)
            self.events += [event] if event else []

    def judge_step(self, step: EngineStep, now: float, cpu_wait: float = 0.0) -> None:
        phase, lasting = step.step.phase, self.lasting
        inputs = self.phases.get(phase)
        if inputs is None or step.step.number <= numbers.WARM_UP_STEPS or step.microseconds is None:
            return
        pairs, whole = paired(step, inputs), self.whole_step(phase)
        found = compare(pairs, step, self.bar.trigger, lasting.standing)
        self.judged_steps += 1
        self.judged_calls += sum(pair.calls for pair in pairs if pair.usual)
        if (phase == TRAIN or step.step.is_request) and not any(pair.usual for pair in pairs):
            self._last_unknown_step = self.judged_steps
        if inputs.is_oversized(step.step):
            self._note_larger(_tallies(pairs), step.step, step.end, now)
        raised = {family_of(one.name) for one in pairs if 0 < numbers.LARGER_INPUT * one.usual_work < one.work}
        if not inputs.is_new(step.step):
            self._follow(found, step.step, step.end, now, cpu_wait, step.starved, raised)
        if pairs:
            lasting.forget_unseen(phase, now, found)
        whole.add_traced(step, pairs)
        if whole.pace.score < numbers.DRIFT_SCORE / 4 and inputs.of(step.step).ordinary_steps != 1:
            suspects = {*lasting.suspects(phase), *raised, *filter(found.get, found)}
            _learn(pairs, suspects, is_slow=whole.pace.lost_by(step.step) > step.step.seconds / 3)

    def judge_untraced(
        self, tallies: Mapping[str, Tally], steps: Sequence[Step], now: float, cpu_wait: float, starved: float
    ) -> None:
        """`tallies` are of calls that belong to these steps, at the most."""
        inputs = self.phases.get(TRAIN)
        if inputs is None or not steps or steps[0].number <= numbers.WARM_UP_STEPS:
            return
        if any(step.phase != TRAIN or step.serialized for step in steps):
            return
        largest = max(steps, key=attrgetter("size"))
        if inputs.is_oversized(largest) and self._note_larger(tallies, largest, None, now):
            return
        found, step = compare_table(tallies, steps, inputs, self.whole_step(TRAIN).pace.lost_by, self.bar.trigger)
        self._follow(found, step, None, now, cpu_wait, starved)

    def _follow(
        self,
        found: Found,
        step: Step,
        end: int | None,
        now: float,
        cpu_wait: float,
        starved: float,
        raised: Container[str] = (),
    ) -> None:
        """An operator that is `raised` is well over its baseline even now, so its slower steps were no spike."""
        found.pop(BULKED, None)  # segments differ from step to step, and name no operator
        for family, excesses in found.items():
            for excess in excesses:
                _place(excess, step, end)
                excess.cpu_wait, excess.starved = cpu_wait, starved
            if not excesses:
                spike = self.lasting.normal(step.phase, family, end is not None)
                if spike and family not in raised:
                    self._note_spike(family, spike, now)
                continue
            if family in self.lasting.standing and end is not None:
                self._count(excesses)
            verdict = self.lasting.slow(family, combined(excesses), now)
            if verdict:
                self.spikes.forget(family)
                self.events.append(Event(LASTING, verdict.excess))

    def _note_spike(self, family: str, excess: Excess, now: float) -> None:
        if not self.bar.is_grave(excess) or self.lasting.is_side_effect(family, excess):
            return
        pace = self.whole_step(excess.phase).pace
        if pace.rises and pace.typical_rise().lost > 2 * excess.lost:  # every step loses more than this one did here
            return
        event = self.spikes.add(family, excess, now, self.judged_steps)
        if event:
            self.events.append(event)
            self._count([event.excess])

    def _note_larger(self, tallies: Mapping[str, Tally], step: Step, end: int | None, now: float) -> bool:
        """Larger inputs in a row are one event. However long they last, they are information and no fault."""
        inputs = self.phases[step.phase]
        usual = inputs.usual()
        excess = usual and larger_input(tallies, inputs.of(step), usual, per_call=end is None)
        if not (excess and step.phase == TRAIN and self.bar.is_grave(excess)):
            return False
        _place(excess, step, end)
        self._count([excess])
        self.spikes.add_larger(family_of(excess.operator), excess, now)
        if self._last_larger_step is None or step.number - self._last_larger_step > inputs.oversized_run:
            self.events.append(Event(LARGER_INPUT, excess))
        self._last_larger_step = step.number
        return True

    def _count(self, excesses: list[Excess]) -> None:
        for excess in excesses:
            add_to(self.slow_calls, excess.operator, excess.slow_calls, excess.lost)

    def is_learning(self) -> bool:
        """Until a few steps in a row have had baselines. A job with several inputs takes longer."""
        since, known = self.judged_steps - self._learning_since, self.judged_steps - self._last_unknown_step
        return since < _MOST_LEARNING_STEPS and min(since, known) <= numbers.SAMPLES // 2

    def is_making_up_its_mind(self) -> bool:
        steps_are_slow = any(whole.needs_steps() for whole in self.whole.values())
        if TRAIN in self.whole and not self.verdicts():
            pace = self.whole[TRAIN].pace
            steps_are_slow |= pace.stumbles.surplus >= numbers.RARE_SPIKES and pace.score < 1
        return steps_are_slow or self.lasting.needs_steps(self._now) or self.spikes.needs_steps(self._now)

    def is_calm(self) -> bool:
        """Nothing is under suspicion."""
        return not any(whole.pace.score or self.lasting.suspects(phase) for phase, whole in self.whole.items())

    def wants_trace(self) -> bool:
        return self.is_making_up_its_mind() or self.is_learning()

    def expire(self, now: float) -> bool:
        """True if a slowdown has just become the new normal."""
        self.spikes.expire(now)
        outlasted = any(verdict.until is None and now - verdict.since > self.hold for verdict in self.verdicts())
        if outlasted:
            self.accept()
        return outlasted

    def accept(self) -> None:
        """Forgets every baseline and verdict: what the job does now is normal."""
        self.lasting, self.spikes = Lasting(self.bar, self.lasting.patience), Spikes()
        self.phases, self.whole, self._learning_since = {}, {}, self.judged_steps
        self._resets += 1

    def take_resets(self) -> int:
        resets, self._resets = self._resets, 0
        return resets

    def verdicts(self) -> list[Verdict]:
        """One for each fault. Training speaks for the other phases, which a slow machine slows too."""
        whole = sorted((phase != TRAIN, phase) for phase, one in self.whole.items() if one.verdict)
        tables = self.lasting.standing, self.spikes.intermittent, self.spikes.larger
        steps = filter(None, (self.whole[phase].verdict for _, phase in whole[:1]))
        return [*steps, *chain.from_iterable(table.values() for table in tables)]


def _learn(pairs: list[Pair], suspects: Container[str], is_slow: bool) -> None:
    """An operator that is new to a known input may be what made a step slow."""
    takes_new_ones = not (is_slow and any(pair.own.usual for pair in pairs))
    for pair in pairs:
        if family_of(pair.name) not in suspects and (pair.usual or takes_new_ones):
            pair.own.learn(pair.name, pair.durations, pair.elapsed)


def _tallies(pairs: list[Pair]) -> dict[str, Tally]:
    tallies: dict[str, Tally] = {}
    for pair in pairs:
        add_to(tallies, pair.name, pair.calls, pair.work / 1e6)
    return tallies


def _place(excess: Excess, step: Step, end: int | None) -> None:
    excess.step, excess.phase, excess.shape, excess.end = step.number, step.phase, step.shape, end

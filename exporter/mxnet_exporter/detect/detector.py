"""Judges steps against their baselines, and keeps the events and standing verdicts."""

from __future__ import annotations

from typing import Dict, List, Optional, Sequence

from msgspec import Struct

from ..model.kinds import family_of
from ..model.report import LARGER_INPUT, LASTING
from ..model.window import TRAIN, Step
from ..stats.engine_steps import EngineStep
from ..stats.tallies import Tally, add_to
from .baselines import PhaseBaselines
from .excess import WHOLE_STEP, Excess, compare_step, compare_untraced
from .lasting import Lasting
from .spikes import Spikes
from .verdicts import HEAVY_SECONDS, Bar, Event, Verdict, combined

_WARM_UP_STEPS = 5
_LEARNING_STEPS = 20
_STEPS_UNTIL_A_NETWORK_IS_NEW = 150  # a GAN's networks take turns sooner than that


class Detector(Struct):
    """`now` is always seconds since the run began."""

    bar: Bar
    hold: float
    _lasting: Lasting
    _spikes: Spikes
    judged_steps: int = 0
    judged_calls: int = 0
    slow_calls: Dict[str, Tally] = {}
    events: List[Event] = []  # until the caller takes them
    _phases: Dict[str, PhaseBaselines] = {}
    _episodes: Dict[str, Excess] = {}  # by family: the worst of the slow steps in a row
    _networks: Dict[int, int] = {}  # to the step that last used each
    _suspicious: bool = False
    _learning_since: int = 0
    _resets: int = 0  # until the caller takes them
    _last_larger_step: Optional[int] = None

    @classmethod
    def create(cls, factor: float = 10.0, hold: float = 21600.0, patience: float = 10.0) -> Detector:
        bar = Bar(factor)
        return cls(bar, hold, Lasting(bar, patience), Spikes(bar))

    def note(self, step: Step) -> None:
        """For every step, traced or not."""
        if step.network:
            self._note_network(step)
        phase = self._phases.get(step.phase) or self._phases.setdefault(step.phase, PhaseBaselines())
        phase.note(step, self.bar.trigger / 2)

    def _note_network(self, step: Step) -> None:
        """The next model of a sweep has speeds of its own."""
        if step.number - self._networks.get(step.network, -(10**9)) > _STEPS_UNTIL_A_NETWORK_IS_NEW:
            self._networks = {key: at for key, at in self._networks.items() if step.number - at < 1000}
            if step.phase in self._phases and self._phases[step.phase].steps > _WARM_UP_STEPS:
                self.accept()
        self._networks[step.network] = step.number

    def take_resets(self) -> int:
        resets, self._resets = self._resets, 0
        return resets

    def _is_learning(self) -> bool:
        return self.judged_steps - self._learning_since < _LEARNING_STEPS

    def is_watching(self) -> bool:
        """Whether even a normal step would tell it something."""
        return bool(self._lasting.streaks or self._episodes) or self._is_learning()

    def wants_trace(self) -> bool:
        return self.is_making_up_its_mind() or self._is_learning()

    def is_making_up_its_mind(self) -> bool:
        return self._lasting.is_growing() or (self._suspicious and not self.verdicts())

    def judge_step(self, step: EngineStep, now: float, cpu_wait: float = 0.0) -> None:
        name, lasting = step.step.phase, self._lasting
        phase = self._phases.get(name)
        if phase is None or step.step.number <= _WARM_UP_STEPS or step.microseconds is None:
            return
        found, calls, larger, _ = compare_step(step, phase, self.bar.trigger, lasting.suspects(name), lasting.standing)
        self.judged_steps += 1
        self.judged_calls += calls
        self._note_larger(larger, now)
        for family in lasting.long_unseen(name, now) if found else ():
            found.setdefault(family, [])
        for family, excesses in found.items():
            if family in lasting.standing:
                self._count(excesses)
            if excesses or (name, family) in lasting.streaks:
                completed = lasting.follow(name, family, combined(excesses, cpu_wait) if excesses else None, now)
                if completed:
                    self._announce(family, completed)
        if name == TRAIN:
            self._watch_spikes(found, now, cpu_wait)

    def judge_untraced(self, totals: dict[str, Tally], steps: Sequence[Step], now: float, cpu_wait: float) -> None:
        """`totals` are of calls that belong to these steps, at the most."""
        phase = self._phases.get(TRAIN)
        if phase is None or not steps or steps[0].number <= _WARM_UP_STEPS:
            return
        if any(step.phase != TRAIN or step.serialized for step in steps):
            return
        found, _, larger, self._suspicious = compare_untraced(totals, steps, phase, self.bar.trigger)
        self._note_larger(larger, now)
        whole = phase.of(steps[-1]).step
        if whole and whole.usual:
            mean = 1e6 * sum(step.seconds for step in steps) / len(steps)
            self._suspicious |= mean > self.bar.trigger * whole.total
        self._watch_spikes(found, now, cpu_wait)

    def _note_larger(self, excess: Excess | None, now: float) -> None:
        """Larger inputs in a row are one event. However long they last, they are information and no fault."""
        if excess and excess.phase == TRAIN and self.bar.is_grave(excess):
            self._count([excess])
            self._spikes.add_larger(family_of(excess.operator), excess, now)
            run = self._phases[TRAIN].oversized_run
            if self._last_larger_step is None or (excess.step or 0) - self._last_larger_step > run:
                self.events.append(Event(LARGER_INPUT, excess))
            self._last_larger_step = excess.step

    def _announce(self, family: str, verdict: Verdict) -> None:
        named = {old.excess.operator for old in self.verdicts() if old.pattern == LASTING}
        self._lasting.standing[family] = verdict
        self._spikes.forget(family)
        self._episodes.pop(family, None)
        fresh = (new for new in self.verdicts() if new.pattern == LASTING and new.excess.operator not in named)
        self.events += [Event(LASTING, new.excess) for new in fresh]

    def _watch_spikes(self, found: dict[str, list[Excess]], now: float, cpu_wait: float) -> None:
        """Slow steps in a row are one spike, known to be one only once a normal step follows."""
        for family in [family for family in self._episodes if found.get(family) == []]:
            excess, streak = self._episodes.pop(family), self._lasting.streaks.get((TRAIN, family))
            if streak and streak.slow >= 4 and streak.slow > 0.6 * len(streak.marks):
                continue
            event = self._spikes.add(family, excess, now, self.judged_steps)
            if event:
                self.events.append(event)
                self._count([excess])
        for family, excesses in found.items():
            if excesses and family != WHOLE_STEP and family not in self._lasting.standing:
                excess = combined(excesses, cpu_wait)
                if family not in self._episodes or excess.lost > self._episodes[family].lost:
                    self._episodes[family] = excess

    def _count(self, excesses: list[Excess]) -> None:
        for excess in excesses:
            if excess.operator != WHOLE_STEP:
                add_to(self.slow_calls, excess.operator, excess.slow_calls, excess.lost)

    def expire(self, now: float) -> bool:
        """True if a lasting slowdown has just become the new normal."""
        self._spikes.expire(now)
        outlasted = any(now - verdict.since > self.hold for verdict in self._lasting.standing.values())
        if outlasted:
            self.accept()
        return outlasted

    def accept(self) -> None:
        """Forgets every baseline and verdict: what the job does now is normal."""
        self._lasting, self._spikes = Lasting(self.bar, self._lasting.patience), Spikes(self.bar)
        self._phases, self._episodes, self._learning_since = {}, {}, self.judged_steps
        self._resets += 1

    def verdicts(self) -> list[Verdict]:
        """One for each fault. A slowdown of the whole step has WHOLE_STEP for its operator, and stands alone."""
        lasting = self._lasting.verdicts(self._heavy_families()) if self._lasting.standing else []
        if any(verdict.excess.operator == WHOLE_STEP for verdict in lasting):
            return lasting
        return [*lasting, *self._spikes.intermittent.values(), *self._spikes.larger.values()]

    def _heavy_families(self) -> int:
        shapes = filter(None, (phase.usual() for phase in self._phases.values()))
        totals = (item for shape in shapes for item in shape.totals().items())
        return len({family_of(name) for name, (total, _) in totals if total >= 1e6 * HEAVY_SECONDS})

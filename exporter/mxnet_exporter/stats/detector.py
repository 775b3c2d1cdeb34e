"""Turns excesses into events and standing verdicts. docs/detection.md gives the reasons for the figures."""

from __future__ import annotations

from statistics import median_low
from typing import Dict, List, Optional, Sequence, Tuple

from msgspec import Struct, structs

from ..window import TRAIN, Step
from .baselines import PhaseBaselines
from .engine_steps import EngineStep
from .excess import WHOLE_STEP, Excess, compare_step, compare_untraced
from .kinds import BACKWARD, family_of
from .operators import Tally, tally_of

LASTING, INTERMITTENT, LARGER_INPUT, SPIKE = "lasting", "intermittent", "larger_input", "spike"

_WARM_UP_STEPS = 5
_STREAK_STEPS = 12
_LASTING_SECONDS = 10.0
_LASTING_LARGER_SECONDS = 45.0  # a run of batches from a long bucket is not a fault
_SMALLEST_LOSS = 0.001
_VERDICT_SHARE = 0.65  # of the factor: page faults alone can hold a small operator at 5x
_SPIKE_LOSS = 0.004
_SMALLEST_SPIKING = 0.0002  # a lesser baseline is multiplied by any hiccup
_SPIKES_FOR_VERDICT = 3
_FREQUENT_SPIKES, _FREQUENT_STEPS = 6, 120
_NOISE_SECONDS = 300.0
_QUIET_SECONDS = 600.0


class Verdict(Struct):
    pattern: str
    excess: Excess
    since: float
    until: Optional[float] = None


class Event(Struct):
    pattern: str
    excess: Excess


class _Streak(Struct):
    since: float
    marks: List[Optional[Excess]] = []  # of the last judged steps; None for a normal one


class _Spike(Struct):
    time: float
    judged_step: int
    family: str
    excess: Excess


class Detector(Struct):
    """`now` is always seconds since the run began."""

    factor: float = 10.0
    hold: float = 21600.0
    lasting_seconds: float = _LASTING_SECONDS
    phases: Dict[str, PhaseBaselines] = {}
    judged_steps: int = 0
    judged_calls: int = 0
    slow_calls: Dict[str, Tally] = {}
    events: List[Event] = []  # until the caller takes them
    suspicious: bool = False
    _streaks: Dict[Tuple[str, str], _Streak] = {}  # by phase and family
    _lasting: Dict[str, Verdict] = {}  # by family, as are the next four
    _episodes: Dict[str, Excess] = {}
    _certain: Dict[str, List[float]] = {}
    _intermittent: Dict[str, Verdict] = {}
    _larger: Dict[str, Verdict] = {}
    _spikes: List[_Spike] = []
    _worst_hiccups: Dict[str, float] = {}  # by family, in the whole run

    @property
    def trigger(self) -> float:
        """Half the factor, so that noise cannot pull a true slowdown of `factor` under it."""
        return max(self.factor / 2, 2.0)

    def note(self, step: Step) -> None:
        (self.phases.get(step.phase) or self.phases.setdefault(step.phase, PhaseBaselines())).note(
            step, self.trigger / 2
        )

    def is_watching(self) -> bool:
        """Whether even a normal step would tell it something."""
        return bool(self._streaks or self._episodes) or self.judged_steps < 20

    def wants_trace(self) -> bool:
        growing = any(
            len(streak.marks) >= 2 and all(streak.marks[-2:]) and family not in self._lasting
            for (_, family), streak in self._streaks.items()
        )
        return growing or self.judged_steps < 20 or (self.suspicious and not self.verdicts())

    def judge_step(self, step: EngineStep, now: float, cpu_wait: float = 0.0) -> None:
        name = step.step.phase
        phase = self.phases.get(name)
        if phase is None or step.step.number <= _WARM_UP_STEPS or step.microseconds is None:
            return
        suspects = {family for (of, family), streak in self._streaks.items() if of == name and _slow(streak) >= 3}
        found, calls = compare_step(step, phase, self.trigger, suspects | set(self._lasting), self._lasting)
        self.judged_steps += 1
        self.judged_calls += calls
        for family in list(self._lasting):
            # A larger input that has gone, or an operator that has, leaves nothing to judge.
            gone = family not in found and found and phase.of(step.step).traced_steps > 3 * _STREAK_STEPS
            if gone and self._lasting[family].excess.phase == name:
                found[family] = []
        for family, excesses in found.items():
            if excesses or (name, family) in self._streaks:
                self._follow(name, family, excesses, now, cpu_wait)
        if name == TRAIN:
            self._watch_spikes(found, now, cpu_wait)

    def judge_untraced(
        self, totals: dict[str, Tally], steps: Sequence[Step], now: float, cpu_wait: float = 0.0
    ) -> None:
        """`totals` are of calls that belong to these steps, at the most."""
        phase = self.phases.get(TRAIN)
        if phase is None or not steps or steps[0].number <= _WARM_UP_STEPS:
            return
        if any(step.phase != TRAIN or step.serialized for step in steps):
            return
        found, self.suspicious = compare_untraced(totals, steps, phase, self.trigger)
        whole = phase.of(steps[-1]).step
        if whole and whole.usual:
            mean = 1e6 * sum(step.seconds for step in steps) / len(steps)
            self.suspicious |= mean > self.trigger * whole.total
        self._watch_spikes(found, now, cpu_wait)

    def _follow(self, phase: str, family: str, excesses: list[Excess], now: float, cpu_wait: float) -> None:
        streak = self._streaks.setdefault((phase, family), _Streak(now))
        streak.marks.append(_combined(excesses, cpu_wait) if excesses else None)
        del streak.marks[: -2 * _STREAK_STEPS]
        verdict = self._lasting.get(family)
        if verdict:
            self._count(excesses)
            if verdict.excess.phase != phase:
                del self._streaks[phase, family]
            elif _slow(streak) <= 2:
                del self._streaks[phase, family], self._lasting[family]
            elif excesses:
                typical = _typical(streak)
                verdict.excess = structs.replace(verdict.excess, ratio=typical.ratio, lost=typical.lost)
        elif not any(streak.marks[-3:]) or 2 * _slow(streak) < len(streak.marks) - 2:
            del self._streaks[phase, family]
        elif _slow(streak) >= max(_STREAK_STEPS, 0.8 * len(streak.marks)):
            self._consider_lasting(family, streak, now)

    def _consider_lasting(self, family: str, streak: _Streak, now: float) -> None:
        typical = _typical(streak)
        patience = self.lasting_seconds * (_LASTING_LARGER_SECONDS / _LASTING_SECONDS if typical.usual_shape else 1)
        if family == WHOLE_STEP:
            patience *= 1.5  # an operator that is to blame gets named first
        marks = [mark for mark in streak.marks if mark]
        really_lost = median_low([mark.operator_lost for mark in marks])
        if now - streak.since < patience or not self._is_grave(typical, really_lost):
            return
        shown = self.verdicts()
        self._lasting[family] = verdict = Verdict(LASTING, typical, now)
        for table in (self._intermittent, self._larger, self._certain, self._episodes):
            table.pop(family, None)
        self.events += [
            Event(LASTING, new.excess)
            for new in self.verdicts()
            if new.pattern == verdict.pattern and all(new.excess.operator != old.excess.operator for old in shown)
        ]

    def _is_grave(self, excess: Excess, operator_lost: float) -> bool:
        large = excess.ratio >= _VERDICT_SHARE * self.factor and excess.lost >= _SMALLEST_LOSS
        return large and operator_lost >= excess.lost / 2

    def _watch_spikes(self, found: dict[str, list[Excess]], now: float, cpu_wait: float) -> None:
        slow = [family for family, excesses in found.items() if excesses and family != WHOLE_STEP]
        for family in [family for family in self._episodes if found.get(family) == []]:
            self._end_episode(family, self._episodes.pop(family), now)
        for family in slow:
            if family in self._lasting:
                continue
            excess = _combined(found[family], cpu_wait)
            if excess.usual_shape:
                self._count(found[family])
            if family not in self._episodes or excess.lost > self._episodes[family].lost:
                self._episodes[family] = excess

    def _end_episode(self, family: str, excess: Excess, now: float) -> None:
        """Slow steps in a row are one spike, known to be one only once a normal step follows."""
        streak = self._streaks.get((TRAIN, family))
        if streak and _slow(streak) >= 4 and _slow(streak) > 0.6 * len(streak.marks):
            return
        if excess.usual_shape:
            if excess.ratio >= _VERDICT_SHARE * self.factor:
                self._stand(self._larger, family, Verdict(LARGER_INPUT, excess, now), now)
                self.events.append(Event(LARGER_INPUT, excess))
            return
        if not self._is_grave(excess, excess.operator_lost):
            return
        self._spikes = [spike for spike in self._spikes[-400:] if now - spike.time < _NOISE_SECONDS]
        spike = _Spike(now, self.judged_steps, family, excess)
        self._spikes.append(spike)
        self._worst_hiccups[family] = max(self._worst_hiccups.get(family, 0.0), excess.unexplained)
        if excess.baseline < _SMALLEST_SPIKING:
            return
        certain = self._stands_out(spike)
        times = self._certain.setdefault(family, [])
        if certain:
            times.append(now)
            del times[:-_SPIKES_FOR_VERDICT]
        elif not self._is_frequent(spike):
            return
        tally_of(self.slow_calls, excess.operator).add(excess.slow_calls, excess.lost)
        standing = family in self._intermittent
        if standing or not certain or len(times) == _SPIKES_FOR_VERDICT:
            gap = max((later - earlier for earlier, later in zip(times, times[1:])), default=0.0)
            self._stand(self._intermittent, family, Verdict(INTERMITTENT, excess, now), now, gap)
        self.events.append(Event(INTERMITTENT if family in self._intermittent and not standing else SPIKE, excess))

    def _stands_out(self, spike: _Spike) -> bool:
        """Too large for the scheduler to explain, and for what the other operators suffer."""
        recent = max((other.excess.unexplained for other in self._others(spike)), default=0.0)
        # One other operator's spike may be a fault of its own; two speak of the machine.
        ever = sorted(loss for family, loss in self._worst_hiccups.items() if family != spike.family)[-2:-1]
        floor = max(_SPIKE_LOSS, 2 * max([recent, *ever]), (self.trigger - 1) * spike.excess.baseline)
        return spike.excess.unexplained >= floor

    def _is_frequent(self, spike: _Spike) -> bool:
        """Recurs often, with a loss that the scheduler mostly cannot explain."""
        recent = spike.judged_step - _FREQUENT_STEPS
        own = [
            other.excess
            for other in self._spikes
            if other.family == spike.family
            and other.judged_step > recent
            and other.excess.end is not None
            and other.excess.baseline >= _SMALLEST_SPIKING
            and other.excess.unexplained > (self.trigger - 1) * other.excess.baseline
        ]
        if len(own) < _FREQUENT_SPIKES:
            return False
        size = median_low([excess.unexplained for excess in own])
        rivals = (other.judged_step > recent and other.excess.unexplained > size / 2 for other in self._others(spike))
        return 2 * sum(rivals) <= len(own)

    def _others(self, spike: _Spike) -> list[_Spike]:
        return [
            other for other in self._spikes if other.family != spike.family and other.family not in self._intermittent
        ]

    def _stand(self, table: dict[str, Verdict], family: str, verdict: Verdict, now: float, gap: float = 0) -> None:
        """Stands well past the next spike that is due, so that one fault notifies once."""
        earlier = table.get(family)
        if earlier:
            gap = max(gap, now - earlier.since)
            verdict.excess = structs.replace(verdict.excess, operator=earlier.excess.operator)
        verdict.until = now + max(_QUIET_SECONDS, 3 * gap)
        table[family] = verdict

    def _count(self, excesses: list[Excess]) -> None:
        for excess in excesses:
            if excess.operator != WHOLE_STEP:
                tally_of(self.slow_calls, excess.operator).add(excess.slow_calls, excess.lost)

    def expire(self, now: float) -> bool:
        """True if a lasting slowdown has just become the new normal."""
        for table in (self._intermittent, self._larger):
            for family in [family for family, verdict in table.items() if now > (verdict.until or 0)]:
                del table[family]
                self._certain.pop(family, None)
        if any(now - verdict.since > self.hold for verdict in self._lasting.values()):
            self.accept()
            return True
        return False

    def accept(self) -> None:
        """Forgets every baseline and verdict: what the job does now is normal."""
        for table in (
            self.phases,
            self._streaks,
            self._lasting,
            self._episodes,
            self._certain,
            self._intermittent,
            self._larger,
        ):
            table.clear()

    def verdicts(self) -> list[Verdict]:
        """One for each fault. A slowdown of the whole step has WHOLE_STEP for its operator."""
        if WHOLE_STEP in self._lasting:
            return [self._lasting[WHOLE_STEP]]
        if not self._lasting:
            return [*self._intermittent.values(), *self._larger.values()]
        worst = max(self._lasting.values(), key=lambda verdict: verdict.excess.lost)
        slow = {
            family: (streak.since, _typical(streak).lost)
            for (_, family), streak in self._streaks.items()
            if family != WHOLE_STEP and _slow(streak) >= (1 if family in self._lasting else 0.7 * _STREAK_STEPS)
        }
        if len(slow) >= max(3, self._heavy_families(worst.excess.phase) / 2):
            lost = sum(lost for _, lost in slow.values())
            excess = structs.replace(worst.excess, operator=WHOLE_STEP, device=None, position=None, lost=lost)
            return [Verdict(LASTING, excess, worst.since)]
        # A far smaller slowdown that began with a larger one is its side effect, as casts are of float64.
        named = [
            verdict
            for family, verdict in self._lasting.items()
            if not any(
                lost > 3 * slow[family][1] and abs(since - slow[family][0]) < _LASTING_SECONDS
                for since, lost in slow.values()
            )
        ]
        return [*named, *self._intermittent.values(), *self._larger.values()]

    def _heavy_families(self, phase: str) -> int:
        usual = self.phases[phase].usual()
        totals = usual.totals().items() if usual else ()
        return len({family_of(name) for name, (total, _) in totals if total >= 1e6 * _SMALLEST_SPIKING})


def _slow(streak: _Streak) -> int:
    return sum(mark is not None for mark in streak.marks)


def _combined(excesses: list[Excess], cpu_wait: float) -> Excess:
    """One for the family, under the forward operator's name if that has a fair part of the loss."""
    lost = sum(excess.lost for excess in excesses)
    main = max(
        excesses,
        key=lambda excess: (not excess.operator.startswith(BACKWARD) and excess.lost > 0.05 * lost, excess.lost),
    )
    return structs.replace(
        main, lost=lost, operator_lost=sum(excess.operator_lost for excess in excesses), cpu_wait=cpu_wait
    )


def _typical(streak: _Streak) -> Excess:
    marks = [mark for mark in streak.marks if mark]
    places = [(mark.operator, mark.position) for mark in marks]
    commonest = max(places, key=places.count)
    alike = sorted((mark for mark, place in zip(marks, places) if place == commonest), key=lambda mark: mark.ratio)
    typical = alike[len(alike) // 2]
    return typical if 2 * len(alike) > len(marks) else structs.replace(typical, position=None)

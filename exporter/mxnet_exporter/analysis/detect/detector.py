"""Takes steps and timings, and keeps the standing verdicts. docs/detection.md explains it."""

from __future__ import annotations

from collections import Counter
from copy import copy
from itertools import groupby
from operator import attrgetter
from typing import Dict, Iterable, List, NamedTuple, Optional, Sequence, Tuple

from msgspec import Struct, field

from ...model.kinds import family_of
from ...model.timings import SlowCall, Timings
from ...model.window import TRAIN, Step
from ..stats.tallies import Tally, add_to
from . import numbers
from .baselines import Baseline, Baselines
from .comparing import Compared, Comparison
from .lasting import Lasting
from .losses import Loss, add_up, excess_of, grouped, lost_in
from .pace import Pace
from .recent_steps import RecentSteps, StepInputs
from .spikes import Spikes
from .verdicts import Bar, Excess, Verdict
from .whole_step import WholeStep

_kind = attrgetter("phase", "shape", "network", "serialized")
_MOST_NETWORKS, _MOST_LISTED = 100, 5  # the second, in one reading
_LONGEST_WAIT = 15.0  # of a slow call, for its step
_STEPS_A_SECOND = 10  # where there are none, for telling how far apart spikes are


class _Held(NamedTuple):
    time: float
    call: SlowCall
    beside: Optional[Baseline]  # that of the usual input, if its own is rare and far larger


class Memory(Struct):
    """All that a checkpoint keeps of the detector."""

    bar: Bar
    hold: float
    lasting: Lasting
    spikes: Spikes
    baselines: Baselines = field(default_factory=Baselines)
    inputs: StepInputs = field(default_factory=StepInputs)
    whole: Dict[str, WholeStep] = {}  # by phase
    networks: Dict[int, int] = {}  # to the step that last used each
    step_work: Dict[str, float] = {}  # by phase: what a step's calls usually take
    steps: int = 0
    readings: int = 0  # in which calls were compared
    judged_calls: int = 0
    slow_calls: Dict[str, Tally] = {}
    anomalies: int = 0  # so far

    @classmethod
    def create(cls, factor: float = 10.0, hold: float = 21600.0, patience: float = numbers.PATIENCE) -> Memory:
        return cls(Bar(factor), hold, Lasting(Bar(factor), patience), Spikes(patience))


class Detector:
    """`now` is always seconds since the run began."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.events: List[Verdict] = []  # until the caller takes them
        self.resets = 0
        self.starved = 0.0  # the share of its time in which the job has lately had no core
        self._recent, self._last_phase = RecentSteps(), ""
        self._steps = Counter[str]()  # by phase, since the last timings
        self._read_at: Optional[float] = None
        self._held: List[_Held] = []  # until it is clear that they begin no lasting slowdown

    def add_steps(self, steps: Sequence[Step], now: float) -> None:
        self._recent.add(steps)
        is_new = False
        for _, alike in groupby(steps, _kind):
            run = list(alike)
            self._note_network(run[0], run[-1].number)
            is_new |= self.memory.inputs.add(run[0], len(run))
            self._follow_pace(run, now)
            self._steps[run[0].phase] += len(run)
        baselines = self.memory.baselines
        baselines.readings += any(step.shape for step in steps[-1:])
        baselines.new_input_at = baselines.readings if is_new else baselines.new_input_at
        self.memory.steps += len(steps)

    def _note_network(self, step: Step, last: int) -> None:
        """The next model of a sweep has speeds of its own."""
        networks, whole = self.memory.networks, self.memory.whole.get(step.phase)
        if step.network:
            is_new = step.number - networks.pop(step.network, -(10**9)) > numbers.STEPS_UNTIL_A_NETWORK_IS_NEW
            if is_new and whole and whole.steps > numbers.WARM_UP_STEPS:
                self.accept()
            networks[step.network] = last
            if len(networks) > _MOST_NETWORKS:
                del networks[next(iter(networks))]

    def _follow_pace(self, steps: Sequence[Step], now: float) -> None:
        """A phase's first step holds the pause before it, and the time of a request is partly the traffic's."""
        memory, first = self.memory, steps[0]
        block = numbers.BLOCK * memory.lasting.patience / numbers.PATIENCE
        whole = memory.whole.get(first.phase) or memory.whole.setdefault(first.phase, WholeStep(Pace(block)))
        is_first, self._last_phase = first.phase != self._last_phase, first.phase
        timed = steps[max(numbers.WARM_UP_STEPS - whole.steps, is_first and not whole.was_alone) :]
        whole.steps, whole.was_alone = whole.steps + len(steps), is_first and len(steps) == 1
        if timed and not (first.serialized or first.is_request) and whole.pace.add(timed):
            blamed = {*memory.lasting.verdicts(), *memory.spikes.verdicts()}
            self._list(whole.decide(now, memory.bar, blamed, self.starved))

    def add_timings(
        self, timings: Timings, now: float, wait: float = 0.0, traced: Dict[str, int] | None = None
    ) -> None:
        """`wait` is the most that a call can have stalled, if that was not measured. `traced` steps are by phase."""
        memory, lasting = self.memory, self.memory.lasting
        since, self._read_at = now if self._read_at is None else self._read_at, now
        steps, self._steps = self._steps if traced is None else traced, Counter()
        found, steps = (
            Comparison(timings, memory.baselines, memory.bar.trigger, now),
            {**steps, "": sum(steps.values())},
        )
        memory.judged_calls += sum(calls for _, _, calls, _ in found.compared)
        memory.readings += bool(found.compared)
        work = {phase: found.work(phase) for phase in found.phases()}
        memory.step_work.update((phase, work[phase] / steps[phase]) for phase in work if steps.get(phase))

        def matters(losses: list[Loss]) -> bool:
            phase = losses[0].use.place.phase
            least = numbers.LEAST_LOSS_SHARE * work[phase], numbers.LEAST_LOSS * steps.get(phase, 0)
            return lost_in(losses) >= max(*least, numbers.LEAST_LOSS_A_SECOND * min(now - since, 1))

        paced = {phase for phase, whole in memory.whole.items() if whole.pace.usual}
        slow = found.slow(lasting.verdicts(), paced | {""} if paced else paced, wait)
        slow = {family: own for family, own in slow.items() if matters(own)}
        for verdict in lasting.add(slow, steps, since, now):
            self._place(verdict.excess, self._recent.latest(verdict.excess.phase))
            memory.spikes.series.pop(family_of(verdict.excess.operator), None)
            self._list(verdict)
        if lasting.streaks:
            lasting.end({use.place.key for use, _, _, _ in found.compared}, work, since, now)
        self._count(loss for family in lasting.verdicts() for loss in slow.get(family, ()))
        for phase, whole in memory.whole.items():
            if whole.pace.score:
                own = (one for one in found.compared if one[0].place.phase in ("", phase))
                whole.add_calls(_gains(own, whole.calm_at - 2 * numbers.BLOCK), steps.get(phase, 0))
        self._find_spikes(now, wait)
        for call in timings.slow:
            if call.use.key in memory.baselines.by_use:
                self._held.append(_Held(now, call, memory.baselines.usual_beside(call.use, memory.steps)))

    def _find_spikes(self, now: float, wait: float) -> None:
        """Among the slow calls of earlier readings."""
        memory, held, self._held = self.memory, self._held, []
        by_step: Dict[int, Tuple[Optional[Step], List[_Held]]] = {}
        for one in held:
            time, call, _ = one
            step, streak = self._recent.after(call.mark), memory.lasting.streaks.get(family_of(call.use.place.operator))
            if call.use.key not in memory.baselines.by_use or (streak and streak.verdict):
                continue
            if (streak or (memory.steps and not step)) and now - time < _LONGEST_WAIT:
                self._held.append(one)
            elif not streak:
                number = step.number if step else memory.steps + round(_STEPS_A_SECOND * time)
                by_step.setdefault(number, (step, []))[1].append(one)
        listed = len(self.events)
        for number, (step, calls) in sorted(by_step.items()):
            found = self._judge_spike(calls, step, number, now, wait)
            if found and (found.until or len(self.events) - listed < _MOST_LISTED):
                self._list(found)

    def _judge_spike(
        self, calls: list[_Held], step: Step | None, number: int, now: float, wait: float
    ) -> Verdict | None:
        """The slow calls of one step. Only the operator that lost most of its time can have spiked."""
        memory, losses, larger = self.memory, [], []
        for _, call, usual in calls:
            baseline = usual or memory.baselines.by_use[call.use.key]
            loss = Loss.of(call.use, baseline, 1, call.seconds)
            loss.usual = loss.usual and max(loss.usual, baseline.latest)  # it must stand out from a slower step too
            if call.seconds > memory.bar.trigger * loss.usual > 0 and (usual or not call.is_first):
                losses.append(loss)
                if usual:
                    loss.changes["shape"] = [usual.shape, call.use.shape]
                    larger.append(loss)
        if not losses:
            return None
        families = grouped(losses, lambda loss: family_of(loss.use.place.operator))
        family, own = max(families.items(), key=lambda item: lost_in(item[1]))
        is_new = [of for of in families if memory.spikes.begins_at(of, number)].count(family)
        excess = excess_of(list(add_up(own, {}).values()), 1)
        self._place(excess, step)
        excess.end = max(one.call.end for one in calls)
        least = max(numbers.LEAST_LOSS_SHARE * memory.step_work.get(excess.phase, 0.0), numbers.LEAST_LOSS)
        is_grave = memory.bar.is_grave(excess) and excess.lost >= least
        if "shape" in excess.changes and larger:
            known = step and step.shape
            excess.usual_shape = memory.inputs.usual_beside(step) if step and known else excess.changes["shape"][0]
        if excess.usual_shape:
            found = memory.spikes.add_larger(excess, number, now) if is_grave else None
        else:
            may_be_a_stall = not own[0].use.is_clocked and excess.lost <= wait
            counts = is_new and is_grave and 2 * excess.lost > lost_in(losses)
            counts = counts and not (may_be_a_stall and wait > numbers.STARVED / 2)
            found = memory.spikes.add(family, excess, number, now, may_be_a_stall) if counts else None
            memory.spikes.add_noise(family, excess.lost, now)
        self._count(own if found else ())
        return found

    def _place(self, excess: Excess, step: Step | None) -> None:
        if step:
            excess.step, excess.phase, excess.shape = step.number, excess.phase or step.phase, step.shape

    def _list(self, found: Verdict | None) -> None:
        if found:
            found.number = self.memory.anomalies = self.memory.anomalies + 1
            self.events.append(copy(found))  # the verdict goes on changing

    def _count(self, losses: Iterable[Loss]) -> None:
        for loss in losses:
            add_to(self.memory.slow_calls, loss.use.place.operator, loss.calls, loss.lost)

    def is_calm(self) -> bool:
        """Nothing is under suspicion."""
        return not (self.memory.lasting.streaks or any(whole.pace.score for whole in self.memory.whole.values()))

    def expire(self, now: float) -> bool:
        """True if a slowdown has just become the new normal."""
        self.memory.spikes.expire(now)
        outlasted = any(one.until is None and now - one.since > self.memory.hold for one in self.verdicts())
        if outlasted:
            self.accept()
        return outlasted

    def accept(self) -> None:
        """Forgets every baseline and verdict: what the job does now is normal."""
        memory, patience = self.memory, self.memory.lasting.patience
        memory.lasting, memory.spikes, memory.baselines = Lasting(memory.bar, patience), Spikes(patience), Baselines()
        memory.inputs, memory.whole, memory.readings, memory.steps = StepInputs(), {}, 0, 0
        self._held, self.resets = [], self.resets + 1

    def verdicts(self) -> list[Verdict]:
        """One for each fault. Training speaks for the other phases, which a slow machine slows too."""
        memory = self.memory
        whole = sorted((phase != TRAIN, phase) for phase, one in memory.whole.items() if one.verdict)
        steps = [memory.whole[phase].verdict for _, phase in whole[:1]]
        operators = *memory.lasting.verdicts().values(), *memory.spikes.verdicts().values()
        return [one for one in (*steps, *operators, memory.spikes.larger) if one]


def _gains(compared: Iterable[Compared], calm_at: float) -> Iterable[Loss]:
    """All the time of a place that came with the slowdown is lost."""
    for use, baseline, calls, seconds in compared:
        loss = Loss.of(use, baseline, calls, seconds)
        loss.usual *= 1 if baseline.born < calm_at or calm_at < numbers.PATIENCE else 1e-3
        yield loss

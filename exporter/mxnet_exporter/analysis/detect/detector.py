"""Takes steps and timings, and keeps the standing verdicts. docs/detection.md explains it."""

from __future__ import annotations

from collections import Counter
from copy import copy
from itertools import groupby
from operator import attrgetter
from typing import Dict, Iterable, List, Optional, Sequence

from msgspec import Struct, field

from ...model.kinds import family_of
from ...model.timings import Timings
from ...model.window import TRAIN, Step
from ..stats.tallies import Tally, add_to
from . import numbers
from .baselines import Baselines
from .comparing import Compared, Comparison
from .lasting import Lasting
from .losses import Loss, add_up, excess_of, lost_in
from .pace import Pace
from .recent_steps import RecentSteps, StepInputs
from .slow_steps import SlowStep, SlowSteps
from .spikes import Spikes
from .verdicts import Bar, Excess, Verdict
from .whole_step import WholeStep

_kind = attrgetter("phase", "shape", "network", "serialized")
_MOST_NETWORKS, _MOST_LISTED = 100, 5  # the second, in one reading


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
    step_work: Dict[str, float] = {}  # by phase: what a step's calls have lately taken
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
        self.events: List[Verdict] = []  # this and the next, until the caller takes them
        self.resets = 0
        self.starved = 0.0  # the share of its time in which the job has lately had no core
        self._recent, self._last_phase = RecentSteps(), ""
        self._steps: Counter[str] = Counter()  # by phase, since the last timings
        self._read_at: Optional[float] = None
        self._slow_steps = SlowSteps()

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
        counts, self._steps = self._steps if traced is None else traced, Counter()
        steps = {**counts, "": sum(counts.values())}
        found = Comparison(timings, memory.baselines, memory.bar.trigger, now)
        memory.judged_calls += sum(calls for _, _, calls, _ in found.compared)
        memory.readings += bool(found.compared)
        work = {phase: found.work(phase) for phase in found.phases()}
        memory.step_work.update((phase, work[phase][0] / steps[phase]) for phase in work if steps.get(phase))

        def matters(losses: list[Loss]) -> bool:
            phase = losses[0].use.place.phase
            least = numbers.LEAST_LOSS_SHARE * work[phase][1], numbers.LEAST_LOSS * steps.get(phase, 0)
            return lost_in(losses) >= max(*least, numbers.LEAST_LOSS_A_SECOND * min(now - since, 1))

        paced = {phase for phase, whole in memory.whole.items() if whole.pace.usual}
        slow = found.slow(lasting.verdicts(), paced | {""} if paced else paced, wait)
        slow = {family: own for family, own in slow.items() if matters(own)}
        for verdict in lasting.add(slow, steps, since, now):
            self._place(verdict.excess, self._recent.latest(verdict.excess.phase))
            memory.spikes.series.pop(family_of(verdict.excess.operator), None)
            self._list(verdict)
        if lasting.streaks:
            lasting.end({use.place.key for use, _, _, _ in found.compared}, work, found.doubted, since, now)
        self._count(loss for family in lasting.verdicts() for loss in slow.get(family, ()))
        for phase, whole in memory.whole.items():
            if whole.pace.score:
                own = (one for one in found.compared if one[0].place.phase in ("", phase))
                whole.add_calls(_gains(own, whole.calm_at - 2 * numbers.BLOCK), steps.get(phase, 0))
        listed = len(self.events)
        for one in self._slow_steps.release(self._recent, lasting.streaks, memory.steps, found, now):
            spike = self._judge_spike(one, now, wait)
            if spike and (spike.until or len(self.events) - listed < _MOST_LISTED):
                self._list(spike)
        self._slow_steps.hold(timings.slow, memory.baselines, memory.steps, now)

    def _judge_spike(self, slow: SlowStep, now: float, wait: float) -> Verdict | None:
        """Only the operator that lost most of a step's lost time can have spiked."""
        memory, spikes, step = self.memory, self.memory.spikes, slow.step
        family, own = max(slow.families.items(), key=lambda item: lost_in(item[1]))
        beginning = [of for of in slow.families if spikes.begins_at(of, slow.number)]
        excess = excess_of(list(add_up(own, {}).values()), 1)
        self._place(excess, step)
        excess.end = slow.end
        least = max(numbers.LEAST_LOSS_SHARE * memory.step_work.get(excess.phase, 0.0), numbers.LEAST_LOSS)
        is_grave = memory.bar.is_grave(excess.ratio) and excess.lost >= least
        if slow.is_larger and "shape" in excess.changes:
            excess.usual_shape = memory.inputs.usual_beside(step) if step and step.shape else excess.changes["shape"][0]
        if excess.usual_shape:
            found = spikes.add_larger(excess, slow.number, now) if is_grave else None
        else:
            may_be_a_stall = not own[0].use.is_clocked and excess.lost <= wait
            is_its_own = 2 * lost_in(own) > sum(map(lost_in, slow.families.values()))
            counts = family in beginning and is_grave and is_its_own
            found = spikes.add(family, excess, slow.number, now, wait * may_be_a_stall) if counts else None
            spikes.add_noise(family, excess.lost, now)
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
        self._slow_steps, self.resets = SlowSteps(), self.resets + 1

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

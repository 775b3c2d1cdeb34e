"""Compares one step, or the table of some untraced steps, with the baselines."""

from __future__ import annotations

import itertools
from statistics import median_low
from typing import Dict, Iterable, List, NamedTuple, Optional, Sequence

from msgspec import Struct

from ..model.kinds import family_of
from ..model.window import INFERENCE, Step
from ..stats.engine_steps import EngineStep
from ..stats.tallies import Tally, add_to
from .baselines import Baseline, PhaseBaselines, ShapeBaselines, baseline_for

WHOLE_STEP = ""
_SMALLEST_LOSS = 200  # µs
_SMALLEST_UNTRACED = 400  # µs a step; a lesser operator's maximum says more about the scheduler


class Excess(Struct):
    """An operator took far longer than usual. Times are seconds."""

    operator: str
    ratio: float
    baseline: float
    lost: float
    device: Optional[str] = None
    slow_calls: int = 1
    position: Optional[int] = None  # among the operator's calls in the step, if one stands out
    positions: int = 0
    slow_positions: List[int] = []
    operator_lost: float = 0.0  # by all its calls: none, if two calls merely swapped places
    usual_shape: Optional[str] = None  # set when the input was larger
    step: Optional[int] = None
    phase: str = ""
    shape: str = ""
    end: Optional[int] = None
    cpu_wait: float = 0.0

    @property
    def in_request(self) -> bool:
        return self.phase.startswith(INFERENCE + " ")

    @property
    def unexplained(self) -> float:
        """The scheduler stalls a call here and there, never nearly all the calls of one operator."""
        broad = self.slow_calls >= max(4, 0.75 * self.positions)
        return self.lost if broad else self.lost - self.cpu_wait


class Comparison(NamedTuple):
    """`found` holds every family that was judged, with an empty list for a normal one."""

    found: Dict[str, list[Excess]]
    judged_calls: int = 0
    larger: Excess | None = None  # against the usual input, where this one was far larger
    suspicious: bool = False  # the totals call for a trace


def compare_step(
    step: EngineStep, phase: PhaseBaselines, trigger: float, suspects: Iterable[str], standing: Iterable[str]
) -> Comparison:
    """Also learns from what was normal. `suspects` learn no new shapes; `standing` clear less easily."""
    shape = phase.of(step.step)
    shape.traced_steps += 1
    durations = step.durations()
    oversized = phase.is_oversized(step.step, trigger / 2)
    known: list[tuple[str, str, Baseline, list[int], int]] = []
    sums: dict[str, list[float]] = {}
    for (name, device), values in durations.items():
        baseline, kept = baseline_for(shape, name, device, values)
        if baseline.usual:
            known.append((name, device, baseline, kept, len(values)))
            pair = sums.setdefault(family_of(name), [0.0, 0.0])
            pair[0] += sum(kept)
            pair[1] += baseline.total
        elif shape.traced_steps > 1 and family_of(name) not in suspects:  # a new shape tunes its kernels
            baseline.learn(kept)
    machine = max(median_low([now / usual for now, usual in sums.values()]), 1.0) if len(sums) >= 3 else 1.0
    # Starvation stretches the long calls and spares the short ones, so the median does not show it.
    allowance = max(machine, 0.6 / (1 - step.starved))
    found: dict[str, list[Excess]] = {family: [] for family in sums}
    for name, device, baseline, kept, calls in known:
        family = family_of(name)
        excess = _excess(name, baseline, kept, trigger * allowance * (0.6 if family in standing else 1))
        if excess:
            excess.device, excess.positions = device or None, calls
            excess.slow_calls = excess.slow_calls if calls == len(kept) else calls
            found[family].append(excess)
        elif family not in standing:
            baseline.learn(kept)
    if not step.step.is_request:  # the time between two is the traffic's
        _compare_whole(step, shape, machine, trigger, found, WHOLE_STEP in suspects)
    larger = None
    if oversized:
        totals: dict[str, Tally] = {}
        for (name, _), values in durations.items():
            add_to(totals, name, len(values), sum(values) / 1e6)
        larger = _larger_input(totals, phase.usual(), trigger, per_call=False)
    for excess in itertools.chain(*found.values(), [larger] if larger else []):
        _place(excess, step.step)
        excess.end = step.end
    return Comparison(found, sum(item[4] for item in known), larger)


def _excess(name: str, baseline: Baseline, durations: list[int], trigger: float) -> Excess | None:
    slow = [index for index, (now, usual) in enumerate(zip(durations, baseline.usual)) if now >= trigger * usual]
    if not slow:
        return None
    total, all_slow = sum(durations), slow
    now, usual = sum(durations[index] for index in slow), sum(baseline.usual[index] for index in slow)
    position: int | None = max(slow, key=lambda index: durations[index] - baseline.usual[index])
    if position is not None and durations[position] - baseline.usual[position] >= 0.9 * (now - usual):
        now, usual, slow = durations[position], baseline.usual[position], [position]
    else:
        position = None
    if now - usual < _SMALLEST_LOSS:
        return None
    return Excess(
        name,
        now / usual,
        usual / 1e6,
        (now - usual) / 1e6,
        slow_calls=len(slow),
        position=position,
        slow_positions=all_slow,
        operator_lost=(total - baseline.total) / 1e6,
    )


def _compare_whole(
    step: EngineStep,
    shape: ShapeBaselines,
    machine: float,
    trigger: float,
    found: dict[str, list[Excess]],
    suspect: bool,
) -> None:
    if step.microseconds is None or shape.traced_steps == 1:
        return
    baseline = shape.step = shape.step or Baseline()
    if baseline.usual:
        # What single operators lost is theirs to answer for.
        rest = step.microseconds - 1e6 * sum(excess.lost for excesses in found.values() for excess in excesses)
        ratio = max(rest / baseline.total, machine)
        lost = max(rest - baseline.total, 0) / 1e6
        slow = ratio >= trigger
        found[WHOLE_STEP] = [Excess(WHOLE_STEP, ratio, baseline.total / 1e6, lost, operator_lost=lost)] * slow
    if not suspect:
        baseline.learn([step.microseconds])


def _larger_input(
    totals: dict[str, Tally], usual: ShapeBaselines | None, trigger: float, per_call: bool
) -> Excess | None:
    """Much grows with the input. Of what lost most, the usually heaviest is named: that does not vary by step."""
    known = usual.totals() if usual else {}
    excesses = []
    for name, tally in totals.items():
        if usual and name in known:
            now, before = tally.longest if per_call else tally.seconds, known[name][per_call] / 1e6
            if now >= trigger * before and now - before >= 0.001:
                lost = now - before
                excesses.append(Excess(name, now / before, before, lost, operator_lost=lost, usual_shape=usual.shape))
    if not excesses:
        return None
    most = max(excess.lost for excess in excesses)
    worst = max((excess for excess in excesses if excess.lost >= most / 4), key=lambda excess: excess.baseline)
    return next((other for other in excesses if other.operator == family_of(worst.operator)), worst)


def _place(excess: Excess, step: Step) -> None:
    excess.step, excess.phase, excess.shape = step.number, step.phase, step.shape


def compare_untraced(
    totals: dict[str, Tally], steps: Sequence[Step], phase: PhaseBaselines, trigger: float
) -> Comparison:
    """Judges each operator's longest call."""
    largest = max(steps, key=lambda step: step.size)
    if phase.is_oversized(largest, trigger / 2):
        larger = _larger_input(totals, phase.usual(), trigger, per_call=True)
        if larger:
            _place(larger, largest)
            return Comparison({}, larger=larger, suspicious=True)
    by_shape: dict[str, list[Step]] = {}
    for step in steps:
        by_shape.setdefault(step.shape, []).append(step)
    expected: dict[str, float] = {}
    longest: dict[str, float] = {}
    for alike in by_shape.values():
        known = phase.of(alike[0]).totals()
        if not known and 2 * alike[0].size > phase.usual_input[0]:
            return Comparison({}, suspicious=len(alike) > 1)
        for name, (total, call) in known.items():
            expected[name] = expected.get(name, 0) + total * len(alike)
            longest[name] = max(longest.get(name, 0), call)
    found: dict[str, list[Excess]] = {}
    suspicious = False
    for name, tally in totals.items():
        if expected.get(name, 0) < _SMALLEST_UNTRACED * len(steps):
            continue
        excesses = found.setdefault(family_of(name), [])
        usual = longest[name] / 1e6
        suspicious |= tally.seconds > 1.4 * expected[name] / 1e6
        if tally.longest >= trigger * usual:
            lost = tally.longest - usual
            excesses.append(Excess(name, tally.longest / usual, usual, lost, operator_lost=lost))
            _place(excesses[-1], largest)
            excesses[-1].step = steps[-1].number
    return Comparison(found, suspicious=suspicious)

"""Sorts single slow calls into their steps, and says which operator spiked in each."""

from __future__ import annotations

from typing import Dict, Iterable, Iterator, List, Mapping, NamedTuple, Optional

from ...model.kinds import family_of
from ...model.timings import SlowCall
from ...model.window import Step
from .baselines import Baseline, Baselines
from .comparing import Comparison
from .lasting import Streak
from .losses import Loss, grouped
from .recent_steps import RecentSteps

_LONGEST_WAIT = 15.0  # of a slow call, for its step
_STEPS_A_SECOND = 10  # where there are none, for telling how far apart spikes are


class _Held(NamedTuple):
    time: float
    call: SlowCall
    baseline: Baseline
    is_larger: bool  # its input is rare and far larger, and `baseline` is that of the usual one


class SlowStep(NamedTuple):
    number: int
    step: Optional[Step]
    end: int
    families: Dict[str, List[Loss]]
    is_larger: bool


class SlowSteps:
    """A slow call is held until its step is known, and it is clear that it begins no lasting slowdown."""

    def __init__(self) -> None:
        self._held: List[_Held] = []

    def hold(self, calls: Iterable[SlowCall], baselines: Baselines, steps: int, now: float) -> None:
        """`steps` are those so far. A first call is warm-up, unless its input is far larger."""
        for call in (call for call in calls if call.use.key in baselines.by_use):
            usual = baselines.usual_beside(call.use, steps)
            if usual or not call.is_first:
                self._held.append(_Held(now, call, usual or baselines.by_use[call.use.key], bool(usual)))

    def release(
        self, recent: RecentSteps, streaks: Mapping[str, Streak], steps: int, latest: Comparison, now: float
    ) -> Iterator[SlowStep]:
        held, self._held = self._held, []
        by_step: Dict[int, tuple[Optional[Step], list[_Held]]] = {}
        for one in held:
            step, streak = recent.after(one.call.mark), streaks.get(family_of(one.call.use.place.operator))
            if streak or (steps and not step and now - one.time < _LONGEST_WAIT):
                self._held += [one] * (now - one.time < _LONGEST_WAIT and not (streak and streak.verdict))
            elif one.baseline.usual and _stands_out(one, latest):
                number = step.number if step else steps + round(_STEPS_A_SECOND * one.time)
                by_step.setdefault(number, (step, []))[1].append(one)
        for number, (step, calls) in sorted(by_step.items()):
            families = grouped(map(_loss, calls), lambda loss: family_of(loss.use.place.operator))
            end = max(one.call.end for one in calls)
            yield SlowStep(number, step, end, families, any(one.is_larger for one in calls))


def _level(baseline: Baseline) -> float:
    """A spike must stand out from a slower step too."""
    return max(baseline.usual, baseline.latest)


def _stands_out(held: _Held, latest: Comparison) -> bool:
    """And from a device that has become slow throughout."""
    place = held.call.use.place
    machine = latest.machine(place.device, family_of(place.operator))
    return held.call.seconds > latest.trigger * max(_level(held.baseline), machine * held.baseline.usual)


def _loss(held: _Held) -> Loss:
    use, baseline = held.call.use, held.baseline
    changes = {**baseline.changes_in(use), **({"shape": [baseline.shape, use.shape]} if held.is_larger else {})}
    return Loss(use, 1, held.call.seconds, _level(baseline), changes)

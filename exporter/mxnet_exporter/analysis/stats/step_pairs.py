"""For each anomaly, a slow step and a healthy one to hold it against."""

from __future__ import annotations

from typing import Iterable, Mapping, NamedTuple, Optional, Sequence

from ...model.kinds import family_of
from .engine_steps import EngineStep

_MOST_CALLS = 40_000  # in all pairs together
_MOST_STEP_PAIRS, _MOST_HEALTHY = 50, 4
_AS_FAST = 1.05
_HEALTHY_MICROSECONDS = 600_000_000  # after which any calm step replaces a faster one


class StepPair(NamedTuple):
    slow: Optional[EngineStep]  # None until one has been traced
    healthy: Optional[EngineStep]
    phase: Optional[str]
    operator: Optional[str]
    least_microseconds: float  # that the operator takes in a slow step, or else the step itself

    def fits(self, step: EngineStep) -> bool:
        return self.phase in (None, step.step.phase) and _time_in(step, self.operator) >= self.least_microseconds


class StepPairs:
    def __init__(self) -> None:
        self.by_number: Mapping[int, StepPair] = {}  # replaced, never changed
        self._healthy: dict[tuple[str, str], EngineStep] = {}

    def note_calm(self, steps: Sequence[EngineStep]) -> None:
        """A fault's first steps come before the detector doubts, so a slower step does not replace a faster one."""
        step = sorted(steps, key=_length)[len(steps) // 2]
        key = step.step.phase, step.step.shape
        old = self._healthy.pop(key, step)
        is_newer = _length(step) <= _AS_FAST * _length(old) or step.end - old.end > _HEALTHY_MICROSECONDS
        self._healthy = dict([*self._healthy.items(), (key, step if is_newer else old)][-_MOST_HEALTHY:])

    def forget_healthy(self) -> None:
        self._healthy = {}

    def open(
        self,
        number: int,
        phase: str | None,
        shape: str | None,
        operator: str | None,
        usual: float = 0.0,
        lost: float = 0.0,
    ) -> None:
        """`usual` and `lost` are seconds. The first may be of one call among many of the operator's."""
        alike = [step for key, step in self._healthy.items() if phase in (None, key[0])]
        healthy = next((step for step in alike if step.step.shape == shape), alike[-1] if alike else None)
        in_healthy = _time_in(healthy, operator) if healthy and operator else 0
        least = max(1e6 * usual, in_healthy) + 1e6 * lost / 2
        self._keep({**self.by_number, number: StepPair(None, healthy, phase, operator, least)})

    def offer(self, steps: Iterable[EngineStep]) -> None:
        """A pair that still lacks its slow step takes the first that fits."""
        waiting = {number: one for number, one in self.by_number.items() if one.slow is None}
        for step in steps if waiting else ():
            for number in [number for number, one in waiting.items() if one.fits(step)]:
                self._keep({**self.by_number, number: waiting.pop(number)._replace(slow=step)})

    def _keep(self, step_pairs: dict[int, StepPair]) -> None:
        def calls() -> int:
            steps = {id(step): step for one in step_pairs.values() for step in (one.slow, one.healthy) if step}
            return sum(len(step.calls) for step in steps.values())

        while len(step_pairs) > 1 and (len(step_pairs) > _MOST_STEP_PAIRS or calls() > _MOST_CALLS):
            del step_pairs[min(step_pairs)]
        self.by_number = step_pairs


def _length(step: EngineStep) -> int:
    return step.end - step.start


def _time_in(step: EngineStep, operator: str | None) -> int:
    family = operator and family_of(operator)
    return sum(call.duration for call in step.calls if family_of(call.name) == family) if family else _length(step)

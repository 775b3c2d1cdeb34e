"""The verdict on a phase's whole step: when its pace is slow enough for one, and where it grew."""

from __future__ import annotations

from typing import Container, Dict, Iterable, Optional

from msgspec import Struct, structs

from ...model.kinds import family_of
from ...model.report import DRIFT, LASTING
from . import numbers
from .losses import Loss, add_up, excess_of, grouped, lost_by_device, lost_in, lost_side_by_side
from .pace import Pace
from .verdicts import IN_ALL, IN_DEVICE, IN_INPUT, IN_SOME, OUTSIDE, Bar, Excess, Verdict

_MOST_NAMED = 3


def typical_ratio(sums: Iterable[tuple[float, float]]) -> float:
    """Of time over usual time: the median, weighted by the latter."""
    ordered = sorted(((now / usual, usual) for now, usual in sums if usual))
    left = sum(usual for _, usual in ordered) / 2
    for ratio, usual in ordered:
        left -= usual
        if left <= 0:
            return ratio
    return 1.0


class WholeStep(Struct):
    pace: Pace
    steps: int = 0
    was_alone: bool = False  # its last step followed another phase's. If the next does too, that is the loop's rhythm.
    verdict: Optional[Verdict] = None
    # Since the pace has been slow:
    calm_at: float = 0.0
    losses: Dict[int, Loss] = {}  # of every place
    slow_steps: int = 0

    def add_calls(self, losses: Iterable[Loss], steps: int) -> None:
        add_up(losses, self.losses)
        self.slow_steps += steps

    def decide(self, now: float, bar: Bar, blamed: Container[str], starved: float) -> Optional[Verdict]:
        """After each block. The operators that are `blamed` answer for the time that they lose."""
        pace, verdict = self.pace, self.verdict
        if not pace.score or (verdict and pace.score < numbers.DRIFT_SCORE / 2):
            self._start_again(now)
        if not pace.rises or (not self.verdict and pace.score < numbers.DRIFT_SCORE):
            return None
        pace.score, rise = min(pace.score, numbers.DRIFT_SCORE), pace.typical_rise(numbers.SAMPLES)
        answered = lost_in(one for one in self.losses.values() if family_of(one.use.place.operator) in blamed)
        if 4 * answered > rise.lost * self.slow_steps * (1 - starved) and not rise.part:
            self._start_again(now)
            return None
        machine = typical_ratio((one.seconds, one.usual) for one in self.losses.values())
        if not verdict and rise.ratio < min(numbers.MACHINE_SWING, numbers.HEADROOM * machine / (1 - starved)):
            return None
        lenience = numbers.LENIENCE if verdict and verdict.pattern == LASTING else 1
        pattern = LASTING if rise.ratio >= bar.trigger * lenience and rise.part != IN_INPUT else DRIFT
        if verdict and verdict.pattern == pattern:
            whole = pace.typical_rise()
            verdict.excess = structs.replace(
                verdict.excess, ratio=whole.ratio, baseline=whole.baseline, lost=whole.lost
            )
            return None
        pace.rises = pace.rises[-numbers.SAMPLES :] if verdict else pace.rises
        self.verdict = Verdict(pattern, self._explained(pace.typical_rise(), machine, starved), now)
        return self.verdict

    def _start_again(self, now: float) -> None:
        self.verdict, self.losses, self.slow_steps, self.calm_at = None, {}, 0, now
        self.pace.start_again()

    def _explained(self, rise: Excess, machine: float, starved: float) -> Excess:
        losses, steps = self.losses.values(), self.slow_steps
        if rise.part or not (losses and steps):
            return rise
        gains = lost_by_device(losses)
        device, least = max(gains, key=gains.__getitem__), sum(gains.values()) / 5
        families = sorted(grouped(losses, lambda one: family_of(one.use.place.operator)).values(), key=lost_in)
        grown = [_gain(own, steps) for own in families[: -_MOST_NAMED - 1 : -1] if lost_in(own) > max(least, 0)]
        others = [gain for other, gain in gains.items() if other != device and other.startswith("gpu")]
        if gains[device] < rise.lost * steps * (1 - starved) / 3:
            return structs.replace(rise, part=OUTSIDE)
        if others and max(others) < gains[device] / 3:
            return structs.replace(rise, part=IN_DEVICE, device=device, grown=grown)
        return structs.replace(rise, part=IN_SOME if grown and machine < rise.ratio**0.5 else IN_ALL, grown=grown)


def _gain(losses: list[Loss], steps: int) -> Excess:
    """Only the places that have a fair part in it are counted as its layers."""
    most = max(loss.lost for loss in losses)
    excess = excess_of([loss for loss in losses if loss.lost > most / 5], steps)
    return structs.replace(excess, lost=lost_side_by_side(losses) / steps)

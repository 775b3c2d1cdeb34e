"""The verdict on a phase's whole step: when its pace is slow enough for one, and where the traces say it grew."""

from __future__ import annotations

from collections import Counter
from statistics import median
from typing import Collection, Dict, List, Optional

from msgspec import Struct, structs

from ...model.kinds import family_of
from ...model.report import DRIFT, LASTING
from ..stats.engine_steps import EngineStep
from . import numbers
from .comparing import Pair, combined
from .pace import Pace
from .verdicts import IN_ALL, IN_DEVICE, IN_INPUT, IN_SOME, OUTSIDE, Bar, Event, Excess, Verdict

_MOST_NAMED = 3


class Breakdown(Struct):
    """Of one slow step that was traced."""

    lost: float
    by_device: Dict[str, float]  # seconds of work gained
    grown: List[Excess]  # the families that gained most
    machine: float  # the median operator's ratio
    starved: float


class WholeStep(Struct):
    pace: Pace
    verdict: Optional[Verdict] = None
    breakdowns: List[Breakdown] = []

    def needs_steps(self) -> bool:
        is_plain = bool(self.pace.rises) and bool(self.pace.typical_rise().part)
        return self.pace.score > numbers.DRIFT_SCORE / 4 and len(self.breakdowns) < numbers.SAMPLES and not is_plain

    def add_traced(self, step: EngineStep, pairs: list[Pair]) -> None:
        usual, known = self.pace.usual_seconds(step.step), [pair for pair in pairs if pair.usual]
        seconds = (step.microseconds or 0) / 1e6
        if not (self.pace.score and usual and known and seconds > numbers.DRIFT * usual):
            return
        by_device: dict[str, float] = {}
        families: dict[str, list[Excess]] = {}
        for pair in pairs:
            by_device[pair.device] = by_device.get(pair.device, 0.0) + (pair.work - pair.usual_work) / 1e6
            if pair.work > pair.usual_work:
                families.setdefault(family_of(pair.name), []).append(_gain(pair))
        grown = sorted(map(combined, families.values()), key=lambda excess: -excess.lost)[:_MOST_NAMED]
        machine = median(pair.work / pair.usual_work for pair in known)
        breakdown = Breakdown(seconds - usual, by_device, grown, machine, step.starved)
        self.breakdowns = [*self.breakdowns[-numbers.SAMPLES :], breakdown]

    def decide(self, now: float, bar: Bar, blamed: Collection[str], suspects: Collection[str]) -> Optional[Event]:
        """After each block. An operator that has a verdict of its own answers for the time that it loses."""
        pace, verdict = self.pace, self.verdict
        if not pace.score or (verdict and pace.score < numbers.DRIFT_SCORE / 2):
            self.verdict, self.breakdowns = None, []
            pace.start_again()
        if not pace.rises or (not verdict and pace.score < numbers.DRIFT_SCORE):
            return None
        rise = self._explained(pace.typical_rise())
        if self._is_answered_by(blamed, rise):
            self.verdict = None
            pace.start_again()
            return None
        is_starved = median([one.starved for one in self.breakdowns] or [0.0]) > numbers.STARVED
        is_in_doubt = not rise.part or is_starved or self._is_answered_by(suspects, rise)
        if not verdict and is_in_doubt and pace.score < 2 * numbers.DRIFT_SCORE:
            return None
        is_machine = rise.ratio < min(numbers.MACHINE_SWING, numbers.HEADROOM * self._machine)
        pace.score = min(pace.score, numbers.DRIFT_SCORE * (1 if verdict or not is_machine else 2))
        return None if is_machine and not verdict else self._stand(rise, now, bar)

    def _is_answered_by(self, families: Collection[str], rise: Excess) -> bool:
        """Whether these operators lose much of what the traced steps do. With no trace, they may."""
        shares = [
            sum(one.lost for one in breakdown.grown if family_of(one.operator) in families) / breakdown.lost
            for breakdown in self.breakdowns
        ]
        return 3 * median(shares) > 1 if shares else bool(families) and not (rise.part or self.verdict)

    def _stand(self, rise: Excess, now: float, bar: Bar) -> Optional[Event]:
        verdict = self.verdict
        lenience = numbers.LENIENCE if verdict and verdict.pattern == LASTING else 1
        pattern = LASTING if rise.ratio >= bar.trigger * lenience and rise.part != IN_INPUT else DRIFT
        if verdict is None or verdict.pattern != pattern:
            self.verdict = Verdict(pattern, rise, now)
            return Event(pattern, rise)
        verdict.follow(rise)
        if not verdict.excess.part:
            verdict.excess = structs.replace(verdict.excess, part=rise.part, device=rise.device, grown=rise.grown)
        return None

    @property
    def _machine(self) -> float:
        return median([breakdown.machine for breakdown in self.breakdowns] or [0.0])

    def _explained(self, rise: Excess) -> Excess:
        if rise.part or len(self.breakdowns) < 2:
            return rise
        devices = {device for breakdown in self.breakdowns for device in breakdown.by_device}
        gains = {device: median(one.by_device.get(device, 0.0) for one in self.breakdowns) for device in devices}
        device = max(gains, key=gains.__getitem__)
        others = [gain for other, gain in gains.items() if other != device and other.startswith("gpu")]
        grown = [excess for excess in self._grown() if excess.lost > sum(gains.values()) / 5]
        if self._machine > rise.ratio**0.5:
            return structs.replace(rise, part=IN_ALL, grown=grown)
        if gains[device] < rise.lost / 3:
            return structs.replace(rise, part=OUTSIDE)
        is_one_device = bool(others) and max(others) < gains[device] / 3
        part = IN_DEVICE if is_one_device else IN_SOME if grown else IN_ALL
        return structs.replace(rise, part=part, device=device if is_one_device else None, grown=grown)

    def _grown(self) -> list[Excess]:
        """The median gain of each family that gained in most of the steps."""
        gains = sorted((one for breakdown in self.breakdowns for one in breakdown.grown), key=lambda one: one.lost)
        counts = Counter(family_of(one.operator) for one in gains)
        common = (family for family, count in counts.items() if 2 * count > len(self.breakdowns))
        found = ([one for one in gains if family_of(one.operator) == family][counts[family] // 2] for family in common)
        return sorted(found, key=lambda excess: -excess.lost)


def _gain(pair: Pair) -> Excess:
    before, lost = max(pair.usual_work, 1.0) / 1e6, (pair.work - pair.usual_work) / 1e6
    excess = Excess(pair.name, 1 + lost / before, before, lost, pair.device or None, positions=pair.calls)
    if pair.usual and not pair.usual.is_lumped:
        losses = [now - usual for now, usual in zip(pair.durations, pair.usual.usual)]
        excess.position = losses.index(max(losses)) if max(losses) > 0.75 * 1e6 * lost else None
    return excess

"""Tells an operator that spikes now and then from a machine that hiccups."""

from __future__ import annotations

from math import comb
from typing import Dict, List, Optional

from msgspec import Struct, structs

from ...model.report import INTERMITTENT, LARGER_INPUT, SPIKE
from ...model.window import TRAIN
from . import numbers
from .verdicts import Event, Excess, Verdict

_MOST_RECENT, _LONGEST_QUIET = 200, 86400.0


class _Spike(Struct, array_like=True):
    time: float
    judged_step: int
    family: str
    lost: float
    unexplained: float
    share: float


class Spikes(Struct):
    """The tables are by family."""

    intermittent: Dict[str, Verdict] = {}
    larger: Dict[str, Verdict] = {}
    certain: Dict[str, List[float]] = {}  # the times of the last few that were beyond doubt
    recent: List[_Spike] = []
    suspected_at: Optional[float] = None

    def needs_steps(self, now: float) -> bool:
        return self.suspected_at is not None and now - self.suspected_at < numbers.UNSEEN / 4 and not self.intermittent

    def add(self, family: str, excess: Excess, now: float, judged_step: int) -> Event | None:
        """An event, unless this one is put down to noise."""
        spike = _Spike(now, judged_step, family, excess.lost, excess.unexplained, excess.share)
        self.recent = [*(other for other in self.recent[-_MOST_RECENT:] if now - other.time < numbers.QUIET), spike]
        others = [other for other in self.recent if other.family == family or other.family not in self.intermittent]
        chance, was_standing = _chance(spike, others), family in self.intermittent
        if not was_standing and chance < numbers.LEAST_SHARE / 2:
            self.suspected_at = now
        is_certain, times = excess.phase == TRAIN and _stands_out(spike, others), self.certain.get(family, [])
        if is_certain:
            times = self.certain[family] = [*times, now][-numbers.RARE_SPIKES :]
        elif chance > numbers.CHANCE:
            return None
        if was_standing or not is_certain or len(times) == numbers.RARE_SPIKES:
            gap = max((later - earlier for earlier, later in zip(times, times[1:])), default=0.0)
            _stand(self.intermittent, family, Verdict(INTERMITTENT, excess, now), gap)
        return Event(INTERMITTENT if family in self.intermittent and not was_standing else SPIKE, excess)

    def add_larger(self, family: str, excess: Excess, now: float) -> None:
        """A larger input is one verdict, which keeps its operator, however many of them grew."""
        standing, verdict = next(iter(self.larger.items()), (family, None))
        kept = verdict.excess if verdict and standing != family else excess
        _stand(self.larger, standing, Verdict(LARGER_INPUT, kept, now))

    def forget(self, family: str) -> None:
        for table in (self.intermittent, self.larger, self.certain):
            table.pop(family, None)
        self.recent = [spike for spike in self.recent if spike.family != family]

    def expire(self, now: float) -> None:
        for table in (self.intermittent, self.larger):
            for family in [family for family, verdict in table.items() if now > (verdict.until or 0)]:
                if table.pop(family).pattern == INTERMITTENT:
                    self.certain.pop(family, None)


def _stands_out(spike: _Spike, recent: list[_Spike]) -> bool:
    """Too large for the scheduler to explain. One other operator's spike may be a fault; two speak of the machine."""
    rivals = {other.family for other in recent if 2 * other.unexplained > spike.unexplained} - {spike.family}
    return spike.unexplained >= max(numbers.LONGEST_HICCUP, spike.lost / 2) and len(rivals) < 2


def _chance(spike: _Spike, recent: list[_Spike]) -> float:
    """Stalls strike operators in proportion to their time. This is a binomial test of those of about this size."""
    alike = [other for other in recent if spike.lost / 2 < other.lost and other.unexplained > other.lost / 2]
    if spike.lost < numbers.LONGEST_HICCUP:
        alike = [other for other in alike if spike.judged_step - other.judged_step < numbers.FREQUENT_STEPS]
    bursts = {(other.family, int(other.time)) for other in alike}  # one disturbance may last several steps
    own, count = sum(family == spike.family for family, _ in bursts), len(bursts)
    share = min(max(spike.share, numbers.LEAST_SHARE), 1.0)
    tail = (comb(count, hits) * share**hits * (1 - share) ** (count - hits) for hits in range(own, count + 1))
    return sum(tail) if 2 * own > count else 1.0


def _stand(table: dict[str, Verdict], family: str, verdict: Verdict, gap: float = 0.0) -> None:
    """Stands well past the next spike that is due, so that one fault notifies once."""
    earlier = table.get(family)
    if earlier:
        gap = max(gap, verdict.since - earlier.since)
        earlier.follow(structs.replace(verdict.excess, operator=earlier.excess.operator))
        verdict.excess = earlier.excess
    verdict.until = verdict.since + min(max(numbers.QUIET, 3 * gap), _LONGEST_QUIET)
    table[family] = verdict

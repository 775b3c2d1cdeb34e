"""Tells an operator that spikes now and then from a machine that hiccups."""

from __future__ import annotations

from statistics import median_low
from typing import Dict, List, Tuple

from msgspec import Struct, structs

from ..model.report import INTERMITTENT, LARGER_INPUT, SPIKE
from .excess import Excess
from .verdicts import HEAVY_SECONDS, Bar, Event, Verdict

_CERTAIN_LOSS = 0.004
_CERTAIN_SPIKES = 3
_FREQUENT_SPIKES, _FREQUENT_STEPS = 6, 120
_RECENT_SECONDS, _HICCUP_MEMORY_SECONDS = 300.0, 3600.0
_QUIET_SECONDS, _LONGEST_QUIET_SECONDS = 600.0, 86400.0


class _Spike(Struct):
    time: float
    judged_step: int
    family: str
    excess: Excess


class Spikes(Struct):
    """The tables are by family."""

    bar: Bar
    intermittent: Dict[str, Verdict] = {}
    larger: Dict[str, Verdict] = {}
    _certain_times: Dict[str, List[float]] = {}
    _worst_hiccups: Dict[str, Tuple[float, float]] = {}  # loss and time
    _recent: List[_Spike] = []

    def add(self, family: str, excess: Excess, now: float, judged_step: int) -> Event | None:
        """An event, unless this one is put down to noise."""
        if not self.bar.is_grave(excess):
            return None
        spike = _Spike(now, judged_step, family, excess)
        self._recent = [*(other for other in self._recent[-400:] if now - other.time < _RECENT_SECONDS), spike]
        self._worst_hiccups[family] = max(self._worst_hiccups.get(family, (0.0, now)), (excess.unexplained, now))
        if excess.baseline < HEAVY_SECONDS:
            return None
        certain, times = self._stands_out(spike), self._certain_times.setdefault(family, [])
        if certain:
            times[:] = [*times, now][-_CERTAIN_SPIKES:]
        elif not self._is_frequent(spike):
            return None
        standing = family in self.intermittent
        if standing or not certain or len(times) == _CERTAIN_SPIKES:
            gap = max((later - earlier for earlier, later in zip(times, times[1:])), default=0.0)
            _stand(self.intermittent, family, Verdict(INTERMITTENT, excess, now), gap)
        return Event(INTERMITTENT if family in self.intermittent and not standing else SPIKE, excess)

    def add_larger(self, family: str, excess: Excess, now: float) -> None:
        """A larger input is one verdict, which keeps its operator, however many of them grew."""
        standing, verdict = next(iter(self.larger.items()), (family, None))
        kept = verdict.excess if verdict and standing != family else excess
        _stand(self.larger, standing, Verdict(LARGER_INPUT, kept, now))

    def _stands_out(self, spike: _Spike) -> bool:
        """Too large for the scheduler to explain, and for what the other operators suffer."""
        recent = max((other.excess.unexplained for other in self._others(spike)), default=0.0)
        # One other operator's spike may be a fault of its own; two speak of the machine.
        earlier = sorted(loss for family, (loss, _) in self._worst_hiccups.items() if family != spike.family)[-2:-1]
        floor = max(_CERTAIN_LOSS, 2 * max([recent, *earlier]), (self.bar.trigger - 1) * spike.excess.baseline)
        return spike.excess.unexplained >= floor

    def _is_frequent(self, spike: _Spike) -> bool:
        """Recurs often in traced steps, with a loss that the scheduler cannot explain."""
        since = spike.judged_step - _FREQUENT_STEPS
        own = [other.excess for other in self._recent if other.family == spike.family and other.judged_step > since]
        losses = [
            excess.unexplained
            for excess in own
            if excess.end is not None
            and excess.baseline >= HEAVY_SECONDS
            and excess.unexplained > (self.bar.trigger - 1) * excess.baseline
        ]
        if len(losses) < _FREQUENT_SPIKES:
            return False
        size = median_low(losses)
        rivals = (other.judged_step > since and other.excess.unexplained > size / 2 for other in self._others(spike))
        return 2 * sum(rivals) <= len(losses)

    def _others(self, spike: _Spike) -> list[_Spike]:
        return [other for other in self._recent if other.family not in (spike.family, *self.intermittent)]

    def forget(self, family: str) -> None:
        for table in (self.intermittent, self.larger, self._certain_times):
            table.pop(family, None)

    def expire(self, now: float) -> None:
        hiccups = self._worst_hiccups.items()
        self._worst_hiccups = {family: worst for family, worst in hiccups if now - worst[1] < _HICCUP_MEMORY_SECONDS}
        for table in (self.intermittent, self.larger):
            for family in [family for family, verdict in table.items() if now > (verdict.until or 0)]:
                if table.pop(family).pattern == INTERMITTENT:
                    self._certain_times.pop(family, None)


def _stand(table: dict[str, Verdict], family: str, verdict: Verdict, gap: float = 0.0) -> None:
    """Stands well past the next spike that is due, so that one fault notifies once."""
    earlier = table.get(family)
    if earlier:
        gap = max(gap, verdict.since - earlier.since)
        verdict.excess = structs.replace(verdict.excess, operator=earlier.excess.operator)
    verdict.until = verdict.since + min(max(_QUIET_SECONDS, 3 * gap), _LONGEST_QUIET_SECONDS)
    table[family] = verdict

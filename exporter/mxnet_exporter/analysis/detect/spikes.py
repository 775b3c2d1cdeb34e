"""Tells an operator that spikes now and then from a machine that hiccups."""

from __future__ import annotations

from typing import Dict, List, Optional, Tuple

from msgspec import Struct, structs

from ...model.report import INTERMITTENT, LARGER_INPUT, SPIKE
from . import numbers
from .verdicts import Excess, Verdict

_MOST_RECENT, _LONGEST_QUIET = 500, 86400.0


class Series(Struct):
    """The spikes of one operator and its gradient."""

    large: List[float] = []  # the times of the last few that were beyond doubt
    since: float = 0.0  # this and the next are of those that have lately kept coming
    count: int = 0
    step: int = 0  # of the latest
    slow_step: int = -2  # the latest with a slow call
    verdict: Optional[Verdict] = None


class Spikes(Struct):
    patience: float
    series: Dict[str, Series] = {}  # by family
    recent: List[Tuple[float, str, float]] = []  # time, family and loss, of any size
    larger: Optional[Verdict] = None  # one verdict, however many operators grew
    larger_step: int = -2

    def begins_at(self, family: str, step: int) -> bool:
        """For each step in which it has a slow call. Such steps in a row are one spike."""
        series = self.series.setdefault(family, Series())
        before, series.slow_step = series.slow_step, step
        return step > before + 1 or step < before

    def add_noise(self, family: str, lost: float, now: float) -> None:
        self.recent.append((now, family, lost))
        del self.recent[:-_MOST_RECENT]

    def add(self, family: str, excess: Excess, step: int, now: float, wait: float) -> Optional[Verdict]:
        """Returns what is to be listed, unless this one is put down to noise. `wait` is one that may explain it."""
        series = self.series[family]
        if step - series.step > numbers.FREQUENT_STEPS or not series.count:
            series.since, series.count = now, 0
        series.step, series.count = step, series.count + (wait <= numbers.BUSY)
        known = {family, *self.verdicts()}
        rivals = [(time, of) for time, of, lost in self.recent if 2 * lost > excess.lost and of not in known]
        since = min([now - numbers.QUIET, *series.large[1 - numbers.LARGE_SPIKES :]])
        is_alone = len({of for time, of in rivals if time > since}) < numbers.RIVALS
        is_large = excess.lost >= numbers.LARGE_SPIKE and is_alone and not wait
        is_frequent = (
            series.count >= max(numbers.FREQUENT_SPIKES, sum(time >= series.since for time, _ in rivals))
            and now - series.since >= self.patience
        )
        if is_large:
            series.large = [*(time for time in series.large if now - time < _LONGEST_QUIET), now][
                -numbers.LARGE_SPIKES :
            ]
        elif not is_frequent:
            return None
        if series.verdict:
            _extend(series.verdict, excess, now, series.large)
        elif is_frequent or len(series.large) == numbers.LARGE_SPIKES:
            series.verdict = Verdict(INTERMITTENT, excess, now, _until(now, series.large))
            return series.verdict
        return Verdict(SPIKE, excess, now)

    def add_larger(self, excess: Excess, step: int, now: float) -> Optional[Verdict]:
        """Larger inputs in a row are one event. However long they last, they are information and no fault."""
        goes_on, self.larger_step = 0 <= step - self.larger_step <= 1, step
        if not self.larger:
            self.larger = Verdict(LARGER_INPUT, excess, now, _until(now, []))
            return self.larger
        _extend(self.larger, excess, now, [], not goes_on)
        return None if goes_on else Verdict(LARGER_INPUT, excess, now)

    def expire(self, now: float) -> None:
        for family, verdict in self.verdicts().items():
            if now > (verdict.until or 0):
                del self.series[family]
        if self.larger and now > (self.larger.until or 0):
            self.larger = None

    def verdicts(self) -> dict[str, Verdict]:
        return {family: series.verdict for family, series in self.series.items() if series.verdict}


def _until(now: float, times: list[float]) -> float:
    """Well past the next spike that is due, so that one fault notifies once."""
    gap = max((later - earlier for earlier, later in zip(times, times[1:])), default=0.0)
    return now + min(max(numbers.QUIET, 3 * gap), _LONGEST_QUIET)


def _extend(verdict: Verdict, excess: Excess, now: float, times: list[float], counts: bool = True) -> None:
    old, verdict.until = verdict.excess, _until(now, times)
    if counts and (excess.operator, excess.layer) == (old.operator, old.layer):
        verdict.times += 1
        baseline, slow, lost = (
            before + (new - before) / verdict.times
            for before, new in zip(*((one.baseline, one.baseline * one.ratio, one.lost) for one in (old, excess)))
        )
        verdict.excess = structs.replace(old, ratio=slow / baseline, baseline=baseline, lost=lost)

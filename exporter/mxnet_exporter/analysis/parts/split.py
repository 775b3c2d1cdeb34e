"""Splits a stretch of the loop's time. It is pure.

The spans cut the time into pieces whose lengths are exact. Like pieces form a stratum, and each stratum's time is
shared among the samples that fell in it. So a sample says what a piece was for, and never how long it took.
"""

from __future__ import annotations

from collections import defaultdict, deque
from itertools import chain
from math import inf
from typing import Hashable, Iterable, NamedTuple, Sequence, Tuple

from msgspec.structs import replace

from ...model.vitals import DATA, DISPATCH, ENGINE, GC, IN_A_NETWORK, JUST_BEFORE, PYTHON, UNKNOWN, Use
from ..steps.spans import Backward, Fetch, Forward, Read, Span, Update

_SHORT, _LONG = 0.002, 0.05  # gaps of unlike lengths seldom hold the same work
_MOST_HELD = 100_000
_TOLERATED_UNKNOWN = 0.02
_REMEMBERED = 12  # samples of each stratum, for a stretch in which it gets none
_TIMED: dict[Hashable, Use] = {
    Fetch: Use(DATA),
    Read: Use(ENGINE),
    **dict.fromkeys((Forward, Backward, Update), Use(DISPATCH, manner=IN_A_NETWORK)),
}
_Stratum = Tuple[type, int]  # a kind of span, and 0 for itself or the class of length of the gap before it


class Seen(NamedTuple):
    time: float
    use: Use


class Splitter:
    def __init__(self) -> None:
        self.spans: deque[Span] = deque(maxlen=_MOST_HELD)
        self.seen: deque[Seen] = deque(maxlen=_MOST_HELD)
        self.collections: deque[tuple[float, float]] = deque(maxlen=_MOST_HELD)
        self._untimed_share, self._unknown_share = 1.0, 0.0  # recent; the first is of the time between the spans
        self._memory: defaultdict[_Stratum, deque[Use]] = defaultdict(lambda: deque(maxlen=_REMEMBERED))

    @property
    def need(self) -> float:
        """For samples, from 0 to 1. It falls where spans explain most of the time, once the rest has been seen."""
        return min(2 * self._untimed_share + self._unknown_share / _TOLERATED_UNKNOWN + 1e-3, 1.0)

    def split(self, start: float, end: float) -> dict[Use, float]:
        """The seconds add up to the stretch. Stretches must come in order."""
        seconds: defaultdict[_Stratum, float] = defaultdict(float)
        samples: defaultdict[_Stratum, list[Use]] = defaultdict(list)
        spent: defaultdict[Use, float] = defaultdict(float)
        self._settle(start, (Span, 0), defaultdict(float), defaultdict(list), defaultdict(float))
        now, spans, event = start, self.spans, self._next_event()
        while now < end:
            span = spans.popleft() if spans and spans[0].start < end else Span(0, end, end)
            kind, gap, finish = type(span), span.start - now, min(span.end, end)
            if gap > 0:
                stratum, now = (kind, 1 if gap < _SHORT else 2 if gap < _LONG else 3), span.start
                seconds[stratum] += gap
                if event < now:
                    event = self._settle(now, stratum, seconds, samples, spent)
            if finish > now:
                seconds[kind, 0] += finish - now
                now = finish
                if event < now:
                    event = self._settle(now, (kind, 0), seconds, samples, spent)
        for stratum, uses in samples.items():
            self._memory[stratum].extend(uses)
        for stratum, length in seconds.items():
            uses_of_it = samples.get(stratum) or self._remembered(stratum)
            for use in uses_of_it if length > 0 else ():
                spent[use] += length / len(uses_of_it)
        if end > start:
            weight, untimed = min(end - start, 0.6), sum(length for (_, is_gap), length in seconds.items() if is_gap)
            self._untimed_share += weight * (untimed / (end - start) - self._untimed_share)
            self._unknown_share += weight * (spent.get(Use(UNKNOWN), 0) / (end - start) - self._unknown_share)
        return spent

    def _next_event(self) -> float:
        return min(self.seen[0].time if self.seen else inf, self.collections[0][1] if self.collections else inf)

    def _settle(
        self,
        until: float,
        stratum: _Stratum,
        seconds: dict[_Stratum, float],
        samples: dict[_Stratum, list[Use]],
        spent: dict[Use, float],
    ) -> float:
        """Gives a piece the samples and collections up to its end. Returns the time of the next."""
        kind, is_gap = stratum
        is_blocked = not is_gap and kind in (Fetch, Read)  # the collector then holds up another thread
        while (event := self._next_event()) < until:
            began, ended = self.collections[0] if self.collections else (inf, inf)
            if event == ended:
                self.collections.popleft()
                taken = 0.0 if is_blocked else min(ended - began, seconds[stratum])
                seconds[stratum] -= taken
                if taken:
                    spent[Use(GC)] += taken
            else:
                use = self.seen.popleft().use
                if event < began:
                    use = use if is_gap else _within(kind, use)
                    is_recorded = use.loop and (self._leads_to_backward(kind) if is_gap else kind is Forward)
                    samples[stratum].append(replace(use, is_recorded=True) if is_recorded else use)
        return event

    def _leads_to_backward(self, kind: type) -> bool:
        """Of the gap before a span of this kind."""
        return next((one for one in chain([kind], map(type, self.spans)) if one is not Read), None) is Backward

    def _remembered(self, stratum: _Stratum) -> Sequence[Use]:
        kind, length = stratum
        if self._memory.get(stratum) or not length:
            return self._memory.get(stratum) or [_TIMED.get(kind, Use(UNKNOWN))]
        alike: Iterable[deque[Use]] = (uses for other, uses in self._memory.items() if other[1] == length < 3)
        return [use for uses in alike for use in uses] or [Use(UNKNOWN)]


def _within(kind: type, use: Use) -> Use:
    """Of a sample inside a span. In a fetch or a read the timer decides the part, and the sample adds the place."""
    timed = _TIMED.get(kind, use)
    if kind in (Fetch, Read):
        return Use(timed.part, use.place, use.manner * (kind is Fetch)) if use.part == timed.part else timed
    # Whose Python held the GIL is not known, and here it is mostly MXNet's.
    if use.manner == JUST_BEFORE or (use.part == PYTHON and not use.place):
        return timed
    is_the_frameworks = kind is not Forward and use.part in (DISPATCH, PYTHON)
    return Use(use.part, use.place, IN_A_NETWORK) if is_the_frameworks else use

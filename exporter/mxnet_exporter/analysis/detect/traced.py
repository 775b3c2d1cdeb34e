"""Timings for the detector from a profiler's trace, where a call is known only by its position in a step."""

from __future__ import annotations

from collections import Counter
from typing import Dict, Iterable, List, Sequence, Tuple

from ...model.kinds import BULKED, COPY, kind_of
from ...model.shapes import shape_class, sizes_in
from ...model.timings import Place, SlowCall, Timings, Use, key_of
from ...model.window import Step
from ..stats.engine_steps import EngineStep
from . import numbers

MOST_POSITIONS = 512  # of one operator in a step; more are taken together
_MOST_USES = 40_000
_STANDS_OUT = 4  # times its place's time in the fastest step, as in the timer


def uses_of(phase: str, shape: str, name: str, device: str, calls: int) -> list[Use]:
    """One for each of an operator's calls in a step."""
    key, inputs, sizes = key_of(phase, name, device, calls), key_of(shape_class(shape)), sizes_in(shape)
    places = [Place(key + at, name, device, phase, position=at, positions=calls) for at in range(calls)]
    return [Use(place.key ^ inputs, place, shape, sizes, is_clocked=False) for place in places]


class Traced:
    def __init__(self) -> None:
        self._uses: Dict[Tuple[object, ...], List[Use]] = {}
        self._fastest: Dict[Tuple[object, ...], Sequence[int]] = {}
        self._shapes: set[tuple[str, str]] = set()
        self._stored = 0

    def timings(self, steps: Iterable[EngineStep]) -> tuple[Timings, dict[str, int]]:
        """Also gives the number of steps of each phase."""
        timings = Timings()
        counts: Counter[str] = Counter()
        rows: Dict[int, Tuple[List[Use], List[Sequence[int]]]] = {}
        for whole in steps:
            step = whole.step
            if step.number <= numbers.WARM_UP_STEPS or whole.microseconds is None:
                continue
            if self._stored > _MOST_USES or len(self._shapes) > _MOST_USES:
                self._uses, self._fastest, self._shapes, self._stored = {}, {}, set(), 0
            is_first = (step.phase, step.shape) not in self._shapes and bool(self._shapes)
            self._shapes.add((step.phase, step.shape))
            counts[step.phase] += 1
            for (name, device), (own, elapsed) in whole.times().items():
                if name != BULKED and kind_of(name) != COPY:  # these come in any order, and have any size
                    uses, times, fastest = self._placed(step, name, device, own, elapsed)
                    rows.setdefault(id(uses), (uses, []))[1].extend([times] * (not is_first))
                    timings.slow += (
                        SlowCall(use, now / 1e6, whole.end, step.mark - 1, is_first)
                        for use, now, least in zip(uses, times, fastest)
                        if now > _STANDS_OUT * least + 10
                    )
        for uses, own_rows in rows.values():
            sums = map(sum, zip(*own_rows)) if own_rows else [0] * len(uses)
            timings.gains += ((use, len(own_rows), total / 1e6) for use, total in zip(uses, sums))
        return timings, counts

    def _placed(
        self, step: Step, name: str, device: str, own: Sequence[int], elapsed: Sequence[int]
    ) -> tuple[List[Use], Sequence[int], Sequence[int]]:
        """A wait for another stream of a GPU takes only from what a call has lost."""
        if len(own) > MOST_POSITIONS:
            own, elapsed = [sum(own) // len(own)], [sum(elapsed) // len(own)]
        key = step.phase, name, device, len(own)
        uses = self._uses.get((key, step.shape))
        if uses is None:
            uses = self._uses[key, step.shape] = uses_of(step.phase, step.shape, name, device, len(own))
            self._stored += len(uses)
        fastest = self._fastest.get(key, elapsed)
        order = _order_of(fastest, elapsed)
        own, elapsed = ([times[at] for at in order] for times in (own, elapsed)) if order else (own, elapsed)
        fastest = self._fastest[key] = min(fastest, elapsed, key=sum)
        if own != elapsed:
            own = [max(now, min(whole, least)) for now, whole, least in zip(own, elapsed, fastest)]
        return uses, own, fastest


def _order_of(fastest: Sequence[int], times: Sequence[int]) -> list[int]:
    """Calls that do not depend on each other change places, and one gains what another loses. Empty if none did."""
    if len(times) < 2 or sum(least - now for now, least in zip(times, fastest) if 2 * now < least) * 4 < sum(fastest):
        return []
    by_rank = dict(zip(*(sorted(range(len(times)), key=one.__getitem__) for one in (fastest, times))))
    return [by_rank[at] for at in range(len(times))]

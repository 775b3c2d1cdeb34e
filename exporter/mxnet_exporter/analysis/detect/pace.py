"""Follows the duration of every step of a phase, with Page's cumulative sum over blocks of them."""

from __future__ import annotations

from math import log
from typing import Dict, List, Optional, Sequence

from msgspec import Struct

from ...model.shapes import shape_class
from ...model.vitals import DATA
from ...model.window import Step
from . import numbers
from .verdicts import IN_DATA, IN_INPUT, WHOLE_STEP, Excess

_MOST_INPUTS, _MOST_RISES = 400, 300


class Sums(Struct, array_like=True):
    """Means, and not medians: a loop that runs ahead of the engine spends all its time in a few of its steps."""

    steps: float = 0
    seconds: float = 0.0
    data: float = 0.0

    def add(self, other: Sums) -> None:
        self.steps += other.steps
        self.seconds += other.seconds
        self.data += other.data

    @property
    def mean(self) -> float:
        return self.seconds / self.steps


class Level(Struct, array_like=True):
    size: float  # of the mean input
    shape: str
    seconds: float  # of the mean step


class Pace(Struct):
    """The tables are by class of shapes."""

    block_seconds: float
    score: float = 0.0
    usual: Dict[str, Sums] = {}
    later: Dict[str, Sums] = {}  # since the baseline was complete, or last fell
    held: Dict[str, Sums] = {}  # until the score shows that they were healthy
    block: Dict[str, Sums] = {}
    block_size: float = 0.0
    rises: List[Excess] = []  # of the blocks that were slow; the older ones are thinned
    growing: List[Level] = []  # where a run of new largest inputs began, and then the last few of them
    largest: float = 0.0

    def add(self, steps: Sequence[Step]) -> bool:
        """For steps with one input. True if they end a block."""
        step, key = steps[-1], shape_class(steps[-1].shape)
        data = sum(one.parts.get(DATA, 0.0) for one in steps) if step.parts else 0.0
        self.block.setdefault(key, Sums()).add(Sums(len(steps), sum(one.seconds for one in steps), data))
        self.block_size += len(steps) * step.size
        if sum(sums.seconds for sums in self.block.values()) <= self.block_seconds:
            return False
        self._end_block(step)
        return True

    def typical_rise(self, latest: int = _MOST_RISES) -> Excess:
        rises = self.rises[-latest:]
        return sorted(rises, key=lambda rise: rise.ratio)[len(rises) // 2]

    def start_again(self) -> None:
        """What was held was no sample of health."""
        self.score, self.held, self.rises = 0.0, {}, []

    def _end_block(self, last: Step) -> None:
        whole = Sums()
        for sums in self.block.values():
            whole.add(sums)
        rise = self._growth(whole, last) or self._rise()
        ratio = min(max(rise.ratio if rise else 1.0, 1 / numbers.STEEPEST), numbers.STEEPEST)
        self.score = max(self.score + log(ratio / numbers.DRIFT), 0.0)
        if rise and ratio > numbers.DRIFT:
            rise.step, rise.phase, rise.shape = last.number, last.phase, last.shape
            self.rises = [*self.rises[:: 1 + (len(self.rises) >= _MOST_RISES)], rise]
        for key, sums in self.block.items():
            self.held.setdefault(key, Sums()).add(sums)
        self.block, self.block_size = {}, 0.0
        if not self.score:
            for key, sums in self.held.items():
                self._learn(key, sums)
            self.start_again()
        for table in (self.usual, self.later, self.held):
            for key in list(table)[:-_MOST_INPUTS]:
                del table[key]

    def _rise(self) -> Optional[Excess]:
        now, before = Sums(), Sums()
        for key in filter(self.usual.__contains__, self.block):
            sums, usual = self.block[key], self.usual[key]
            now.add(sums)
            before.add(Sums(sums.steps, sums.steps * usual.mean, sums.steps * usual.data / usual.steps))
        if not before.seconds:
            return None
        part = IN_DATA if 2 * (now.data - before.data) > now.seconds - before.seconds else ""
        return Excess(WHOLE_STEP, now.mean / before.mean, before.mean, now.mean - before.mean, part=part)

    def _growth(self, whole: Sums, last: Step) -> Optional[Excess]:
        """An input that only ever grows would get a new baseline each time, and so is held against its first."""
        level = Level(self.block_size / whole.steps, last.shape, whole.mean)
        if not self.growing or numbers.HEADROOM * level.size < self.growing[-1].size:
            self.growing = [level]
        elif level.size > numbers.HEADROOM * self.largest:
            self.growing = [self.growing[0], *self.growing[1:][-numbers.GROWING_INPUTS :], level]
        first, self.largest = self.growing[0], max(self.largest, self.growing[-1].size)
        if len(self.growing) <= numbers.GROWING_INPUTS or level.seconds < numbers.DRIFT * first.seconds:
            return None
        ratio, lost = level.seconds / first.seconds, level.seconds - first.seconds
        return Excess(WHOLE_STEP, ratio, first.seconds, lost, usual_shape=first.shape, part=IN_INPUT)

    def _learn(self, key: str, sums: Sums) -> None:
        usual = self.usual[key] = self.usual.pop(key, Sums())
        if usual.seconds < numbers.REFERENCE:
            return usual.add(sums)
        later = self.later.setdefault(key, Sums())
        later.add(sums)
        if later.seconds >= numbers.REFERENCE:
            if numbers.HEADROOM * later.mean < usual.mean:
                self.usual[key] = Sums(later.steps / numbers.HEADROOM, later.seconds, later.data)
            del self.later[key]

"""Follows the duration of every step of a phase, traced or not, with Page's cumulative sum over blocks of them."""

from __future__ import annotations

from math import log
from typing import Dict, List, Optional, Sequence

from msgspec import Struct, field

from ...model.shapes import shape_class
from ...model.vitals import DATA
from ...model.window import Step
from . import numbers
from .verdicts import IN_DATA, IN_INPUT, WHOLE_STEP, Excess

_MOST_INPUTS = 400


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


class SlowSteps(Struct):
    """Single slow steps. When they grow far more common, a trace may show which operator spikes in them."""

    in_block: int = 0
    blocks: int = 0
    usual_share: float = 0.0
    surplus: float = 0.0

    def end_block(self, steps: float) -> None:
        allowed = steps * (2 * self.usual_share + numbers.STUMBLES)
        surplus = min(self.surplus + self.in_block - allowed, 2 * numbers.RARE_SPIKES)
        self.surplus, self.blocks = max(surplus, 0.0) * (self.blocks > numbers.SAMPLES), self.blocks + 1
        self.usual_share += (self.in_block / steps - self.usual_share) / min(self.blocks, numbers.UNSEEN)
        self.in_block = 0


class Pace(Struct):
    """The tables are by class of shapes."""

    block_seconds: float
    score: float = 0.0
    usual: Dict[str, Sums] = {}
    later: Dict[str, Sums] = {}  # since the baseline was complete, or last fell
    held: Dict[str, Sums] = {}  # until the score shows that they were healthy
    block: Dict[str, Sums] = {}
    block_size: float = 0.0
    rises: List[Excess] = []  # of the last blocks that were slow
    growing: List[Level] = []  # where a run of new largest inputs began, and then the last few of them
    largest: float = 0.0
    stumbles: SlowSteps = field(default_factory=SlowSteps)

    def add(self, steps: Sequence[Step]) -> bool:
        """For steps with one input. True if they end a block."""
        step, key = steps[-1], shape_class(steps[-1].shape)
        data = sum(one.parts.get(DATA, 0.0) for one in steps) if step.parts else 0.0
        self.block.setdefault(key, Sums()).add(Sums(len(steps), sum(one.seconds for one in steps), data))
        slow = numbers.DRIFT * (self.usual_seconds(step) or float("inf"))
        self.stumbles.in_block += sum(one.seconds > slow for one in steps)
        self.block_size += len(steps) * step.size
        if sum(sums.seconds for sums in self.block.values()) <= self.block_seconds:
            return False
        self._end_block(step)
        return True

    def usual_seconds(self, step: Step) -> Optional[float]:
        usual = self.usual.get(shape_class(step.shape))
        return usual.mean if usual else None

    def lost_by(self, step: Step) -> float:
        return step.seconds - (self.usual_seconds(step) or step.seconds)

    def typical_rise(self) -> Excess:
        return sorted(self.rises, key=lambda rise: rise.ratio)[len(self.rises) // 2]

    def start_again(self) -> None:
        """What was held was no sample of health."""
        self.score, self.held, self.rises = 0.0, {}, []

    def _end_block(self, last: Step) -> None:
        whole = Sums()
        for sums in self.block.values():
            whole.add(sums)
        self.stumbles.end_block(whole.steps)
        rise = self._growth(whole, last) or self._rise()
        ratio = min(max(rise.ratio if rise else 1.0, 1 / numbers.STEEPEST), numbers.STEEPEST)
        self.score = max(self.score + log(ratio / numbers.DRIFT), 0.0)
        if rise and ratio > numbers.DRIFT:
            rise.step, rise.phase, rise.shape = last.number, last.phase, last.shape
            self.rises = [*self.rises[1 - numbers.SAMPLES :], rise]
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

"""The typical step of a phase, its noise and its warm-up, in bounded memory."""

from __future__ import annotations

from math import inf
from statistics import median, quantiles
from typing import Iterable, Tuple

from msgspec import Struct

from ...model.report import TypicalStep

_FIRST_STEPS, _MOST_BLOCKS = 5, 64
_STRETCHES, _FEWEST_STEPS = 8, 3
_COLD = 1.5  # times the typical step


class StepTimes(Struct, frozen=True):
    first: Tuple[float, ...] = ()
    blocks: Tuple[float, ...] = ()  # the seconds in each run of `block_steps` later steps
    block_steps: int = 1
    open_steps: int = 0  # this and the next, since the last whole block
    open_seconds: float = 0.0

    def plus(self, later: Iterable[float]) -> StepTimes:
        first, blocks, size = self.first, list(self.blocks), self.block_steps
        steps, seconds = self.open_steps, self.open_seconds
        for one in later:
            if len(first) < _FIRST_STEPS:
                first += (one,)
                continue
            steps, seconds = steps + 1, seconds + one
            if steps == size:
                blocks.append(seconds)
                steps, seconds = 0, 0.0
                if len(blocks) == _MOST_BLOCKS:
                    blocks, size = [*map(sum, zip(blocks[::2], blocks[1::2]))], 2 * size
        return StepTimes(first, tuple(blocks), size, steps, seconds)

    def typical(self, phase: str) -> TypicalStep | None:
        """The median of the means of some stretches. So a cost in every tenth step counts, and a hiccup does not."""
        means = [block / self.block_steps for block in self.blocks]
        means = means if len(means) >= _STRETCHES else [*self.first[1:], *means]
        if len(means) < _FEWEST_STEPS:
            return None
        count = min(len(means), _STRETCHES)
        parts = (means[at * len(means) // count : (at + 1) * len(means) // count] for at in range(count))
        stretches = [sum(part) / len(part) for part in parts]
        seconds, (low, _, high) = median(stretches), quantiles(stretches, method="inclusive")
        cold = next(at for at, one in enumerate((inf, *self.first[1:], 0.0)) if one <= _COLD * seconds)
        steps = len(self.first) + len(self.blocks) * self.block_steps + self.open_steps - cold
        return TypicalStep(phase, steps, seconds, low, high, cold, sum(self.first[:cold]))

"""Ratios from paired runs, with a 95% interval."""

import random
from typing import NamedTuple


class Estimate(NamedTuple):
    value: float
    draws: list

    def combined(self, other, how):
        """For two estimates that were measured apart."""
        return Estimate(how(self.value, other.value), list(map(how, self.draws, other.draws)))

    def __str__(self):
        draws = sorted(self.draws)
        return f"{self.value:.1f} ({draws[len(draws) // 40]:.1f} to {draws[-len(draws) // 40]:.1f})"


def ratio_of_sums(blocks):
    """Blocks are pairs of a numerator and a denominator. Sums, since a median would drop work that comes in lumps."""

    def ratio(chosen):
        return sum(above for above, _ in chosen) / sum(below for _, below in chosen)

    rng = random.Random(repr(blocks))
    return Estimate(ratio(blocks), [ratio(rng.choices(blocks, k=len(blocks))) for _ in range(2000)])

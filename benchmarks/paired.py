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


def ratio_of_sums(rounds, parts):
    """`parts` gives a block's numerator and denominator. Sums, since a median would drop work that comes in lumps.

    The bootstrap draws rounds, then blocks within each, so that a process's own luck widens the interval.
    """
    rounds = [list(map(parts, blocks)) for blocks in rounds]
    rng = random.Random(repr(rounds))

    def ratio(chosen):
        above, below = zip(*(pair for blocks in chosen for pair in blocks))
        return sum(above) / sum(below)

    def drawn(items):
        return rng.choices(items, k=len(items))

    return Estimate(ratio(rounds), [ratio(map(drawn, drawn(rounds))) for _ in range(2000)])

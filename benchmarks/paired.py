"""Ratios from paired runs, with a 95% interval."""

import random
import statistics


def interval(values, summary=statistics.median):
    """The summary of the values and its bootstrap interval."""
    rng = random.Random(0)
    draws = sorted(summary(rng.choices(values, k=len(values))) for _ in range(2000))
    return summary(values), draws[50], draws[-51]


def shown(values, form="{:.1f}"):
    middle, low, high = map(form.format, interval(values))
    return f"{middle} ({low} to {high})"

"""A loop inside the step calls MXNet on one small array after another."""

from __future__ import annotations

from collections import defaultdict
from typing import Iterator

from ....model.report import Diagnosis
from ....model.vitals import DISPATCH, IN_A_NETWORK, IN_A_READ, PYTHON, Use
from ...stats.condition import Condition
from ...stats.recent import spot_key, spots_of
from ..costs import cost, its_time, speed_at_most

_OWN = (DISPATCH, PYTHON)
_MANY_READS = 8  # in a step
_READING = 0.15  # of the loop's own time
_VECTORIZE = (
    "Vectorize that loop: call each operator once, on the whole batch. "
    "If each round needs the one before, give each round more samples instead."
)
_READ_ONCE = "Vectorize that loop, or call asnumpy() once on the whole array before it."


def check(condition: Condition) -> Iterator[Diagnosis]:
    recent = condition.recent
    loops: defaultdict[object, dict[Use, float]] = defaultdict(dict)
    starts = {use.loop for use in recent.uses}  # the line of a comprehension also sums or stacks what that gives
    for use, share in recent.uses.items():
        loop = use.loop or (
            use.place if use.place in starts and use.manner != IN_A_NETWORK and use.part in _OWN else None
        )
        if loop:
            loops[spot_key(loop)][use] = share
    calling = [uses for uses in loops.values() if _share(uses, PYTHON) < sum(uses.values()) / 2]
    for uses in sorted(calling, key=lambda uses: -sum(uses.values()))[:2]:
        yield from _diagnosis(condition, uses)


def _share(uses: dict[Use, float], part: str) -> float:
    return sum(share for use, share in uses.items() if use.part == part)


def _diagnosis(condition: Condition, uses: dict[Use, float]) -> Iterator[Diagnosis]:
    """Where autograd records the loop, its reads are not what costs, and the backward pass would shrink with it."""
    recent, share, spots = condition.recent, sum(uses.values()), spots_of(uses.items())
    loop = max(uses, key=lambda use: uses[use] * bool(use.loop)).loop
    inner = spots[0].place if spots and spots[0].share > share / 2 else loop
    text = f"The loop at {loop} takes {share:.0%} of {its_time(condition)}"
    text += f", mostly at {inner}," if inner != loop else ""
    reading = sum(part for use, part in uses.items() if use.manner == IN_A_READ)
    gain, reads = recent.gain(share), recent.reads / max(recent.steps, 1)
    if sum(part for use, part in uses.items() if use.is_recorded) > share / 2:
        text += " to call small operators. Their gradients take more."
        at_stake = min(share, _share(uses, DISPATCH) + _share(uses, PYTHON) + recent.gain(reading))
        yield from cost(condition, "dispatch_bound", share, at_stake, text, _VECTORIZE, inner, gain_at_most=None)
    elif reading > _READING * share and reads >= _MANY_READS:
        text += f" to read results, {reads:,.0f} times in a step. Without it the job would be {speed_at_most(gain)}."
        yield from cost(condition, "frequent_sync", share, gain, text, _READ_ONCE, inner, reads_per_step=reads)
    elif reading < share / 2:
        text += f" to call small operators. Without it the job would be {speed_at_most(gain)}."
        yield from cost(condition, "dispatch_bound", share, gain, text, _VECTORIZE, inner)

"""What can be told without a trace, from each operator's total and its longest call."""

from __future__ import annotations

from operator import attrgetter
from typing import Callable, Mapping, Sequence

from ...model.kinds import family_of
from ...model.window import Step
from ..stats.tallies import Tally
from . import numbers
from .baselines import Input, Inputs
from .comparing import Found
from .verdicts import Excess


def compare_table(
    tallies: Mapping[str, Tally], steps: Sequence[Step], inputs: Inputs, lost_by: Callable[[Step], float], bar: float
) -> tuple[Found, Step]:
    """Also gives the step to blame. A call is held against the largest input whose step lost enough time for it."""
    slowest = {step.shape: step for step in sorted(steps, key=attrgetter("seconds"))}
    usual = {shape: inputs.of(step).totals() for shape, step in slowest.items()}
    step = largest = max(slowest.values(), key=attrgetter("size"))
    known = usual[largest.shape]
    if any(map(inputs.is_new, steps)):
        return {}, largest
    longest_of_all = max((one.longest for one in known.values()), default=0.0)
    losses = {shape: lost_by(step) for shape, step in slowest.items()}
    on_gpu = any(device.startswith("gpu") for _, device in inputs.of(largest).operators)
    found: Found = {family_of(name): [] for name in tallies if name in known}
    spikes, least = [], numbers.LEAST_LOSS_SHARE * sum(tally.seconds for tally in tallies.values())
    for name in sorted(tallies.keys() & known.keys()):
        tally, calls = tallies[name], {shape: of.get(name, known[name]).longest for shape, of in usual.items()}
        others, expected = tally.seconds - tally.longest, tally.calls * known[name].mean  # the longest may be a stall
        holders = [shape for shape in slowest if tally.longest - calls[shape] <= 2 * losses[shape]]
        holder = max(holders or slowest, key=calls.__getitem__)  # a loop that runs ahead loses its time elsewhere
        lost = tally.longest - calls[holder]
        # It may be an ordinary call on the largest input, and on a GPU it may have waited for any other.
        ordinary = longest_of_all if on_gpu else max(calls.values())
        if others > max(numbers.LENIENCE * bar * expected, least) and not on_gpu:
            all_calls = Excess(name, others / expected, expected, others - expected, slow_calls=tally.calls)
            found[family_of(name)].append(all_calls)
        elif (
            tally.longest >= max(bar * calls[holder], numbers.LARGER_INPUT * ordinary)
            and lost >= numbers.LONGEST_HICCUP
        ):
            spikes.append(Excess(name, tally.longest / calls[holder], calls[holder], lost))
            step = slowest[holder]
    family = family_of(_heaviest(spikes).operator) if spikes else ""
    if spikes and not found[family]:
        found[family] = [excess for excess in spikes if family_of(excess.operator) == family]
    return found, step


def larger_input(tallies: Mapping[str, Tally], own: Input, usual: Input, per_call: bool) -> Excess | None:
    """The operator that grew with this input. What it took beyond its usual time on that is not the input's doing."""
    known, alike, grown = usual.totals(), own.totals(), []
    figure = attrgetter("longest" if per_call else "total")
    for name in sorted(tallies.keys() & known.keys()):
        now, before = tallies[name].longest if per_call else tallies[name].seconds, figure(known[name])
        now = min(now, numbers.HEADROOM * figure(alike[name])) if name in alike else now
        if now - before >= numbers.LEAST_LOSS:
            grown.append(Excess(name, now / before, before, now - before, usual_shape=usual.shape))
    worst = _heaviest(grown) if grown else None
    return next((other for other in grown if worst and other.operator == family_of(worst.operator)), worst)


def _heaviest(excesses: list[Excess]) -> Excess:
    """Of those that lost most, the one that usually takes longest: the others grew with it, or waited for it."""
    most = max(excess.lost for excess in excesses)
    return max((excess for excess in excesses if excess.lost >= most / 4), key=lambda excess: excess.baseline)

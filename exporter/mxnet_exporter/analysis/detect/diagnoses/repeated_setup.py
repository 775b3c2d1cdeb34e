"""The script loads, binds or compiles its network again and again."""

from __future__ import annotations

from typing import Any, Iterator

from ....job.hooks.setup import BOUND, COMPILED, FILLED, LOADED, RESHAPED
from ....model.report import Diagnosis
from ....units import duration
from ...stats.condition import Condition
from ..costs import cost, its_time

_FEWEST, _MOST_STEPS_BETWEEN = 8, 20
_ADVICE = {
    **dict.fromkeys((LOADED, BOUND), "Load and bind it once, before the first input, and keep it."),
    COMPILED: "Make the network and call hybridize() once, before the first input, and keep it.",
    RESHAPED: "Pad the inputs to one shape, or keep a bound Module for each shape.",
}


def check(condition: Condition) -> Iterator[Diagnosis]:
    """The first pass after a set-up is slow too, so this has no bound."""
    recent = condition.recent
    often = {
        key: one for key, one in recent.setups.items() if one[0] >= max(_FEWEST, recent.steps / _MOST_STEPS_BETWEEN)
    }
    causes = [key for key in often if key[0] != FILLED]  # weights may be set anew for a good reason
    if causes and recent.steps:
        what, place = max(causes, key=lambda key: often[key][1])
        count, seconds = often[what, place][0], sum(seconds for _, seconds in often.values())
        unit, every = "request" if condition.latest.serving else "step", round(recent.steps / count)
        share = min(seconds / recent.seconds, 1.0)
        text = (
            f"The model is {what} again {f'every {every} {unit}s' if every > 1 else f'for each {unit}'}"
            f"{f', at {place}' if place else ''}. Setting it up takes {duration(seconds / count)} each time, which is "
            f"{share:.0%} of {its_time(condition)}."
        )
        facts: dict[str, Any] = {"gain_at_most": None, "what": what, "seconds_each": seconds / count}
        yield from cost(condition, "repeated_setup", share, share, text, _ADVICE[what], place, **facts)

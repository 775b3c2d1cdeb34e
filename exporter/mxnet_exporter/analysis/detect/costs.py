"""What the diagnoses of a slow loop share: when a share of its time is worth a word, and what mending it gains."""

from __future__ import annotations

from typing import Any, Iterator

from ...model.report import INFO, WARNING, Diagnosis
from ...model.vitals import DISPATCH, IN_A_NETWORK, IN_A_READ, JUST_BEFORE, PYTHON
from ..stats.ledger import RecentTime, Spot

_WORTH_A_REMARK, _WORTH_A_WARNING = 0.2, 0.35  # of the time, that could be saved
_FEWEST_SECONDS, _FEWEST_STEPS = 3.0, 20
_SLOW_SECONDS, _FEWEST_SLOW_STEPS = 30.0, 3
_SECONDS_TO_WARN = 7.0  # a loader that fills its buffer at the start is not slow
_MANY_READS = 8  # in a step
_READING = 0.15  # of a function's time


def is_settled(recent: RecentTime) -> bool:
    fewest = _FEWEST_SLOW_STEPS if recent.seconds >= _SLOW_SECONDS else _FEWEST_STEPS
    return recent.seconds >= _FEWEST_SECONDS and recent.steps >= fewest


def cost(
    code: str,
    recent: RecentTime,
    share: float,
    spot: Spot | None,
    text: str,
    advice: str,
    grave: bool = True,
    **facts: Any,
) -> Iterator[Diagnosis]:
    """Nothing for time that overlaps a busy engine. `text` lacks its full stop."""
    gain = recent.gain(share)
    if gain >= _WORTH_A_REMARK and is_settled(recent):
        speed = f"would be at most {1 / (1 - gain):.1f}x" if gain < 0.95 else "could be many times"
        overlap = ", since the engine works meanwhile" if gain < 0.8 * share else ""
        evidence = {"gain_at_most": gain, "engine_busy_share": recent.busy, "over_seconds": recent.seconds, **facts}
        yield Diagnosis(
            code,
            WARNING if grave and gain >= _WORTH_A_WARNING and recent.seconds >= _SECONDS_TO_WARN else INFO,
            f"{text}. Without that the loop {speed} as fast{overlap}.",
            advice,
            share,
            str(spot.place) if spot else None,
            {**evidence, "share_of_place": spot.share if spot else None},
        )


def of_part(recent: RecentTime, part: str) -> tuple[float, Spot | None, str]:
    """Its share, the function that has most of it, and the words for that function."""
    share, uses = recent.share(part), [use for use in recent.uses if use.part == part]
    for is_exact, words in ((True, "at"), (False, "just before")):
        spots = recent.spots(use for use in uses if (use.manner != JUST_BEFORE) == is_exact)
        if spots and spots[0].share >= 0.2 * share:
            amount = "mostly" if spots[0].share > share / 2 else "most of all"
            return share, spots[0] if is_exact else None, f", {amount} {words} {spots[0].place}"
    return share, None, ""


def calling_mxnet(recent: RecentTime) -> Iterator[tuple[Spot, bool]]:
    """The functions outside the networks whose time goes to small calls of MXNet, and whether those read results."""
    uses = (use for use in recent.uses if use.manner == IN_A_READ or use.part in (DISPATCH, PYTHON))
    for spot in recent.spots(use for use in uses if use.manner not in (IN_A_NETWORK, JUST_BEFORE))[:3]:
        reading = sum(share for use, share in spot.uses.items() if use.manner == IN_A_READ) / spot.share
        dispatching = sum(share for use, share in spot.uses.items() if use.part == DISPATCH) / spot.share
        if reading > _READING and reading + dispatching > 0.5 and recent.reads >= _MANY_READS * recent.steps:
            yield spot, True
        elif dispatching > 0.5:
            yield spot, False

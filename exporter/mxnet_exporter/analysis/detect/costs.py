"""What the diagnoses of a slow loop share: when a share of its time is worth a word, and what mending it gains."""

from __future__ import annotations

from typing import Any, Iterator, Mapping

from ...model.report import INFO, WARNING, Diagnosis
from ...model.vitals import ENGINE, JUST_BEFORE, Use
from ..stats.condition import Condition
from ..stats.recent import Spot, spots_of

AT_STAKE = "share_at_stake"  # in the evidence of each, which are ranked by it
WORTH_A_REMARK, _WORTH_A_WARNING = 0.2, 0.35  # of the time, that could be saved
_ENOUGH = ((3.0, 20), (30.0, 3))  # seconds and steps
_ENOUGH_AT_THE_END = 0.5, 10
_SECONDS_TO_WARN = 7.0  # a loader that fills its buffer at the start is not slow
_MOST_SPOTS, _LEAST_OF_A_PART = 3, 0.15
_BUSY = 0.8
_MANY_TIMES = 0.9  # beyond this, a small error in the share is a large one in the speed


def is_settled(condition: Condition) -> bool:
    recent, enough = condition.recent, (*_ENOUGH, _ENOUGH_AT_THE_END) if condition.has_ended else _ENOUGH
    return any(recent.seconds >= seconds and recent.steps >= steps for seconds, steps in enough)


def its_time(condition: Condition) -> str:
    return "the server's working time" if condition.latest.serving else "the loop's time"


def speed_at_most(gain: float) -> str:
    return f"at most about {1 / (1 - gain):.1f}x as fast" if gain < _MANY_TIMES else "perhaps many times as fast"


def cost(
    condition: Condition,
    code: str,
    share: float,
    at_stake: float,
    text: str,
    advice: str = "",
    where: object = None,
    grave: bool = True,
    **facts: Any,
) -> Iterator[Diagnosis]:
    """`at_stake` is the part of the share that does not overlap with something else that the loop waits for."""
    recent = condition.recent
    if at_stake >= WORTH_A_REMARK and is_settled(condition):
        is_grave = grave and at_stake >= _WORTH_A_WARNING and recent.seconds >= _SECONDS_TO_WARN
        evidence = {AT_STAKE: at_stake, "gain_at_most": at_stake, "engine_busy_share": recent.busy}
        evidence.update(over_seconds=recent.seconds, **facts)
        yield Diagnosis(
            code, WARNING if is_grave else INFO, text, advice, share, str(where) if where else None, evidence
        )


def cost_in_the_engine(
    condition: Condition, code: str, share: float, text: str, advice: str, where: object, **facts: Any
) -> Iterator[Diagnosis]:
    """Operators hold the loop up only as far as it waits for them. `gain_at_most=None` leaves the bound out."""
    recent = condition.recent
    gain = share if (recent.busy or 0) > _BUSY else min(share, recent.share(ENGINE))
    bound = "" if "gain_at_most" in facts else f", and without it the job would be {speed_at_most(gain)}"
    text += f" That takes {share:.0%} of {its_time(condition)}{bound}."
    return cost(condition, code, share, gain, text, advice, where, bool(advice), **facts)


def cost_of_part(
    condition: Condition,
    code: str,
    part: str,
    subject: str,
    advice: str = "",
    grave: bool = True,
    lines: Mapping[Use, float] | None = None,
) -> Iterator[Diagnosis]:
    """Each function that it names has its own share, and its own bound. `lines` replace those of the loop itself."""
    recent = condition.recent
    share, uses = recent.share(part), lines or {use: share for use, share in recent.uses.items() if use.part == part}
    spots, before = (_largest(uses, share, is_exact) for is_exact in (True, False))
    gain, text = recent.gain(share), f"{subject} {share:.0%} of {its_time(condition)}"
    if len(spots) == 1 and spots[0].share > 0.85 * share:
        text += f", at {spots[0].place}. Without that the job would be {speed_at_most(recent.gain(spots[0].share))}"
    elif spots:
        each = (
            f"{one.place} takes {one.share:.0%} ({speed_at_most(recent.gain(one.share))} without it)" for one in spots
        )
        text += f". Of the whole, {' and '.join(each)}"
    else:
        text += f", mostly just before {before[0].place}" if before and before[0].share > share / 2 else ""
        text += f". Without that the job would be {speed_at_most(gain)}"
    text += ". The engine works meanwhile." if gain < 0.8 * share else "."
    places = [{"where": str(one.place), "share": one.share, "gain_at_most": recent.gain(one.share)} for one in spots]
    facts: dict[str, Any] = {"places": places, "share_of_place": spots[0].share if spots else None}
    facts["gain_at_most"] = recent.gain(spots[0].share) if spots else gain
    return cost(condition, code, share, gain, text, advice, spots[0].place if spots else None, grave, **facts)


def _largest(uses: Mapping[Use, float], whole: float, is_exact: bool) -> list[Spot]:
    spots = spots_of((use, share) for use, share in uses.items() if (use.manner != JUST_BEFORE) == is_exact)
    return [spot for spot in spots[:_MOST_SPOTS] if spot.share >= _LEAST_OF_A_PART * whole]

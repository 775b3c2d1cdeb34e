"""The loop has stood still for far longer than it ever did."""

from __future__ import annotations

from typing import Iterator

from ....model.report import CRITICAL, HANG, WARNING, Diagnosis
from ....model.stack_text import place_in_text, without_ours
from ....model.vitals import DATA, ENGINE, NETWORK, Standstill
from ....units import rough_duration
from ...stats.condition import Condition

# Work that never came before, such as a first evaluation in NumPy, gets more time the more it looks like work.
_BLOCKED_SECONDS, _ON_CPU_SECONDS, _MOVING_SECONDS = 30.0, 50.0, 600.0
_BEFORE_ANY_STEP_SECONDS = 120.0
_LONGER = 2.0  # than the longest pause so far
_READ_THE_STACKS = "The stacks show what each thread waits for."


def check(condition: Condition) -> Iterator[Diagnosis]:
    outside, still = condition.outside, condition.standstill
    pause = condition.longest_pause
    least = _BLOCKED_SECONDS if condition.has_rhythm else _MOVING_SECONDS  # unpickling a data set holds the GIL
    if outside.frozen_seconds >= max(least, _LONGER * pause):
        place = place_in_text(outside.frozen_stacks)
        text = f"No Python has run for {rough_duration(outside.frozen_seconds)}: native code holds the GIL."
        evidence = {"seconds": outside.frozen_seconds, "stacks": without_ours(outside.frozen_stacks) or None}
        advice = "One of the innermost lines in the stacks calls that code. py-spy dump --native shows more."
        advice = f"There are no stacks, since {outside.frozen_obstacle}." if outside.frozen_obstacle else advice
        where = str(place) if place else None
        yield Diagnosis(HANG, CRITICAL, text, advice, where=where, evidence={**evidence, **condition.last_work()})
    elif still and still.seconds >= max(_patience(condition, still), _LONGER * pause):
        yield _diagnosis(condition, still, pause)


def _waits_for_peers(condition: Condition) -> bool:
    part = condition.standstill.use.part if condition.standstill else None
    return part == NETWORK or (part == ENGINE and condition.latest.vitals.is_distributed)


def _patience(condition: Condition, still: Standstill) -> float:
    if not condition.has_rhythm:
        return _BEFORE_ANY_STEP_SECONDS if still.use.part in (ENGINE, NETWORK) and not still.is_moving else float("inf")
    if _waits_for_peers(condition) and any(peer.is_working for peer in condition.outside.peers):
        return _MOVING_SECONDS  # as while one rank validates
    return _MOVING_SECONDS if still.is_moving else _ON_CPU_SECONDS if still.is_on_cpu else _BLOCKED_SECONDS


def _diagnosis(condition: Condition, still: Standstill, pause: float) -> Diagnosis:
    place, at = still.use.place, f" at {still.use.place}" if still.use.place else ""
    awaited = _awaited(condition) if _waits_for_peers(condition) else []
    if _waits_for_peers(condition):
        state = f"It waits{at} for {' and '.join(words for _, words in awaited) or 'another rank'}."
        advice = "Every rank must make the same number of updates. Look for one that has ended, or that stands still."
    elif still.use.part == DATA and still.worker_place:
        state, place = f"It waits{at} for a batch, and a worker stands at {still.worker_place}.", still.worker_place
        advice = _READ_THE_STACKS
    elif still.use.part == DATA:
        state = f"It waits{at} for a batch."
        advice = "If the loader has workers, one may have died and lost its batch: check memory and /dev/shm."
    elif still.use.part == ENGINE:
        state, advice = f"It waits{at} for MXNet's engine.", "Look at a custom operator's thread, and at the devices."
    elif still.is_on_cpu:
        state, advice = f"It is busy{at}.", "If that is work which ends, a pause this long is normal from then on."
    else:
        state, advice = f"It is blocked{at}.", _READ_THE_STACKS
    has = "had" if condition.has_ended else "has"
    before = f", and its longest pause before was {rough_duration(pause)}" if pause > 5 else ""
    return Diagnosis(
        HANG,
        WARNING if still.is_on_cpu and still.use.part not in (ENGINE, NETWORK) else CRITICAL,
        f"The loop {has} stood still for {rough_duration(still.seconds)}{before}. {state}",
        advice,
        where=str(place) if place else None,
        evidence={
            "seconds": still.seconds,
            "part": NETWORK if _waits_for_peers(condition) else still.use.part,
            "waits_for": [rank for rank, _ in awaited],
            "stacks": still.stacks,
            **condition.last_work(),
        },
    )


def _awaited(condition: Condition) -> list[tuple[str, str]]:
    """Among the ranks that the same `watch` or sidecar serves."""
    reasons = {"finished": "has finished", "failed": "has failed"}
    peers = [peer for peer in condition.outside.peers if peer.state in reasons or peer.stands_outside_a_wait]
    return [(one.rank, f"rank {one.rank}, which {reasons.get(one.state, 'is stuck elsewhere')}") for one in peers[:4]]

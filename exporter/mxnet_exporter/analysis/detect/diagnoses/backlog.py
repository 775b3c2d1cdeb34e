"""The loop queues steps faster than the engine runs them."""

from __future__ import annotations

from typing import Any, Iterator

from ....model.report import INFO, WARNING, Diagnosis
from ....units import duration, rough_duration, size
from ...stats.condition import Condition

_GRAVE_BYTES = 100e6
_ADVICE = "Wait for a result every few steps, with loss.wait_to_read() or mx.nd.waitall(). That loses no speed."


def check(condition: Condition) -> Iterator[Diagnosis]:
    if condition.growth.backlog:
        lag, grown = condition.growth.backlog
        text = f"The loop is at least {lag.steps:,} steps ahead of the engine, so its own step time is too short"
        text += f": the engine takes {duration(lag.step_seconds)} for each." if lag.step_seconds else "."
        facts: dict[str, Any] = {
            "steps_queued": lag.steps,
            "engine_step_seconds": lag.step_seconds,
            "grown_bytes": grown,
        }
        if grown > _GRAVE_BYTES:
            text += f" Queued steps hold their arrays, and memory has grown by {size(grown)}."
            growing = [one for one in condition.growth.growing if one.rises and one.headroom_bytes is not None]
            ends = (((one.headroom_bytes or 0) * one.rises[-1].seconds / one.rises[-1].amount, one) for one in growing)
            for left, one in sorted(ends)[:1]:
                text += f" At this rate it runs out in {rough_duration(left)}."
                facts.update(memory=one.memory, exhaustion_seconds=left)
        yield Diagnosis("backlog", WARNING if grown > _GRAVE_BYTES else INFO, text, _ADVICE, evidence=facts)

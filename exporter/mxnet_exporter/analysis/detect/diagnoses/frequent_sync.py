"""The script reads results back many times in a step, and each read waits for the engine."""

from __future__ import annotations

from typing import Iterator

from ....model.report import Diagnosis
from ...stats.condition import Condition
from ..costs import calling_mxnet, cost

_ADVICE = "Call asnumpy() once on the whole array, or add the values up in MXNet and read the sum."


def check(condition: Condition) -> Iterator[Diagnosis]:
    recent = condition.recent
    spot = next((spot for spot, reads in calling_mxnet(recent) if reads), None)
    if spot and recent.steps:
        reads = recent.reads / recent.steps
        text = f"The loop reads results {reads:,.0f} times a step, and {spot.place} takes {spot.share:.0%} of its time"
        yield from cost("frequent_sync", recent, spot.share, spot, text, _ADVICE, reads_per_step=reads)

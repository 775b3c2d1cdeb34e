"""The loop sleeps, or waits for something other than data, MXNet or a peer. That may well be meant."""

from __future__ import annotations

from typing import Iterator

from ....model.report import Diagnosis
from ....model.vitals import IDLE
from ...stats.condition import Condition
from ..costs import cost, of_part

_ADVICE = "If the loop does not need what it waits for there, move that to another thread."


def check(condition: Condition) -> Iterator[Diagnosis]:
    share, spot, at = of_part(condition.recent, IDLE)
    text = f"The loop is asleep or blocked {share:.0%} of its time{at}"
    return cost("idle_time", condition.recent, share, spot, text, _ADVICE, grave=False)

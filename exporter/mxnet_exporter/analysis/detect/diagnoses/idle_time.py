"""The loop sleeps, or waits for something other than data, MXNet or a peer. That may well be meant."""

from __future__ import annotations

from typing import Iterator

from ....model.report import Diagnosis
from ....model.vitals import IDLE
from ...stats.condition import Condition
from ..costs import cost_of_part


def check(condition: Condition) -> Iterator[Diagnosis]:
    return cost_of_part(condition, "idle_time", IDLE, "Sleeping or being blocked takes", grave=False)

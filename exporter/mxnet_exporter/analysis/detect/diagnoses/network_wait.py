"""The loop waits for its peers."""

from __future__ import annotations

from typing import Iterator

from ....model.report import Diagnosis
from ....model.vitals import NETWORK
from ...stats.condition import Condition
from ..costs import cost_of_part

_ADVICE = "If another rank waits much less, it is the slow one: look at its diagnoses."


def check(condition: Condition) -> Iterator[Diagnosis]:
    return cost_of_part(condition, "network_wait", NETWORK, "Waiting for peers takes", _ADVICE)

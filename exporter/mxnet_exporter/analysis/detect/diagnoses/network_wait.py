"""The loop waits for its peers."""

from __future__ import annotations

from typing import Iterator

from ....model.report import Diagnosis
from ....model.vitals import NETWORK
from ...stats.condition import Condition
from ..costs import cost, of_part

_ADVICE = (
    "If another rank waits much less, it is the slow one: look at its diagnoses. If all wait alike, the exchange "
    "itself is slow: use a larger batch, compress the gradients, or check the link."
)


def check(condition: Condition) -> Iterator[Diagnosis]:
    share, spot, at = of_part(condition.recent, NETWORK)
    text = f"The loop waits for its peers {share:.0%} of its time{at}"
    return cost("network_wait", condition.recent, share, spot, text, _ADVICE)

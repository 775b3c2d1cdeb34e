"""Saving holds the loop up."""

from __future__ import annotations

from typing import Iterator

from ....model.report import Diagnosis
from ....model.vitals import SAVE
from ...stats.condition import Condition
from ..costs import cost, of_part

_ADVICE = "Save less often, leave out parameters that do not change, or write to a faster disk."


def check(condition: Condition) -> Iterator[Diagnosis]:
    share, spot, at = of_part(condition.recent, SAVE)
    return cost("save_time", condition.recent, share, spot, f"Saving takes {share:.0%} of the loop's time{at}", _ADVICE)

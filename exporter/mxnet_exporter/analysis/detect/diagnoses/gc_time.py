"""Python's garbage collector holds the loop up."""

from __future__ import annotations

from typing import Iterator

from ....model.report import Diagnosis
from ....model.vitals import GC
from ...stats.condition import Condition
from ..costs import cost

_ADVICE = "Remove any gc.collect() from the loop, and call gc.freeze() once the data is loaded."


def check(condition: Condition) -> Iterator[Diagnosis]:
    share = condition.recent.share(GC)
    text = f"Python's garbage collector takes {share:.0%} of the loop's time"
    return cost("gc_time", condition.recent, share, None, text, _ADVICE)

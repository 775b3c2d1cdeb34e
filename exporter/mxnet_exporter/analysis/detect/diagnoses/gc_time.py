"""Python's garbage collector holds the loop up."""

from __future__ import annotations

from typing import Iterator

from ....model.report import Diagnosis
from ....model.vitals import GC
from ...stats.condition import Condition
from ..costs import cost_of_part

_ADVICE = "Remove any gc.collect() from the loop, and call gc.freeze() once the data is loaded."


def check(condition: Condition) -> Iterator[Diagnosis]:
    return cost_of_part(condition, "gc_time", GC, "Python's garbage collector takes", _ADVICE)

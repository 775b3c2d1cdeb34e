"""A scalar that the loop reads, as it does its loss, stays NaN or infinite."""

from __future__ import annotations

from typing import Iterator

from ....model.report import WARNING, Diagnosis
from ....units import rough_duration
from ...stats.condition import Condition

_MANY_READS = 20  # a loss scale for float16 may overflow in the first 16 steps
_FEW_READS, _MANY_PASSES = 3, 200  # for a loop that reads it only now and then


def check(condition: Condition) -> Iterator[Diagnosis]:
    found = condition.latest.vitals.not_finite
    if found and (found.reads >= _MANY_READS or (found.reads >= _FEW_READS and found.passes >= _MANY_PASSES)):
        where = str(found.place) if found.place else None
        yield Diagnosis(
            "not_finite",
            WARNING,
            f"The value that is read{f' at {where}' if where else ''} has been NaN or infinite {found.reads:,} times "
            f"in a row, over {rough_duration(found.seconds)}. If that is the loss, training has diverged.",
            "",
            where=where,
            evidence={"reads": found.reads, "seconds": found.seconds},
        )

"""The script keeps arrays for good."""

from __future__ import annotations

from typing import Iterator

from ....model.report import Diagnosis
from ...stats.condition import Condition
from ..leaks import ARRAYS, leaks

_ADVICE = "Look for a list or a sum that keeps them. Keep asscalar() of a loss instead of the array, or bound the list."


def check(condition: Condition) -> Iterator[Diagnosis]:
    for leak in leaks(condition, ARRAYS):
        if kept := leak.kept:
            where = str(kept.place) if kept.place else None
            count = round(kept.per_second, int(kept.per_second < 10))
            cause = f"About {count:g} arrays a second of shape {kept.shape or 'unknown'} are kept"
            cause += f", made at {where}." if where else "."
            if kept.may_hold_more and kept.bytes_per_second < leak.rate / 4:
                cause += " They are small, but each can hold its graph, or the array that it is a view of."
            facts = {"shape": kept.shape, "arrays_per_second": kept.per_second}
            yield leak.diagnosis("array_leak", cause, _ADVICE, where, **facts)

"""MXNet has no pool for a CPU's arrays. malloc may give their memory back in each step, and take it again."""

from __future__ import annotations

from typing import Iterator

from ....model.report import KEEP_MEMORY, Diagnosis
from ...stats.condition import Condition
from ..costs import cost


def check(condition: Condition) -> Iterator[Diagnosis]:
    """Memory that is kept is also still in the cache, so this has no bound."""
    share = condition.recent.page_faults
    if share and not condition.latest.serving:
        text = f"Page faults take about {share:.0%} of the loop's time, as memory is given back and taken again."
        is_kept = any(name.startswith("MALLOC_") for name in condition.variables)
        advice = "" if is_kept else f"Set {KEEP_MEMORY}, so that the process keeps it. It will hold more."
        yield from cost(condition, "page_faults", share, share, text, advice, grave=False, gain_at_most=None)

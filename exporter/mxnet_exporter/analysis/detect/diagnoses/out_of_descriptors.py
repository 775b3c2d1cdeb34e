"""The process has used up its file descriptors, or nearly."""

from __future__ import annotations

from typing import Iterator

from ....model.report import CRITICAL, WARNING, Diagnosis
from ...stats.condition import Condition

_BATCHES = "batches from a DataLoader's workers, each of which holds one for as long as it lives"
_COPY = "Keep asnumpy() or copyto(mx.cpu()) of a batch instead of the batch itself."


def check(condition: Condition) -> Iterator[Diagnosis]:
    if condition.latest.vitals.full_descriptors:
        limit, holders = condition.latest.vitals.full_descriptors
        are_batches, has_failed = holders == "arrays", condition.has_failed
        yield Diagnosis(
            "out_of_descriptors",
            CRITICAL if has_failed else WARNING,
            f"The process {'ran' if has_failed else 'is about to run'} out of file descriptors, of which it may have "
            f"{limit:,}. Most are {_BATCHES if are_batches else f'open {holders}'}.",
            _COPY if are_batches else "",
            evidence={"limit": limit, "holders": holders},
        )

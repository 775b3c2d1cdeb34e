"""Calls of MXNet's C API."""

from __future__ import annotations

from typing import Iterator

from ...analysis.stats.snapshot import Snapshot
from ..family import Family, Sample, tally_samples

FAMILY = Family()
CALLS = FAMILY.metric("c_api_calls_total", "function", "C API calls, with the c_api setting.")
SECONDS = FAMILY.metric("c_api_seconds_total", "function", "Time in those calls, waiting included.")


@FAMILY.sampled_by
def samples(snapshot: Snapshot) -> Iterator[Sample]:
    for name, tally in snapshot.totals.c_api.items():
        yield from tally_samples(CALLS, SECONDS, (name,), tally)

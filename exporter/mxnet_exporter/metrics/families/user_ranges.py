"""The script's own profiler tasks, counters and markers."""

from __future__ import annotations

from typing import Iterator

from ...analysis.stats.snapshot import Snapshot
from ..family import Family, Sample, tally_samples

FAMILY = Family()
CALLS = FAMILY.metric("user_range_calls_total", "domain name", "The script's profiler tasks, frames and events.")
SECONDS = FAMILY.metric("user_range_seconds_total", "domain name", "Time in those.")
VALUE = FAMILY.metric("user_value", "domain name", "The value of one of the script's profiler counters.")
MARKS = FAMILY.metric("user_marks_total", "domain name", "Marks of one of the script's profiler markers.")


@FAMILY.sampled_by
def samples(snapshot: Snapshot) -> Iterator[Sample]:
    for domain, tallies in snapshot.totals.ranges.items():
        for name, tally in tallies.items():
            yield from tally_samples(CALLS, SECONDS, (domain, name), tally)
    for metric, values in ((VALUE, snapshot.latest.user_counters), (MARKS, snapshot.latest.user_markers)):
        for item in values:
            yield metric, (item.domain, item.name), item.value

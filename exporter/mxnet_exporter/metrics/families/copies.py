"""Copies between and within devices."""

from __future__ import annotations

from typing import Iterator

from ...analysis.stats.snapshot import Snapshot
from ...analysis.stats.tallies import copies_in
from ..family import Family, Sample

FAMILY = Family()
CALLS = FAMILY.metric("copy_calls_total", "direction", "Copies that the engine ran as tasks of their own.")
SECONDS = FAMILY.metric("copy_seconds_total", "direction", "Time in those copies.")
BYTES = FAMILY.metric(
    "copy_bytes_total", "direction", "Bytes copied. These are not quite the same copies as those that are timed."
)
REASONS = FAMILY.metric("copy_reason_bytes_total", "direction reason", "The same bytes, by why they moved.")
COMPLETE = FAMILY.metric("copy_bytes_complete", "", "0 if the job makes copies whose bytes cannot be counted.")


@FAMILY.sampled_by
def samples(snapshot: Snapshot) -> Iterator[Sample]:
    for copy in copies_in((name, tally.calls, tally.seconds) for name, tally in snapshot.totals.operators.items()):
        yield CALLS, (copy.direction,), copy.calls
        yield SECONDS, (copy.direction,), copy.total_seconds
    for direction, size in snapshot.latest.copy_bytes.items():
        yield BYTES, (direction,), size
    for direction, sizes in snapshot.latest.copy_reasons.items():
        for reason, size in sizes.items():
            yield REASONS, (direction, reason), size
    if snapshot.latest.uncounted_copies is not None:
        yield COMPLETE, (), not snapshot.latest.uncounted_copies

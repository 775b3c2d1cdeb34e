"""Memory in MXNet's arrays."""

from __future__ import annotations

from typing import Iterator

from ...analysis.stats.snapshot import Snapshot
from ..family import Family, Sample

FAMILY = Family()
USED = FAMILY.metric("memory_used_bytes", "device", "Bytes that MXNet's arrays hold, to within the error.")
ERROR = FAMILY.metric("memory_used_error_bytes", "device", "How far that may be off. With the timer it is 0.")
PEAK = FAMILY.metric("memory_peak_bytes", "device", "The most held in the last 2 minutes.")
COMPLETE = FAMILY.metric(
    "memory_complete", "", "0 if the memory figures miss allocations made while we were not recording."
)


@FAMILY.sampled_by
def samples(snapshot: Snapshot) -> Iterator[Sample]:
    yield COMPLETE, (), snapshot.latest.memory_complete
    for device, memory in snapshot.totals.memory.items():
        yield USED, (device,), memory.used
        yield ERROR, (device,), None if snapshot.latest.memory_sampled else memory.error
        yield PEAK, (device,), memory.peak

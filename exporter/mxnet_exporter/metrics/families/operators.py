"""Calls of each operator."""

from __future__ import annotations

from typing import Iterator

from ...analysis.stats.histogram import OPERATOR_BUCKETS
from ...analysis.stats.snapshot import Snapshot
from ...model.kinds import kind_of
from ..family import Family, Sample, tally_samples

FAMILY = Family()
CALLS = FAMILY.metric("operator_calls_total", "operator kind", "Calls of each operator.")
SECONDS = FAMILY.metric("operator_seconds_total", "operator kind", "Time in those calls, on the engine's threads.")
DURATIONS = FAMILY.metric(
    "operator_duration_seconds",
    "operator device",
    "Duration of every call; with MXNet's profiler, of the traced ones.",
    OPERATOR_BUCKETS,
)


@FAMILY.sampled_by
def samples(snapshot: Snapshot) -> Iterator[Sample]:
    for name, tally in snapshot.totals.operators.items():
        yield from tally_samples(CALLS, SECONDS, (name, kind_of(name)), tally)
    for name, by_device in snapshot.totals.latencies.items():
        for device, histogram in by_device.items():
            yield DURATIONS, (name, device), histogram

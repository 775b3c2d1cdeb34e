"""Calls of a network outside training, and whether the process is a server."""

from __future__ import annotations

from typing import Iterator

from ...analysis.stats.histogram import INFERENCE_BUCKETS
from ...analysis.stats.snapshot import Snapshot
from ..family import Family, Sample

FAMILY = Family()
DURATIONS = FAMILY.metric(
    "inference_duration_seconds",
    "model",
    "From a call of a network outside training until its outputs are ready. Every call counts.",
    INFERENCE_BUCKETS,
)
SAMPLES = FAMILY.metric("inference_samples_total", "model", "Samples in those calls, where that is known.")
BUSY = FAMILY.metric("inference_busy_seconds_total", "", "Time in which at least one such call was under way.")
SERVING = FAMILY.metric("serving", "", "1 if the process serves requests, and so has no steps.")
IDLE = FAMILY.metric("idle", "", "1 while it waits for a request, for its children or at a prompt.")


@FAMILY.sampled_by
def samples(snapshot: Snapshot) -> Iterator[Sample]:
    models = snapshot.totals.models
    for name, model in models.items():
        yield DURATIONS, (name,), model.durations
        yield SAMPLES, (name,), model.samples
    yield BUSY, (), snapshot.totals.inference_seconds if models else None
    if "activity" in snapshot.latest.sources:  # a trainer of release 0.1 does not say
        yield SERVING, (), snapshot.latest.serving
        yield IDLE, (), snapshot.is_idle

"""The loop's steps, by phase."""

from __future__ import annotations

from typing import Iterator

from ...analysis.stats.histogram import STEP_BUCKETS
from ...analysis.stats.snapshot import Snapshot
from ...model.window import STATES
from ..family import Family, Sample

FAMILY = Family()
DURATIONS = FAMILY.metric(
    "step_duration_seconds", "phase", "Time from one step's end to the next, in the loop.", STEP_BUCKETS
)
SAMPLES = FAMILY.metric(
    "samples_total", "phase", "Samples that the networks were fed, in the steps where that is known."
)
DATA_WAIT = FAMILY.metric(
    "data_wait_seconds_total", "phase", "Time the loop waited for batches. Sampled but for a DataLoader or DataIter."
)
PARTS = FAMILY.metric(
    "step_part_seconds_total",
    "phase part",
    "The steps' time, split without overlap by timers and by samples of the stack.",
)
STATE = FAMILY.metric("training_state", "state", "1 for the current state: starting, running, finished or failed.")


@FAMILY.sampled_by
def samples(snapshot: Snapshot) -> Iterator[Sample]:
    for state in STATES:
        yield STATE, (state,), state == snapshot.state
    for name, phase in snapshot.totals.phases.items():
        yield DURATIONS, (name,), phase.durations
        yield SAMPLES, (name,), phase.samples
        yield DATA_WAIT, (name,), phase.data_seconds
        for part, seconds in phase.split.items():
            yield PARTS, (name, part), seconds

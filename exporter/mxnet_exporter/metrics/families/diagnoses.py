"""The diagnoses that alerts are built on."""

from __future__ import annotations

from typing import Iterator

from ...model.report import OUT_OF_MEMORY
from ...stats.snapshot import Snapshot
from ..family import Family, Sample

FAMILY = Family()
ACTIVE = FAMILY.metric("diagnosis_active", "code", "1 while this diagnosis stands. Only out_of_memory is exported.")
INFO = FAMILY.metric("diagnosis_info", "code where", "The place that a standing diagnosis names. Always 1.")


@FAMILY.sampled_by
def samples(snapshot: Snapshot) -> Iterator[Sample]:
    exhaustion = snapshot.out_of_memory
    if exhaustion:
        yield ACTIVE, (OUT_OF_MEMORY,), 1
        yield INFO, (OUT_OF_MEMORY, exhaustion.device), 1

"""The diagnoses, on which alerts are built."""

from __future__ import annotations

from typing import Iterator

from ...analysis.stats.snapshot import Snapshot
from ..family import Family, Sample

FAMILY = Family()
ACTIVE = FAMILY.metric("diagnosis_active", "code", "1 while this diagnosis is active.")
EXHAUSTION = FAMILY.metric("memory_exhaustion_seconds", "memory", "Time until a memory that keeps growing runs out.")
INFO = FAMILY.metric("diagnosis_info", "code where", "The place that an active diagnosis names. Always 1.")


@FAMILY.sampled_by
def samples(snapshot: Snapshot) -> Iterator[Sample]:
    places = {one.code: one.where for one in reversed(snapshot.diagnoses)}
    for one in snapshot.diagnoses:
        if "memory" in one.evidence:
            yield EXHAUSTION, (one.evidence["memory"],), one.evidence["exhaustion_seconds"]
    for code, where in places.items():
        yield ACTIVE, (code,), 1
        yield INFO, (code, where), 1

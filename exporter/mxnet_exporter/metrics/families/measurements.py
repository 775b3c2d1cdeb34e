"""Values that a source has described itself."""

from __future__ import annotations

from typing import Iterator

from ...stats.snapshot import Snapshot
from ..family import Family, Sample, define

FAMILY = Family()


@FAMILY.sampled_by
def samples(snapshot: Snapshot) -> Iterator[Sample]:
    for item in snapshot.latest.measurements:
        yield define(item.name, item.labels, item.help), tuple(item.labels.values()), item.value

"""CPU and memory of the process and its workers."""

from __future__ import annotations

from typing import Iterator

from ...analysis.stats.snapshot import Snapshot
from ..family import Family, Sample

FAMILY = Family()

FAMILY.metric("process_cpu_seconds_total", "", "CPU time of the training process.")
FAMILY.metric("process_cpu_limit_cores", "", "Cores it may use, by affinity and container quota.")
FAMILY.metric("process_resident_memory_bytes", "", "Its resident memory.")
FAMILY.metric(
    "process_memory_headroom_bytes", "", "Memory that it can still get, by the host and the container's limit."
)
FAMILY.metric("workers", "", "Live multiprocessing children, such as data-loader workers.")
FAMILY.metric("worker_cpu_seconds_total", "", "CPU time of those, and of all children that have ended.")
FAMILY.metric("worker_resident_memory_bytes", "", "Their resident memory, with shared pages counted in each.")


@FAMILY.sampled_by
def samples(snapshot: Snapshot) -> Iterator[Sample]:
    for metric in FAMILY.metrics:
        yield metric, (), snapshot.latest.process.get(metric.name[len("mxnet_") :])

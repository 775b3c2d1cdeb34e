"""What the driver says of each GPU."""

from __future__ import annotations

from typing import Iterator

from ...analysis.stats.snapshot import Snapshot
from ..family import Family, Sample

FAMILY = Family()
INFO = FAMILY.metric("gpu_info", "gpu uuid device model", "A GPU that the job uses, or may yet use. Always 1.")
IN_USE = FAMILY.metric("gpu_in_use", "gpu uuid device", "1 if the job has a context on this GPU, and 0 if it has none.")
UP = FAMILY.metric("gpu_up", "gpu uuid device", "0 if the GPU is lost or its driver has not answered for 5 seconds.")
THROTTLED = FAMILY.metric(
    "gpu_throttled", "gpu uuid device reason", "1 while the clocks are held down for this reason."
)
ECC_ERRORS = FAMILY.metric(
    "gpu_ecc_errors_total", "gpu uuid device kind", "Corrected and uncorrected errors since the driver loaded."
)
XID = FAMILY.metric("gpu_xid_timestamp_seconds", "gpu uuid device xid", "When this XID error was last seen.")
_READINGS = {
    metric.name: metric
    for metric in (
        FAMILY.metric(
            "gpu_utilization_ratio", "gpu uuid device", "Share of time with a kernel running, at the last sample."
        ),
        FAMILY.metric(
            "gpu_utilization_peak_ratio", "gpu uuid device", "The highest such sample in the last 2 minutes."
        ),
        FAMILY.metric(
            "gpu_busy_seconds_total", "gpu uuid device", "Utilization summed over time, from 5 samples a second."
        ),
        FAMILY.metric(
            "gpu_observed_seconds_total", "gpu uuid device", "The time those samples cover: divide the busy time by it."
        ),
        FAMILY.metric("gpu_memory_used_bytes", "gpu uuid device", "Memory in use on the GPU, by all processes."),
        FAMILY.metric("gpu_memory_peak_bytes", "gpu uuid device", "The highest such sample in the last 2 minutes."),
        FAMILY.metric("gpu_memory_total_bytes", "gpu uuid device", "Memory that the GPU has."),
        FAMILY.metric(
            "gpu_process_memory_bytes", "gpu uuid device", "Memory that this process holds, where the driver names it."
        ),
        FAMILY.metric("gpu_power_watts", "gpu uuid device", "Power drawn."),
        FAMILY.metric("gpu_power_limit_watts", "gpu uuid device", "The enforced power limit."),
        FAMILY.metric(
            "gpu_energy_joules_total", "gpu uuid device", "Energy used by the whole GPU since the driver loaded."
        ),
        FAMILY.metric("gpu_temperature_celsius", "gpu uuid device", "Core temperature."),
        FAMILY.metric("gpu_sm_clock_hertz", "gpu uuid device", "Multiprocessor clock."),
        FAMILY.metric("gpu_memory_clock_hertz", "gpu uuid device", "Memory clock."),
        FAMILY.metric(
            "gpu_pcie_transmit_bytes_per_second",
            "gpu uuid device",
            "PCIe traffic from the GPU: a 20 ms sample every 2 seconds.",
        ),
        FAMILY.metric(
            "gpu_pcie_receive_bytes_per_second", "gpu uuid device", "PCIe traffic to the GPU, sampled in the same way."
        ),
    )
}


@FAMILY.sampled_by
def samples(snapshot: Snapshot) -> Iterator[Sample]:
    for gpu in snapshot.latest.gpus:
        labels = (str(gpu.index), gpu.uuid, gpu.device)
        yield IN_USE, labels, gpu.in_use
        for kind, count in gpu.ecc_errors.items():
            yield ECC_ERRORS, (*labels, kind), count
        for xid, time in gpu.xids.items():
            yield XID, (*labels, str(xid)), time
        if snapshot.is_stale:  # readings go, but not the errors that may have ended the job
            continue
        yield INFO, (*labels, gpu.model), 1
        yield UP, labels, gpu.up
        for name, metric in _READINGS.items():
            yield metric, labels, gpu.values.get(name[len("mxnet_gpu_") :])
        for reason, throttled in gpu.throttled.items():
            yield THROTTLED, (*labels, reason), throttled

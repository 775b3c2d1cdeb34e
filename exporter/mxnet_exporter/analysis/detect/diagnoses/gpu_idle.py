"""The loop gives its GPUs little to do."""

from __future__ import annotations

from typing import Iterator

from ....model.kinds import COMPUTE
from ....model.report import INFO, Diagnosis, Profile
from ....model.vitals import PARTS, UNKNOWN
from ...stats.condition import Condition
from ..costs import is_settled

_IDLE_UTILIZATION = 0.3
_FEWEST_SECONDS = 10.0  # NVML's figure trails


def check(condition: Condition) -> Iterator[Diagnosis]:
    recent, load = condition.recent, None if condition.latest.serving else condition.recent.gpu_utilization
    if load is not None and load < _IDLE_UTILIZATION and is_settled(condition) and recent.seconds > _FEWEST_SECONDS:
        part = max((part for part in PARTS if part != UNKNOWN), key=recent.share)
        yield Diagnosis(
            "gpu_idle",
            INFO,
            f"The busiest GPU works only {load:.0%} of the time. The loop's largest part is '{part}', at "
            f"{recent.share(part):.0%}.",
            "",
            1 - load,
            evidence={"utilization": load, "largest_part": part},
        )


def find(profile: Profile) -> Iterator[Diagnosis]:
    """In a saved trace. One that begins with the job holds its start-up too."""
    used = {row.device for row in profile.operators if row.kind == COMPUTE}
    gpus = [(one.busy_ratio or 0, one.device) for one in profile.devices if one.device.startswith("gpu")]
    load, device = max((gpu for gpu in gpus if gpu[1] in used), default=(1.0, ""))
    if not profile.live and load < _IDLE_UTILIZATION:
        yield Diagnosis(
            "gpu_idle",
            INFO,
            f"{device} is busy only {load:.0%} of the time{', and it is the busiest GPU' * (len(gpus) > 1)}.",
            "Unless the trace is mostly start-up, it waits for data, Python or the CPU. Run the job under "
            "`mxnet-exporter watch` to learn which.",
            1 - load,
            device,
            {"utilization": load},
        )

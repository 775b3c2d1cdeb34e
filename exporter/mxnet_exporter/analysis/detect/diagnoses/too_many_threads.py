"""MXNet has more busy threads than the process has cores."""

from __future__ import annotations

from typing import Iterator

from ....model.report import INFO, WARNING, Diagnosis
from ...stats.condition import Condition

_OTHER_THREADS = 2  # of the engine, which are busy beside OpenMP's


def check(condition: Condition) -> Iterator[Diagnosis]:
    crowding, cores = condition.crowding, condition.latest.process.get("process_cpu_limit_cores")
    if crowding and cores and crowding.threads > 1.5 * cores + _OTHER_THREADS and crowding.waiting > cores / 2:
        most, asked = max(int(cores), 1), condition.variables.get("OMP_NUM_THREADS", "")
        are_openmps = int(asked) > most if asked.isdecimal() else not any(gpu.in_use for gpu in condition.latest.gpus)
        yield Diagnosis(
            "too_many_threads",
            WARNING if are_openmps else INFO,
            f"MXNet keeps {crowding.threads} threads busy on {cores:g} cores, and at any moment about "
            f"{crowding.waiting:.0f} of them wait for one.",
            f"Set OMP_NUM_THREADS={most}, or less if loaders or other ranks share these cores." * are_openmps,
            evidence={"threads": crowding.threads, "cores": cores, "waiting_threads": crowding.waiting},
        )

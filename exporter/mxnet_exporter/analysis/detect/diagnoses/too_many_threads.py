"""MXNet has more busy threads than the process has cores."""

from __future__ import annotations

from typing import Iterator

from ....model.report import WARNING, Diagnosis
from ...stats.condition import Condition

_OTHER_THREADS = 2  # of the engine, which are busy beside OpenMP's


def check(condition: Condition) -> Iterator[Diagnosis]:
    crowding, cores = condition.crowding, condition.latest.process.get("process_cpu_limit_cores")
    if crowding and cores and crowding.threads > 1.5 * cores + _OTHER_THREADS and crowding.waiting > cores / 2:
        yield Diagnosis(
            "too_many_threads",
            WARNING,
            f"MXNet keeps {crowding.threads} threads busy on {cores:g} cores, and at any moment about "
            f"{crowding.waiting:.0f} of them wait for one.",
            f"Set OMP_NUM_THREADS={max(int(cores), 1)}, or less if loaders or other ranks share these cores.",
            evidence={"threads": crowding.threads, "cores": cores, "waiting_threads": crowding.waiting},
        )

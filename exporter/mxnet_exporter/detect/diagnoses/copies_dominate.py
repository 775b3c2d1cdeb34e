"""More time goes to copying than to computing."""

from __future__ import annotations

from typing import Iterator

from ...model.kinds import COMPUTE, COPY
from ...model.report import WARNING, Diagnosis, Profile
from ...units import duration


def find(profile: Profile) -> Iterator[Diagnosis]:
    copy, compute = (profile.seconds_by_kind.get(kind, 0.0) for kind in (COPY, COMPUTE))
    if profile.kernels:
        copy = sum(item.total_seconds or 0 for item in profile.copies)
        compute = sum(kernel.total_seconds for kernel in profile.kernels)
    if copy > compute:
        worst = max(profile.copies, key=lambda item: item.total_seconds or 0)
        yield Diagnosis(
            "copies_dominate",
            WARNING,
            f"Copies dominate: {duration(copy)} copying against {duration(compute)} computing, most of it "
            f"{worst.direction.upper().replace('_TO_', ' to ')}.",
            "Create arrays on the device that uses them, copy each batch once, and call asnumpy() less often.",
            evidence={"copy_seconds": copy, "compute_seconds": compute, "direction": worst.direction},
        )

"""One GPU kernel takes most of the time."""

from __future__ import annotations

from collections import defaultdict
from typing import Iterator

from ....model.report import INFO, Diagnosis, Profile


def find(profile: Profile) -> Iterator[Diagnosis]:
    shares: defaultdict[str, float] = defaultdict(float)
    for kernel in profile.kernels:
        shares[kernel.label] += kernel.share or 0
    if len(shares) > 1 and max(shares.values()) > 0.5 and not profile.incomplete:
        name = max(shares, key=shares.__getitem__)
        text = f"{name} dominates: {shares[name]:.0%} of the time in GPU kernels."
        evidence = {"kernel": name, "share_of_kernel_time": shares[name]}
        yield Diagnosis("kernel_dominates", INFO, text, "", where=name, evidence=evidence)

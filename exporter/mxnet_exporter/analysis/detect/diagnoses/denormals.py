"""A layer that has slowed computes with denormal numbers."""

from __future__ import annotations

from typing import Iterator

from ....model.report import DENORMALS, Diagnosis, Profile
from .slowdown import severity_of

_ADVICE = "Set such tiny weights to zero, or lower the weight decay."


def find(profile: Profile) -> Iterator[Diagnosis]:
    for anomaly in profile.live.standing if profile.live else profile.anomalies:
        if DENORMALS in anomaly.causes:
            layer = anomaly.causes[DENORMALS]
            text = (
                f"{layer} computes with denormal numbers, which is the likely cause of a {anomaly.ratio:.1f}x slowdown."
            )
            yield Diagnosis(
                DENORMALS, severity_of(anomaly), text, _ADVICE, where=layer, evidence={"ratio": anomaly.ratio}
            )

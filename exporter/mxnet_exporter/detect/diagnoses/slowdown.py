"""The detector's verdicts: those that stand in a live job, and all that a saved trace had."""

from __future__ import annotations

from typing import Iterator

from msgspec import structs

from ...model.report import CRITICAL, INFO, INTERMITTENT, LARGER_INPUT, LASTING, SPIKE, WARNING, Diagnosis, Profile

_SPIKE_ADVICE = (
    "Look for what recurs at those steps: a checkpoint, another process on the device, a memory pool refill."
)
_BY_PATTERN = {
    LASTING: (
        "slowdown",
        CRITICAL,
        "Compare its input shape and dtype before and after: float64 and odd layouts miss the fast kernels.",
    ),
    INTERMITTENT: ("spikes", WARNING, _SPIKE_ADVICE),
    SPIKE: ("spikes", INFO, _SPIKE_ADVICE),
    LARGER_INPUT: ("larger_input", INFO, "Bucket or clip the longest inputs if the time matters."),
}


def find(profile: Profile) -> Iterator[Diagnosis]:
    for anomaly in profile.live.standing if profile.live else profile.anomalies:
        code, severity, advice = _BY_PATTERN[anomaly.pattern]
        evidence = {
            key: value for key, value in structs.asdict(anomaly).items() if key not in ("text", "time", "trace")
        }
        yield Diagnosis(code, severity, anomaly.text, advice, where=anomaly.layer, evidence=evidence)

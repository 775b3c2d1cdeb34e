"""The detector's verdicts: those that stand in a live job, and all that a saved trace had."""

from __future__ import annotations

from typing import Iterator

from msgspec import structs

from ....model.report import (
    CODES,
    CRITICAL,
    DRIFT,
    INFO,
    INTERMITTENT,
    LARGER_INPUT,
    LASTING,
    SPIKE,
    WARNING,
    Anomaly,
    Diagnosis,
    Profile,
)

_SEVERITIES = {LASTING: CRITICAL, DRIFT: WARNING, INTERMITTENT: WARNING}
_SPIKE_ADVICE = (
    "Look for what recurs at those steps: a checkpoint, another process on the device, a memory pool refill."
)
_WITHOUT_EVIDENCE = {
    INTERMITTENT: _SPIKE_ADVICE,
    SPIKE: _SPIKE_ADVICE,
    LARGER_INPUT: "Bucket or clip the longest inputs if the time matters.",
}
_FROM_A_FILE = "A saved trace does not show what changed. Run the job under `mxnet-exporter watch` to learn that."


def find(profile: Profile) -> Iterator[Diagnosis]:
    for anomaly in profile.live.standing if profile.live else profile.anomalies:
        pattern, fields = anomaly.pattern, structs.asdict(anomaly).items()
        advice = anomaly.advice or _WITHOUT_EVIDENCE.get(pattern, _FROM_A_FILE)
        evidence = {key: value for key, value in fields if key not in ("text", "time", "trace", "advice", "where")}
        yield Diagnosis(CODES[pattern], severity_of(anomaly), anomaly.text, advice, None, anomaly.where, evidence)


def severity_of(anomaly: Anomaly) -> str:
    return _SEVERITIES.get(anomaly.pattern, INFO)

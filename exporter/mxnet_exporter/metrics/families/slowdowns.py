"""What the detector has found, and whether it can find anything."""

from __future__ import annotations

from typing import Iterator

from ...analysis.stats.snapshot import Snapshot
from ...analysis.stats.tallies import NO_CALLS
from ...model.kinds import is_judged
from ...model.report import DRIFT
from ..family import Family, Sample, tally_samples

FAMILY = Family()
CALLS = FAMILY.metric("operator_slow_calls_total", "operator", "Calls that the detector found slow.")
SECONDS = FAMILY.metric("operator_slow_seconds_total", "operator", "Time that those calls lost against their baseline.")
RATIO = FAMILY.metric(
    "operator_slowdown_ratio", "operator pattern", "Time over baseline, while an operator has a verdict."
)
INFO = FAMILY.metric(
    "operator_slowdown_info",
    "operator device layer shape usual_shape",
    "The place that an operator's verdict names, as far as it is known. Always 1.",
)
STEP_RATIO = FAMILY.metric("step_slowdown_ratio", "phase", "Time over baseline, while the whole step has a verdict.")
DRIFT_RATIO = FAMILY.metric("step_drift_ratio", "phase", "The same for a lesser slowdown, or one from a growing input.")
READY = FAMILY.metric("exporter_detector_ready", "", "0 while a slowdown would pass unseen. The page says why.")


@FAMILY.sampled_by
def samples(snapshot: Snapshot) -> Iterator[Sample]:
    detection = snapshot.detection
    yield READY, (), not detection.not_ready
    for name in filter(is_judged, snapshot.totals.operators):  # from 0, or increase() would miss the first spike
        if detection.is_judging:
            yield from tally_samples(CALLS, SECONDS, (name,), detection.slow_calls.get(name, NO_CALLS))
    described = set()
    for anomaly in detection.standing:
        if anomaly.operator is None:
            yield DRIFT_RATIO if anomaly.pattern == DRIFT else STEP_RATIO, (anomaly.phase,), anomaly.ratio
            continue
        yield RATIO, (anomaly.operator, anomaly.pattern), anomaly.ratio
        if anomaly.operator not in described:
            described.add(anomaly.operator)
            yield INFO, (anomaly.operator, anomaly.device, anomaly.layer, anomaly.shape, anomaly.usual_shape), 1

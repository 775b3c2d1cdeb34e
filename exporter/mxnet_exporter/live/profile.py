"""The profile of a live or spooled run."""

from __future__ import annotations

from typing import Iterator

from ..detect.diagnoses import diagnosed
from ..model.records import Copy
from ..model.report import Live, Profile, UserCounter, UserRange
from ..stats.graph_view import live_view
from ..stats.profile import profile_of
from ..stats.snapshot import Snapshot


def profile_of_snapshot(snapshot: Snapshot, source: str | None = None) -> Profile:
    totals, latest, info = snapshot.totals, snapshot.latest, snapshot.info
    traced_share = min(totals.traced_calls / totals.calls, 1.0) if totals.calls else None
    profile = profile_of(totals, source or f"rank {info.rank}", "run", latest.elapsed)
    profile.ranges += [UserRange(marker.domain, marker.name, int(marker.value), None) for marker in latest.user_markers]
    profile.counters = [UserCounter(item.domain, item.name, item.value) for item in latest.user_counters]
    sizes = dict(latest.copy_bytes)
    for copy in profile.copies:
        copy.bytes = sizes.pop(copy.direction, None)
    profile.copies += [Copy(direction, None, None, size) for direction, size in sizes.items()]
    for copy in profile.copies:
        copy.reasons = latest.copy_reasons.get(copy.direction, {})
    profile.anomalies = list(snapshot.detection.recent)
    profile.graph = live_view(snapshot)
    profile.warnings = list(_warnings(snapshot, traced_share))
    profile.live = Live(
        info.rank,
        snapshot.state,
        latest.mxnet_version,
        info.mode,
        snapshot.age,
        traced_share,
        snapshot.maps_layers,
        list(snapshot.history),
        list(snapshot.detection.standing),
        latest.serving,
        snapshot.is_idle,
        latest.uncounted_copies or [],
        snapshot.out_of_memory,
    )
    return diagnosed(profile)


def _warnings(snapshot: Snapshot, traced_share: float | None) -> Iterator[str]:
    totals, latest = snapshot.totals, snapshot.latest
    yield from latest.notes
    if snapshot.detection.not_ready and totals.operators and not snapshot.detection.standing:
        yield f"The detector is not ready: {snapshot.detection.not_ready}"
    if snapshot.info.mode == "light":
        yield f"Light mode: operator totals cover the {totals.recorded_seconds:.1f} s that were recorded."
    if traced_share is not None and traced_share < 0.999:
        yield (
            f"Percentiles, mean memory and busy time come from the {traced_share:.1%} of calls that were traced. "
            "Calls, total time and peak memory are not sampled."
        )
    if latest.memory_complete is False:
        yield "Memory figures leave out arrays that were allocated while the exporter was not recording."
    if latest.uncounted_copies:
        yield f"The bytes copied leave out {', '.join(latest.uncounted_copies)}."
    if snapshot.crashed:
        yield "The process ended suddenly. What it did after its last report, about a second, is not counted."
    if totals.lost_windows:
        yield f"{totals.lost_windows} windows were lost, and the totals lack their calls."
    if totals.folded_calls:
        yield f"{totals.folded_calls} calls are counted as (other), because max_names was reached."
    for name, health in snapshot.sources.items():
        if not health.up:
            yield f"'{name}' is off: {health.message}"

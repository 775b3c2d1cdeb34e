"""The profile of a live or spooled run."""

from __future__ import annotations

from typing import Container, Iterator

from msgspec import structs

from ...model.records import Copy
from ...model.report import (
    COPIES,
    MEMORY,
    OPERATORS,
    PERCENTILES,
    Diagnosis,
    Live,
    Point,
    Profile,
    UserCounter,
    UserRange,
)
from ...model.views import Views
from ...model.window import Step
from ..detect.diagnoses import diagnosed
from ..stats.graph import TimedGraph
from ..stats.graph_view import live_view
from ..stats.profile import distributions_of, profile_of
from ..stats.run_record import record_of
from ..stats.snapshot import Snapshot
from ..stats.timeline_view import view_of_step_pair, view_of_stretches
from ..stats.totals import Totals

ALL_VIEWS = ("distributions", "timeline")
_ESTIMATED = (
    "Times on GPUs are estimates: a short call is timed only now and then, and counts as long as the last one like "
    "it. Counts are exact. With mode=full every call is timed."
)
_RECENT = "These are the last seconds that were traced. Between traces there are gaps."


def profile_of_snapshot(snapshot: Snapshot, source: str | None = None, views: Container[str] = ()) -> Profile:
    totals, latest = snapshot.totals, snapshot.latest
    traced_share = min(totals.traced_calls / totals.calls, 1.0) if totals.calls else None
    profile = _figures(snapshot, totals, source)
    profile.ranges += [UserRange(marker.domain, marker.name, int(marker.value), None) for marker in latest.user_markers]
    profile.counters = [UserCounter(item.domain, item.name, item.value) for item in latest.user_counters]
    profile.anomalies, profile.hot_lines = list(snapshot.detection.recent), list(totals.hot_lines)
    profile.typical_steps = list(filter(None, (times.typical(phase) for phase, times in totals.step_times.items())))
    profile.graph, profile.run = live_view(snapshot), record_of(snapshot)
    for text, topic in _warnings(snapshot, traced_share):
        profile.warn(text, topic)
    profile.live = _live(snapshot, traced_share, list(snapshot.history))
    profile.views = _views(snapshot, views) if views else None
    return _with_findings(profile, snapshot)


def outline_of_snapshot(snapshot: Snapshot) -> Profile:
    """Enough to set a rank beside the others, at little cost."""
    totals = Totals(phases=snapshot.totals.phases, models=snapshot.totals.models, memory=snapshot.totals.memory)
    profile = profile_of(totals, f"rank {snapshot.info.rank}", "run", snapshot.latest.elapsed)
    profile.live = _live(snapshot, None, list(snapshot.history[-1:]))
    return _with_findings(profile, snapshot)


def all_diagnoses(snapshot: Snapshot) -> tuple[Diagnosis, ...]:
    """Given those of its condition. None needs a percentile, which would cost most."""
    profile = _figures(snapshot, structs.replace(snapshot.totals, latencies={}, models={}, c_api={}, ranges={}))
    profile.live = _live(snapshot, None, [])
    return tuple(diagnosed(profile, snapshot.diagnoses).diagnoses)


def _figures(snapshot: Snapshot, totals: Totals, source: str | None = None) -> Profile:
    latest, sizes = snapshot.latest, dict(snapshot.latest.copy_bytes)
    profile = profile_of(totals, source or f"rank {snapshot.info.rank}", "run", latest.elapsed)
    for copy in profile.copies:
        copy.bytes = sizes.pop(copy.direction, None)
    profile.copies += [Copy(direction, None, None, size) for direction, size in sizes.items()]
    for copy in profile.copies:
        copy.reasons = latest.copy_reasons.get(copy.direction, {})
    return profile


def _with_findings(profile: Profile, snapshot: Snapshot) -> Profile:
    profile.diagnoses, profile.findings = list(snapshot.diagnoses), [one.sentences for one in snapshot.diagnoses]
    return profile


def _live(snapshot: Snapshot, traced_share: float | None, history: list[Point]) -> Live:
    totals, latest, info, graph = snapshot.totals, snapshot.latest, snapshot.info, snapshot.graphs.latest()
    return Live(
        info.rank,
        snapshot.state,
        latest.mxnet_version,
        info.mode,
        snapshot.age,
        traced_share,
        snapshot.maps_layers,
        history,
        list(snapshot.detection.standing),
        latest.serving,
        snapshot.is_idle,
        latest.uncounted_copies or [],
        snapshot.out_of_memory,
        latest.overhead,
        totals.recorded_seconds if totals.was_sampled else None,
        info.interval,
        latest.vitals.quiet_seconds,
        graph.measured_at if graph else None,
    )


def _views(snapshot: Snapshot, wanted: Container[str]) -> Views:
    def graph_of(step: Step) -> TimedGraph | None:
        return snapshot.graphs.find(step.phase, step.shape)

    views = Views(distributions_of(snapshot.totals) if "distributions" in wanted else {})
    if "timeline" in wanted:
        views.timeline = view_of_stretches(snapshot.timeline.recent, graph_of, _RECENT)
        views.anomalies = {
            str(key): view_of_step_pair(one, graph_of) for key, one in snapshot.detection.step_pairs.items()
        }
    return views


def _warnings(snapshot: Snapshot, traced_share: float | None) -> Iterator[tuple[str, str]]:
    """Each with the figures that it is about."""
    totals, latest = snapshot.totals, snapshot.latest
    yield from ((note, "") for note in latest.notes)
    if snapshot.detection.not_ready and totals.operators and not snapshot.detection.standing:
        yield f"The detector is not ready: {snapshot.detection.not_ready}", ""
    if totals.was_sampled:
        text = f"Operators are sampled: their totals cover the {totals.recorded_seconds:.1f} s that were recorded. "
        text += "So do the memory figures. " if latest.memory_sampled and totals.memory else ""
        yield f"{text}Steps, samples and inferences are exact.", OPERATORS
    if traced_share is not None and traced_share < 0.999:
        text = f"Percentiles, mean memory and busy time come from the {traced_share:.1%} of calls that were traced."
        yield text + ("" if totals.was_sampled else " Calls, total time and peak memory are not sampled."), PERCENTILES
    if latest.gpu_times_estimated:
        yield _ESTIMATED, OPERATORS
    if latest.memory_complete is False:
        yield "Memory figures leave out arrays that were allocated while the exporter was not recording.", MEMORY
    if latest.uncounted_copies:
        yield f"The bytes copied leave out {', '.join(latest.uncounted_copies)}.", COPIES
    if snapshot.crashed and not latest.by_timer:
        yield "The process ended suddenly. What it did after its last report, about a second, is not counted.", ""
    if totals.lost_windows:
        lacking = "steps" if latest.by_timer else "calls"
        yield f"{totals.lost_windows} windows were lost, and the totals lack their {lacking}.", ""
    if totals.folded_calls:
        yield f"{totals.folded_calls} calls are counted as (other), because max_names was reached.", OPERATORS
    for name, health in snapshot.sources.items():
        if not health.up:
            yield f"'{name}' is off: {health.message}", ""

"""The profile of a live or spooled run."""

from __future__ import annotations

from typing import Iterator

from ..pacing import breathe, paced
from ..read.records import Copy
from ..stats.histogram import Histogram
from ..stats.run import Run
from .findings import complete
from .graph_view import view_of
from .model import Device, Live, Memory, Operator, Phase, Profile, UserCounter, UserRange, operator_row


def profile_of_run(run: Run, source: str | None = None) -> Profile:
    with run.lock:
        totals, latest, graph = run.totals, run.latest, run.graphs.latest()
        traced_share = min(totals.traced_calls / totals.calls, 1.0) if totals.calls else None
        standing = run.verdicts()
        profile = Profile(source or f"rank {run.info.rank}", "run", latest.elapsed, list(_operators(run)))
        for device, memory in totals.memory.items():
            mean = run.curves[device].mean if device in run.curves else None
            profile.memory.append(Memory(device, memory.run_peak, None if mean is None else round(mean), memory.used))
        profile.devices = [
            Device(device, min(busy.microseconds / 1e6 / run.traced_seconds, 1.0))
            for device, busy in run.busy.items()
            if device and run.traced_seconds
        ]
        profile.c_api = [UserRange("", name, tally.calls, tally.seconds) for name, tally in totals.c_api.items()]
        profile.ranges = [
            UserRange(domain, name, tally.calls, tally.seconds)
            for domain, tallies in totals.ranges.items()
            for name, tally in tallies.items()
        ] + [UserRange(marker.domain, marker.name, int(marker.value), None) for marker in latest.user_markers]
        profile.counters = [UserCounter(item.domain, item.name, item.value) for item in latest.user_counters]
        profile.phases = [
            Phase(name, phase.durations.count, phase.durations.total / 1e6, phase.samples, phase.data_wait)
            for name, phase in totals.phases.items()
        ]
        profile.anomalies = run.recent_anomalies()
        profile.graph = view_of(graph, run.peak_bytes(graph)) if graph else None
        profile.warnings = list(_warnings(run, traced_share))
        profile.live = Live(
            run.info.rank,
            run.state,
            latest.mxnet_version,
            run.info.mode,
            run.age,
            traced_share,
            run.maps_layers,
            list(run.history.points),
            standing,
        )
    breathe()
    complete(profile, standing)
    breathe()
    sizes = dict(latest.copy_bytes)
    for copy in profile.copies:
        copy.bytes = sizes.pop(copy.direction, None)
    profile.copies += [Copy(direction, None, None, size) for direction, size in sizes.items()]
    return profile


def _operators(run: Run) -> Iterator[Operator]:
    """Totals are exact but know no device, so they are split by device only if every call was traced."""
    totals = run.totals
    all_traced = totals.traced_calls == totals.calls
    for name, tally in paced(totals.operators.items(), 1):
        by_device = totals.latencies.get(name, {})
        if all_traced and len(by_device) > 1:
            for device, one in by_device.items():
                yield operator_row(name, device, one.count, one.total / 1e6, one.longest / 1e6, one)
            continue
        merged = Histogram()
        for histogram in by_device.values():
            merged.merge(histogram)
        only = next(iter(by_device), None) if all_traced else None
        yield operator_row(name, only, tally.calls, tally.seconds, tally.longest, merged)


def _warnings(run: Run, traced_share: float | None) -> Iterator[str]:
    totals, latest = run.totals, run.latest
    if run.info.mode == "light":
        yield f"Light mode: operator totals cover the {totals.recorded_seconds:.1f} s that were recorded."
    if traced_share is not None and traced_share < 0.999:
        yield (
            f"Percentiles, mean memory and busy time come from the {traced_share:.1%} of calls that were traced. "
            "Calls, total time and peak memory are not sampled."
        )
    if latest.memory_complete is False:
        yield "Memory figures leave out arrays that were allocated while the exporter was not recording."
    if totals.lost_windows:
        yield f"{totals.lost_windows} windows were lost, and the totals lack their calls."
    if totals.folded_calls:
        yield f"{totals.folded_calls} calls are counted as (other), because max_names was reached."
    for name, health in {**latest.sources, **{name: s.health() for name, s in run.sources.items()}}.items():
        if not health.up:
            yield f"'{name}' is off: {health.message}"

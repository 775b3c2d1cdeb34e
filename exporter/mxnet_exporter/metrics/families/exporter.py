"""The exporter's own health and cost."""

from __future__ import annotations

from typing import Iterator, Mapping

from ...analysis.stats.snapshot import Snapshot
from ...model.window import SourceHealth
from ..family import Family, Sample

FAMILY = Family()
BUILD_INFO = FAMILY.metric(
    "exporter_build_info", "version", "The release that serves these metrics. Always 1; no rank."
)
RUN_INFO = FAMILY.metric("exporter_run_info", "mxnet_version mode", "A training process. Always 1.")
FORMER_RANK = FAMILY.metric(
    "exporter_former_rank_info",
    "former_rank",
    "The rank that a process had until its kvstore gave it another. Always 1.",
)
RUN_START = FAMILY.metric("exporter_run_start_timestamp_seconds", "", "When the exporter started in that process.")
WINDOW_AGE = FAMILY.metric("exporter_window_age_seconds", "", "Time since the rank's last window came.")
SOURCE_UP = FAMILY.metric("exporter_source_up", "source", "1 if this part works. The parts that serve have no rank.")
SOURCE_AGE = FAMILY.metric("exporter_source_age_seconds", "source", "Time since it last worked.")
SOURCE_ERRORS = FAMILY.metric("exporter_source_errors_total", "source", "Times that it failed.")
SOURCE_CPU = FAMILY.metric("exporter_source_cpu_seconds_total", "source", "What it has cost, where that is measured.")
SOURCE_DROPPED = FAMILY.metric(
    "exporter_source_dropped_total",
    "source",
    "Steps, traces, connections, layers of calls or damaged files that it gave up.",
)
RECORDED = FAMILY.metric(
    "exporter_recorded_seconds_total", "", "Time for which calls were counted. Divide operator counters by it."
)
OVERHEAD = FAMILY.metric(
    "exporter_overhead_ratio", "", "The share of the job's throughput that watching lately cost. Absent until known."
)
SAMPLED = FAMILY.metric("exporter_sampled", "figures", "1 while these figures are estimates. Only gpu_times can be.")
TRACED_CALLS = FAMILY.metric("exporter_traced_calls_total", "", "Calls that the histograms saw.")
JUDGED_CALLS = FAMILY.metric(
    "exporter_judged_calls_total", "", "Calls that the detector compared with their own baseline."
)
TRACE_CPU = FAMILY.metric(
    "exporter_trace_cpu_seconds_total", "", "CPU time of the profiler's traces in the training process."
)
TRACE_BUDGET_RATIO = FAMILY.metric(
    "exporter_trace_budget_ratio", "", "The share of one core allowed for that. Absent with the timer."
)
FOLDED_CALLS = FAMILY.metric(
    "exporter_folded_calls_total", "", "Calls counted as (other), because max_names was reached."
)
LOST_WINDOWS = FAMILY.metric(
    "exporter_lost_windows_total",
    "",
    "Windows that were given up before they were read. The counters lack their steps.",
)
DAMAGED_EVENTS = FAMILY.metric("exporter_damaged_events_total", "", "Trace events that could not be read.")
UNTIMED_CALLS = FAMILY.metric(
    "exporter_untimed_calls_total", "", "Calls counted without their time, because the clock jumped."
)
BASELINE_RESETS = FAMILY.metric(
    "exporter_baseline_resets_total", "", "Times that the current speed was accepted as normal."
)


@FAMILY.sampled_by
def samples(snapshot: Snapshot) -> Iterator[Sample]:
    totals, latest, info = snapshot.totals, snapshot.latest, snapshot.info
    yield RUN_INFO, (latest.mxnet_version, info.mode), 1
    yield FORMER_RANK, (info.former_rank or "",), 1 if info.former_rank else None
    yield from _source_samples(snapshot.sources, snapshot.age)
    yield RUN_START, (), info.started
    yield WINDOW_AGE, (), snapshot.age
    yield RECORDED, (), totals.recorded_seconds
    yield OVERHEAD, (), latest.overhead
    yield SAMPLED, ("operators",), latest.calls_sampled
    yield SAMPLED, ("memory",), None if latest.memory_complete is None else latest.memory_sampled
    yield SAMPLED, ("gpu_times",), latest.gpu_times_estimated
    yield TRACED_CALLS, (), totals.traced_calls
    yield JUDGED_CALLS, (), snapshot.detection.judged_calls
    yield TRACE_CPU, (), None if latest.by_timer else latest.trace_cpu_seconds
    yield TRACE_BUDGET_RATIO, (), None if latest.by_timer or info.mode == "full" else info.trace_budget
    yield FOLDED_CALLS, (), totals.folded_calls
    yield LOST_WINDOWS, (), totals.lost_windows
    yield DAMAGED_EVENTS, (), totals.damaged_events
    yield UNTIMED_CALLS, (), totals.untimed_calls
    yield BASELINE_RESETS, (), totals.accepted_baselines


def server_samples(sources: Mapping[str, SourceHealth], version: str) -> Iterator[Sample]:
    """Those that belong to no rank."""
    yield BUILD_INFO, (version,), 1
    yield from _source_samples(sources, 0.0)


def _source_samples(sources: Mapping[str, SourceHealth], age: float) -> Iterator[Sample]:
    for name, health in sources.items():
        yield SOURCE_UP, (name,), health.up
        yield SOURCE_AGE, (name,), None if health.age is None else health.age + age
        yield SOURCE_ERRORS, (name,), health.errors
        yield SOURCE_CPU, (name,), health.cpu_seconds or None
        yield SOURCE_DROPPED, (name,), health.dropped

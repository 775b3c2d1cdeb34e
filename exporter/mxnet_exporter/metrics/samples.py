"""The value of every gauge and counter, for one run. What is unknown is left out."""

from __future__ import annotations

from typing import Iterator, Mapping, Optional, Tuple

from ..stats.engine_steps import is_judged
from ..stats.kinds import kind_of
from ..stats.operators import Tally, copies_in
from ..stats.run import Run
from ..window import STATES, SourceHealth

# The name less "mxnet_", label values in the catalog's order, and the value.
Sample = Tuple[str, Tuple[Optional[str], ...], Optional[float]]
_TOP_LAYERS = 20


def samples_of(run: Run) -> Iterator[Sample]:
    for part in (_operators, _slowdowns, _memory, _training, _layers, _user_values, _gpus, _health):
        yield from part(run)


def _tallies(stem: str, labels: tuple[str, ...], tally: Tally) -> Iterator[Sample]:
    yield f"{stem}_calls_total", labels, tally.calls
    yield f"{stem}_seconds_total", labels, tally.seconds


def _operators(run: Run) -> Iterator[Sample]:
    operators = run.totals.operators
    for name, tally in operators.items():
        yield from _tallies("operator", (name, kind_of(name)), tally)
    for copy in copies_in((name, tally.calls, tally.seconds) for name, tally in operators.items()):
        yield "copy_calls_total", (copy.direction,), copy.calls
        yield "copy_seconds_total", (copy.direction,), copy.total_seconds
    for direction, size in run.latest.copy_bytes.items():
        yield "copy_bytes_total", (direction,), size
    for name, tally in run.totals.c_api.items():
        yield from _tallies("c_api", (name,), tally)


def _slowdowns(run: Run) -> Iterator[Sample]:
    if run.detector.judged_steps or run.detector.slow_calls:
        for name in filter(is_judged, run.totals.operators):  # from 0, or increase() would miss the first spike
            yield from _tallies("operator_slow", (name,), run.detector.slow_calls.get(name) or Tally())
    described = set()
    for verdict in run.detector.verdicts():
        anomaly = run.describe(verdict)
        if anomaly.operator is None:
            yield "step_slowdown_ratio", (verdict.excess.phase,), anomaly.ratio
            continue
        yield "operator_slowdown_ratio", (anomaly.operator, anomaly.pattern), anomaly.ratio
        if anomaly.operator not in described:
            described.add(anomaly.operator)
            details = (anomaly.device, anomaly.layer, anomaly.shape, anomaly.usual_shape)
            yield "operator_slowdown_info", (anomaly.operator, *details), 1


def _memory(run: Run) -> Iterator[Sample]:
    yield "memory_complete", (), run.latest.memory_complete
    for device, memory in run.totals.memory.items():
        yield "memory_used_bytes", (device,), memory.used
        yield "memory_used_error_bytes", (device,), memory.error
        yield "memory_peak_bytes", (device,), memory.peak


def _training(run: Run) -> Iterator[Sample]:
    for state in STATES:
        yield "training_state", (state,), state == run.state
    for name, phase in run.totals.phases.items():
        yield "samples_total", (name,), phase.samples
        yield "data_wait_seconds_total", (name,), phase.data_wait
    for name, value in run.latest.process.items():
        yield name, (), value


def _layers(run: Run) -> Iterator[Sample]:
    graph = run.graphs.latest()
    if graph is None:
        return
    yield "layer_attributed_ratio", (), graph.attributed_share
    yield "layer_map_age_seconds", (), run.latest.elapsed - graph.measured_at + run.age
    exact = [index for index in range(len(graph.nodes)) if not graph.time_of(index).candidates]
    for index in sorted(exact, key=graph.seconds_of, reverse=True)[:_TOP_LAYERS]:
        node, time = graph.nodes[index], graph.time_of(index)
        yield "layer_seconds", (node.layer, node.operator, "forward"), time.forward
        yield "layer_seconds", (node.layer, node.operator, "backward"), time.backward
    for node in sorted(graph.nodes, key=lambda node: -sum(node.memory().values()))[:_TOP_LAYERS]:
        for kind, size in node.memory().items():
            yield "layer_memory_bytes", (node.layer, kind), size


def _user_values(run: Run) -> Iterator[Sample]:
    for domain, tallies in run.totals.ranges.items():
        for name, tally in tallies.items():
            yield from _tallies("user_range", (domain, name), tally)
    for name, values in (("user_value", run.latest.user_counters), ("user_marks_total", run.latest.user_markers)):
        for item in values:
            yield name, (item.domain, item.name), item.value


def _gpus(run: Run) -> Iterator[Sample]:
    for gpu in run.latest.gpus:
        labels = (str(gpu.index), gpu.uuid, gpu.device)
        for kind, count in gpu.ecc_errors.items():
            yield "gpu_ecc_errors_total", (*labels, kind), count
        for xid, time in gpu.xids.items():
            yield "gpu_xid_timestamp_seconds", (*labels, str(xid)), time
        if run.is_stale:  # readings go, but not the errors that may have ended the job
            continue
        yield "gpu_info", (*labels, gpu.model), 1
        yield "gpu_up", labels, gpu.up
        for name, value in gpu.values.items():
            yield f"gpu_{name}", labels, value
        for reason, throttled in gpu.throttled.items():
            yield "gpu_throttled", (*labels, reason), throttled


def _health(run: Run) -> Iterator[Sample]:
    totals, latest = run.totals, run.latest
    yield "exporter_run_info", (latest.mxnet_version, run.info.mode), 1
    yield from source_samples(latest.sources, run.age)
    yield from source_samples({name: source.health() for name, source in run.sources.items()})
    for name, value in (
        ("run_start_timestamp_seconds", run.info.started),
        ("window_age_seconds", run.age),
        ("recorded_seconds_total", totals.recorded_seconds),
        ("traced_calls_total", totals.traced_calls),
        ("judged_calls_total", run.detector.judged_calls),
        ("trace_cpu_seconds_total", latest.trace_cpu_seconds),
        ("trace_budget_ratio", None if run.info.mode == "full" else run.info.trace_budget),
        ("folded_calls_total", totals.folded_calls),
        ("lost_windows_total", totals.lost_windows),
        ("damaged_events_total", totals.damaged_events),
        ("untimed_calls_total", totals.untimed_calls),
        ("baseline_resets_total", totals.accepted_baselines),
    ):
        yield f"exporter_{name}", (), value


def source_samples(sources: Mapping[str, SourceHealth], age: float = 0.0) -> Iterator[Sample]:
    for name, health in sources.items():
        yield "exporter_source_up", (name,), health.up
        yield "exporter_source_age_seconds", (name,), None if health.age is None else health.age + age
        yield "exporter_source_errors_total", (name,), health.errors
        yield "exporter_source_cpu_seconds_total", (name,), health.cpu_seconds or None
        yield "exporter_source_dropped_total", (name,), health.dropped

"""Every metric's name, labels and meaning. These names are a contract; docs/metrics.md lists them."""

from __future__ import annotations

from typing import NamedTuple


class Definition(NamedTuple):
    name: str
    type: str
    labels: tuple[str, ...]  # beside `rank`
    help: str


def _define(name: str, labels: str, help_text: str, kind: str = "gauge") -> Definition:
    return Definition(f"mxnet_{name}", "counter" if name.endswith("_total") else kind, tuple(labels.split()), help_text)


_GPU = "gpu uuid device"
_DEFINITIONS = (
    _define("operator_calls_total", "operator kind", "Calls recorded by the profiler. Exact."),
    _define("operator_seconds_total", "operator kind", "Time in those calls, on the engine's threads. Exact."),
    _define("operator_duration_seconds", "operator device", "Duration of the traced calls: a sample.", "histogram"),
    _define("operator_slow_calls_total", "operator", "Calls that the detector found slow, of those it saw."),
    _define("operator_slow_seconds_total", "operator", "Time that those calls lost against their baseline."),
    _define("operator_slowdown_ratio", "operator pattern", "Time over baseline, while a slowdown stands."),
    _define(
        "operator_slowdown_info",
        "operator device layer shape usual_shape",
        "Where a standing slowdown is, as far as that is known. Always 1.",
    ),
    _define("step_slowdown_ratio", "phase", "Time over baseline, while the whole step stands slowed."),
    _define("copy_calls_total", "direction", "Copies recorded by the profiler."),
    _define("copy_seconds_total", "direction", "Time in those copies."),
    _define("copy_bytes_total", "direction", "Bytes of the dense copies asked for in Python: not the same copies."),
    _define("memory_used_bytes", "device", "Bytes that MXNet's arrays hold, to within the error."),
    _define("memory_used_error_bytes", "device", "How far that may be off: 0 when the last change was traced."),
    _define("memory_peak_bytes", "device", "The most held in the last 2 minutes. Exact."),
    _define("memory_complete", "", "0 if the memory figures miss allocations made while we were not recording."),
    _define("step_duration_seconds", "phase", "Time from one step's end to the next, in the loop.", "histogram"),
    _define("samples_total", "phase", "Samples in the steps whose batch size is known."),
    _define("data_wait_seconds_total", "phase", "Time the loop waited for a DataLoader or DataIter."),
    _define("training_state", "state", "1 for the current state: starting, running, finished or failed."),
    _define("layer_seconds", "layer operator pass", "Time per step of the 20 slowest layers, when last mapped."),
    _define("layer_memory_bytes", "layer kind", "Memory of the 20 largest layers. Activations come from shapes."),
    _define("layer_attributed_ratio", "", "Share of forward and backward time that is certain of its layer."),
    _define("layer_map_age_seconds", "", "Time since the layers were last mapped."),
    _define("c_api_calls_total", "function", "C API calls, with the c_api setting."),
    _define("c_api_seconds_total", "function", "Time in those calls, waiting included."),
    _define("user_range_calls_total", "domain name", "The script's profiler tasks, frames and events."),
    _define("user_range_seconds_total", "domain name", "Time in those."),
    _define("user_value", "domain name", "The value of one of the script's profiler counters."),
    _define("user_marks_total", "domain name", "Marks of one of the script's profiler markers."),
    _define("gpu_info", f"{_GPU} model", "A GPU that the job can see. Always 1."),
    _define("gpu_up", _GPU, "0 if the GPU is lost or its driver has not answered for 5 seconds."),
    _define("gpu_utilization_ratio", _GPU, "Share of time with a kernel running, at the last sample."),
    _define("gpu_utilization_peak_ratio", _GPU, "The highest such sample in the last 2 minutes."),
    _define("gpu_busy_seconds_total", _GPU, "Utilization summed over time, from 5 samples a second."),
    _define("gpu_observed_seconds_total", _GPU, "The time those samples cover: divide the busy time by it."),
    _define("gpu_memory_used_bytes", _GPU, "Memory in use on the GPU, by all processes."),
    _define("gpu_memory_peak_bytes", _GPU, "The highest such sample in the last 2 minutes."),
    _define("gpu_memory_total_bytes", _GPU, "Memory that the GPU has."),
    _define("gpu_process_memory_bytes", _GPU, "Memory that this process holds, where the driver names it."),
    _define("gpu_power_watts", _GPU, "Power drawn."),
    _define("gpu_power_limit_watts", _GPU, "The enforced power limit."),
    _define("gpu_temperature_celsius", _GPU, "Core temperature."),
    _define("gpu_sm_clock_hertz", _GPU, "Multiprocessor clock."),
    _define("gpu_memory_clock_hertz", _GPU, "Memory clock."),
    _define("gpu_throttled", f"{_GPU} reason", "1 while the clocks are held down for this reason."),
    _define("gpu_pcie_transmit_bytes_per_second", _GPU, "PCIe traffic from the GPU: a 20 ms sample every 2 seconds."),
    _define("gpu_pcie_receive_bytes_per_second", _GPU, "PCIe traffic to the GPU, sampled in the same way."),
    _define("gpu_ecc_errors_total", f"{_GPU} kind", "Corrected and uncorrected errors since the driver loaded."),
    _define("gpu_xid_timestamp_seconds", f"{_GPU} xid", "When this XID error was last seen."),
    _define("process_cpu_seconds_total", "", "CPU time of the training process."),
    _define("process_cpu_limit_cores", "", "Cores it may use, by affinity and container quota."),
    _define("process_resident_memory_bytes", "", "Its resident memory."),
    _define("workers", "", "Live multiprocessing children, such as data-loader workers."),
    _define("worker_cpu_seconds_total", "", "CPU time of those, and of all children that have ended."),
    _define("worker_resident_memory_bytes", "", "Their resident memory, with shared pages counted in each."),
    _define("exporter_build_info", "version", "The release that serves these metrics. Always 1; no rank."),
    _define("exporter_run_info", "mxnet_version mode", "A training process. Always 1."),
    _define("exporter_run_start_timestamp_seconds", "", "When the exporter started in it."),
    _define("exporter_window_age_seconds", "", "Time since the last data came from it."),
    _define("exporter_source_up", "source", "1 if this part works. The parts that serve have no rank."),
    _define("exporter_source_age_seconds", "source", "Time since it last worked."),
    _define("exporter_source_errors_total", "source", "Times that it failed."),
    _define("exporter_source_cpu_seconds_total", "source", "What it has cost, where that is measured."),
    _define("exporter_source_dropped_total", "source", "Steps, traces, connections or maps that it gave up."),
    _define("exporter_recorded_seconds_total", "", "Time for which the profiler recorded: divide counters by it."),
    _define("exporter_traced_calls_total", "", "Calls that the histograms saw."),
    _define("exporter_judged_calls_total", "", "Calls that the detector compared with their own baseline."),
    _define("exporter_trace_cpu_seconds_total", "", "CPU time of traced windows in the training process."),
    _define("exporter_trace_budget_ratio", "", "The share of one core allowed for that. Absent in full mode."),
    _define("exporter_folded_calls_total", "", "Calls counted as (other), because max_names was reached."),
    _define("exporter_lost_windows_total", "", "Windows that never arrived. The counters lack their calls."),
    _define("exporter_damaged_events_total", "", "Trace events that could not be read."),
    _define("exporter_untimed_calls_total", "", "Calls counted without their time, because the clock jumped."),
    _define("exporter_baseline_resets_total", "", "Times that the current speed was accepted as normal."),
)
CATALOG = {definition.name: definition for definition in _DEFINITIONS}

from __future__ import annotations

from grafana_foundation_sdk.builders import dashboard

from .frame import DEVICE, EACH_GPU, RANK, RECENT, board, by_gpu, gpu_mean
from .panels import bars, largest, lines


def devices() -> dashboard.Dashboard:
    def gpu(name: str, by: str = "") -> str:
        return by_gpu(f"mxnet_gpu_{name}{{{DEVICE}}}", by)

    def over_range(function: str, metric: str, selector: str = DEVICE) -> str:
        return f"{function}_over_time({metric}{{{selector}}}[$__range])"

    def by_device(function: str, metric: str) -> str:
        return f"max by (device) ({over_range(function, metric)})"

    each = EACH_GPU
    gpu_total = over_range("max", "mxnet_gpu_memory_total_bytes")
    capacity = f"max({gpu_total})"
    resident, headroom = (
        over_range("last", f"mxnet_process_{name}_bytes", RANK) for name in ("resident_memory", "memory_headroom")
    )
    room = f"max({gpu_total} or {resident} + {headroom})"
    of_room = "A full bar is the most that a GPU or the process could hold."
    energy = by_gpu(f"increase(mxnet_gpu_energy_joules_total{{{DEVICE}}}[$__range])")
    return board(
        "devices",
        "How full and how busy is each device, and what is copied between them?",
        [
            lines(
                "MXNet's memory",
                "Now, and the peak of the last 2 minutes.",
                "decbytes",
                {
                    "{{device}}": f"max by (device) (mxnet_memory_used_bytes{{{DEVICE}}})",
                    "{{device}} peak": f"max by (device) (mxnet_memory_peak_bytes{{{DEVICE}}})",
                },
                width=12,
            ),
            bars(
                "Average memory",
                f"The mean of the scraped values in the time range. {of_room}",
                "decbytes",
                "{{device}}",
                by_device("avg", "mxnet_memory_used_bytes"),
                full=room,
                width=6,
            ),
            bars(
                "Maximum memory",
                f"The true peak in the time range. {of_room}",
                "decbytes",
                "{{device}}",
                by_device("max", "mxnet_memory_peak_bytes"),
                full=room,
                width=6,
            ),
            lines(
                "CPU",
                "Cores in use, and allowed.",
                "short",
                {name: f"max(rate(mxnet_{name}_cpu_seconds_total{{{RANK}}}{RECENT}))" for name in ("process", "worker")}
                | {"limit": f"min(mxnet_process_cpu_limit_cores{{{RANK}}})"},
                width=12,
            ),
            largest(
                "Largest layers",
                "Parameters, gradients and optimizer state as measured; activations from shapes.",
                "decbytes",
                "{{layer}}",
                10,
                f"max by (layer) (sum without (kind) (mxnet_layer_memory_bytes{{{RANK}}}))",
            ),
            lines(
                "Copy time",
                "Seconds per second, beside compute.",
                "percentunit",
                {
                    "{{direction}}": f"avg by (direction) (direction:mxnet_copy_seconds:rate2m{{{RANK}}})",
                    "compute": f'avg(kind:mxnet_seconds:rate2m{{{RANK}, kind="compute"}})',
                },
                width=12,
            ),
            lines(
                "Bytes copied",
                "Not quite the same copies as those timed, so this gives no bandwidth.",
                "Bps",
                {"{{direction}}": f"sum by (direction) (rate(mxnet_copy_bytes_total{{{RANK}}}{RECENT}))"},
                width=6,
            ),
            lines(
                "Why they move",
                "The same bytes, by reason.",
                "Bps",
                {"{{reason}}": f"sum by (reason) (rate(mxnet_copy_reason_bytes_total{{{RANK}}}{RECENT}))"},
                width=6,
            ),
        ],
        {
            "GPU utilization and memory": [
                lines("Utilization", "The mean of five samples a second.", "percentunit", {each: gpu_mean()}, width=12),
                bars(
                    "Average utilization",
                    "Over the time range.",
                    "percentunit",
                    each,
                    gpu_mean("increase", "[$__range]"),
                    width=6,
                ),
                bars(
                    "Maximum utilization",
                    "The highest sample in the time range.",
                    "percentunit",
                    each,
                    by_gpu(over_range("max", "mxnet_gpu_utilization_peak_ratio")),
                    width=6,
                ),
                lines(
                    "GPU memory",
                    "All processes, this one, and the capacity.",
                    "decbytes",
                    {
                        each: gpu("memory_used_bytes"),
                        f"{each}, this process": gpu("process_memory_bytes"),
                        f"{each} capacity": gpu("memory_total_bytes"),
                    },
                    width=12,
                ),
                bars(
                    "Average GPU memory",
                    "The mean of the scraped values in the time range.",
                    "decbytes",
                    each,
                    by_gpu(over_range("avg", "mxnet_gpu_memory_used_bytes")),
                    full=capacity,
                    width=6,
                ),
                bars(
                    "Maximum GPU memory",
                    "The highest sample in the time range.",
                    "decbytes",
                    each,
                    by_gpu(over_range("max", "mxnet_gpu_memory_peak_bytes")),
                    full=capacity,
                    width=6,
                ),
            ],
            "Layers on several devices": [
                largest(
                    "Slowest layers by device",
                    "Forward and backward time per step, over the last few seconds.",
                    "s",
                    "{{layer}} on {{device}}",
                    12,
                    f"max by (layer, device) (sum without (pass) (mxnet_layer_device_seconds{{{DEVICE}}}))",
                ),
                largest(
                    "Largest layers by device",
                    "Parameters, gradients and optimizer state as measured; activations from shapes.",
                    "decbytes",
                    "{{layer}} on {{device}}",
                    12,
                    f"max by (layer, device) (sum without (kind) (mxnet_layer_device_memory_bytes{{{DEVICE}}}))",
                ),
            ],
            "GPU health": [
                lines(
                    "Power",
                    "Drawn, and the limit.",
                    "watt",
                    {each: gpu("power_watts"), f"{each} limit": gpu("power_limit_watts")},
                ),
                bars(
                    "Energy",
                    "Used by the whole GPU in the time range. A full bar is the sum of all.",
                    "joule",
                    each,
                    energy,
                    full=f"sum({energy})",
                    width=8,
                ),
                lines("Temperature", "Of the core.", "celsius", {each: gpu("temperature_celsius")}),
                lines("Clock", "Of the multiprocessors.", "hertz", {each: gpu("sm_clock_hertz")}),
                lines(
                    "Throttling",
                    "1 while the clocks are held down.",
                    "none",
                    {f"{each} {{{{reason}}}}": gpu("throttled", ", reason")},
                ),
                lines(
                    "PCIe traffic",
                    "A 20 ms sample every 2 seconds.",
                    "Bps",
                    {
                        f"to {each}": gpu("pcie_receive_bytes_per_second"),
                        f"from {each}": gpu("pcie_transmit_bytes_per_second"),
                    },
                ),
                lines(
                    "ECC errors",
                    "Since the driver loaded.",
                    "short",
                    {f"{each} {{{{kind}}}}": gpu("ecc_errors_total", ", kind")},
                ),
            ],
        },
    )

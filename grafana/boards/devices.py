from __future__ import annotations

from grafana_foundation_sdk.builders import dashboard

from .frame import DEVICE, RECENT, TRAINER, board, gpu_mean
from .panels import bars, lines


def devices() -> dashboard.Dashboard:
    def gpu(name: str, by: str = "") -> str:
        return f"max by (gpu, uuid{by}) (mxnet_gpu_{name}{{{DEVICE}}})"

    def over_range(function: str, metric: str, by: str) -> str:
        return f"max by ({by}) ({function}_over_time({metric}{{{DEVICE}}}[$__range]))"

    each = "GPU {{gpu}}"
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
                "The mean of the scraped values in the time range.",
                "decbytes",
                "{{device}}",
                over_range("avg", "mxnet_memory_used_bytes", "device"),
                width=6,
            ),
            bars(
                "Maximum memory",
                "The true peak in the time range.",
                "decbytes",
                "{{device}}",
                over_range("max", "mxnet_memory_peak_bytes", "device"),
                width=6,
            ),
            lines(
                "CPU",
                "Cores in use, and allowed.",
                "short",
                {
                    name: f"max(rate(mxnet_{name}_cpu_seconds_total{{{TRAINER}}}{RECENT}))"
                    for name in ("process", "worker")
                }
                | {"limit": f"min(mxnet_process_cpu_limit_cores{{{TRAINER}}})"},
                width=12,
            ),
            bars(
                "Largest layers",
                "Parameters, gradients and optimizer state as measured; activations from shapes.",
                "decbytes",
                "{{layer}}",
                f"topk(10, max by (layer) (sum without (kind) (mxnet_layer_memory_bytes{{{TRAINER}}})))",
                width=12,
            ),
            lines(
                "Copy time",
                "Seconds per second, beside compute.",
                "percentunit",
                {
                    "{{direction}}": f"avg by (direction) (direction:mxnet_copy_seconds:rate2m{{{TRAINER}}})",
                    "compute": f'avg(kind:mxnet_seconds:rate2m{{{TRAINER}, kind="compute"}})',
                },
                width=12,
            ),
            lines(
                "Bytes copied",
                "Not quite the same copies as those timed, so this gives no bandwidth.",
                "Bps",
                {"{{direction}}": f"sum by (direction) (rate(mxnet_copy_bytes_total{{{TRAINER}}}{RECENT}))"},
                width=6,
            ),
            lines(
                "Why they move",
                "The same bytes, by reason.",
                "Bps",
                {"{{reason}}": f"sum by (reason) (rate(mxnet_copy_reason_bytes_total{{{TRAINER}}}{RECENT}))"},
                width=6,
            ),
        ],
        {
            "GPU utilization and memory": [
                lines(
                    "Utilization",
                    "The mean of five samples a second.",
                    "percentunit",
                    {each: gpu_mean(RECENT)},
                    width=12,
                ),
                bars(
                    "Average utilization", "Over the time range.", "percentunit", each, gpu_mean("[$__range]"), width=6
                ),
                bars(
                    "Maximum utilization",
                    "The highest sample in the time range.",
                    "percentunit",
                    each,
                    over_range("max", "mxnet_gpu_utilization_peak_ratio", "gpu, uuid"),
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
                    over_range("avg", "mxnet_gpu_memory_used_bytes", "gpu, uuid"),
                    width=6,
                ),
                bars(
                    "Maximum GPU memory",
                    "The highest sample in the time range.",
                    "decbytes",
                    each,
                    over_range("max", "mxnet_gpu_memory_peak_bytes", "gpu, uuid"),
                    width=6,
                ),
            ],
            "Layers on several devices": [
                bars(
                    "Slowest layers by device",
                    "Forward and backward time per step, when last mapped.",
                    "s",
                    "{{layer}} on {{device}}",
                    f"topk(12, max by (layer, device) (sum without (pass) (mxnet_layer_device_seconds{{{DEVICE}}})))",
                    width=12,
                ),
                bars(
                    "Largest layers by device",
                    "Parameters, gradients and optimizer state as measured; activations from shapes.",
                    "decbytes",
                    "{{layer}} on {{device}}",
                    "topk(12, max by (layer, device) "
                    f"(sum without (kind) (mxnet_layer_device_memory_bytes{{{DEVICE}}})))",
                    width=12,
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
                    "Used by the whole GPU in the time range.",
                    "joule",
                    each,
                    f"max by (gpu, uuid) (increase(mxnet_gpu_energy_joules_total{{{DEVICE}}}[$__range]))",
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

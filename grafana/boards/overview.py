from __future__ import annotations

from grafana_foundation_sdk.builders import dashboard

from .frame import ALERTED, DEVICE, EACH_GPU, EACH_RANK, OPERATOR, RANK, RECENT, TARGET, board, gpu_mean
from .panels import bars, figure, lines, listing


def overview() -> dashboard.Dashboard:
    steps = f"mxnet_step_duration_seconds_%s{{{RANK}}}{RECENT}"
    step_time = f"sum by (phase) (rate({steps % 'sum'})) / (sum by (phase) (rate({steps % 'count'})) > 0)"
    parts = f"rate(mxnet_step_part_seconds_total{{{RANK}}}{RECENT})"
    alerts = f'ALERTS{{alertname=~"MXNet.*", alertstate="firing", {ALERTED}%s}}'
    paging = alerts % ', severity!="info"'
    return board(
        "overview",
        "Is the job healthy, and where does its time go?",
        [
            lines(
                "Where the time goes",
                "The loop's time, in parts that add up. Timers and samples of the stack measure them.",
                "percentunit",
                {"{{part}}": f"sum by (part) ({parts}) / scalar(sum({parts}))"},
                width=12,
                stacked=True,
            ),
            listing(
                "Diagnoses",
                "Those that are active now. The live page and the job's log have their evidence and advice.",
                "none",
                f"max by (code, where, rank) (mxnet_diagnosis_info{{{RANK}}})",
                value="",
                empty="None",
                width=12,
            ),
            figure(
                "State",
                "Ranks in each state.",
                "none",
                f"count by (state) (mxnet_training_state{{{RANK}}} == 1)",
                legend="{{state}}",
            ),
            figure(
                "Alerts",
                "Critical and warning alerts now firing.",
                "none",
                f"count({paging}) or 0 * count(mxnet_training_state{{{RANK}}})",
                bad_from=1,
            ),
            figure(
                "Samples a second",
                "In training, over all selected ranks.",
                "short",
                f'sum(rate(mxnet_samples_total{{{RANK}, phase!="validation"}}{RECENT}))',
            ),
            figure("Step time", "The mean, by phase.", "s", step_time, legend="{{phase}}"),
            figure(
                "Data wait",
                "Share of the loop's time spent waiting for a batch.",
                "percentunit",
                f"max(rank:mxnet_data_wait:ratio2m{{{RANK}}})",
                bad_from=0.3,
            ),
            figure(
                "CPU",
                "Process and workers, against the cores they may use.",
                "percentunit",
                f"max(rank:mxnet_cpu:ratio2m{{{RANK}}})",
            ),
            figure(
                "Peak memory",
                "MXNet's arrays on the fullest device, in the last 2 minutes.",
                "decbytes",
                f"max(mxnet_memory_peak_bytes{{{DEVICE}}})",
            ),
            figure(
                "Cost of watching",
                "An estimate of the share of its speed that the job loses to the exporter.",
                "percentunit",
                f"max(mxnet_exporter_overhead_ratio{{{RANK}}})",
                bad_from=0.05,
            ),
            lines(
                "The engine's time",
                "Seconds per second, for the mean rank. They overlap, and several devices can exceed 1.",
                "percentunit",
                {
                    "{{kind}}": f'avg by (kind) (kind:mxnet_seconds:rate2m{{{RANK}, kind!="bookkeeping"}})',
                    "data wait": f"avg(rank:mxnet_data_wait:ratio2m{{{RANK}}})",
                },
            ),
            bars(
                "Top operators",
                "Seconds in each operator per second.",
                "percentunit",
                "{{operator}}",
                f'topk(8, avg by (operator) (operator:mxnet_seconds:rate2m{{{OPERATOR}, kind!="bookkeeping"}}))',
            ),
            listing(
                "Firing alerts",
                "Alertmanager has their summaries and runbooks.",
                "none",
                f"max by (alertname, severity, rank, operator, uuid) ({alerts % ''})",
                value="",
                empty="No alerts",
            ),
            lines("Step time", "The mean time from one step's end to the next.", "s", {"{{phase}}": step_time}),
            lines(
                "Utilization",
                "CPU against its limit, and each GPU's mean if there is one.",
                "percentunit",
                {f"CPU, {EACH_RANK}": f"rank:mxnet_cpu:ratio2m{{{RANK}}}", EACH_GPU: gpu_mean()},
            ),
            lines(
                "Memory",
                "MXNet's arrays at their peak of the last 2 minutes, and the process's resident memory.",
                "decbytes",
                {
                    "{{device}}": f"max by (device) (mxnet_memory_peak_bytes{{{DEVICE}}})",
                    "resident": f"max(mxnet_process_resident_memory_bytes{{{RANK}}})",
                },
            ),
        ],
        {
            "The exporter itself": [
                lines(
                    "Sources",
                    "1 while each part works.",
                    "none",
                    {"{{source}}": f"min by (source) (mxnet_exporter_source_up{{{TARGET}}})"},
                ),
                lines(
                    "Calls seen",
                    "Counters cover the time recorded, and histograms the calls traced. With the timer, both are 100%.",
                    "percentunit",
                    {
                        f"recorded, {EACH_RANK}": f"rate(mxnet_exporter_recorded_seconds_total{{{RANK}}}{RECENT})",
                        f"traced, {EACH_RANK}": f"rank:mxnet_traced:ratio2m{{{RANK}}}",
                    },
                ),
                lines(
                    "Cost of watching",
                    "An estimate of all that the exporter costs, as a share of the job's speed, in the last minute.",
                    "percentunit",
                    {EACH_RANK: f"mxnet_exporter_overhead_ratio{{{RANK}}}"},
                ),
                lines(
                    "Cost of tracing",
                    "Share of one core, where MXNet's profiler is the source. It may pass the budget for a short time.",
                    "percentunit",
                    {
                        EACH_RANK: f"rate(mxnet_exporter_trace_cpu_seconds_total{{{RANK}}}{RECENT})",
                        "budget": f"max(mxnet_exporter_trace_budget_ratio{{{RANK}}})",
                    },
                    interval="75s",
                ),
                lines(
                    "Age of the data",
                    "Time since the last window.",
                    "s",
                    {EACH_RANK: f"mxnet_exporter_window_age_seconds{{{RANK}}}"},
                ),
            ]
        },
    )

from __future__ import annotations

from grafana_foundation_sdk.builders import dashboard

from .frame import ALERTED, DEVICE, OPERATOR, RECENT, TRAINER, board, gpu_mean
from .panels import bars, figure, lines, listing


def overview() -> dashboard.Dashboard:
    steps = f"mxnet_step_duration_seconds_%s{{{TRAINER}}}{RECENT}"
    step_time = f"sum by (phase) (rate({steps % 'sum'})) / (sum by (phase) (rate({steps % 'count'})) > 0)"
    alerts = f'ALERTS{{alertname=~"MXNet.*", alertstate="firing", {ALERTED}%s}}'
    paging = alerts % ', severity!="info"'
    return board(
        "overview",
        "Is the job healthy, and where does its time go?",
        [
            figure(
                "State",
                "Trainers in each state.",
                "none",
                f"count by (state) (mxnet_training_state{{{TRAINER}}} == 1)",
                legend="{{state}}",
            ),
            figure(
                "Alerts",
                "Critical and warning alerts now firing.",
                "none",
                f"count({paging}) or 0 * count(mxnet_training_state{{{TRAINER}}})",
                bad_from=1,
            ),
            figure(
                "Samples a second",
                "In training, over all selected trainers.",
                "short",
                f'sum(rate(mxnet_samples_total{{{TRAINER}, phase!="validation"}}{RECENT}))',
            ),
            figure("Step time", "The mean, by phase.", "s", step_time, legend="{{phase}}"),
            figure(
                "Data wait",
                "Share of the loop's time spent waiting for a batch.",
                "percentunit",
                f"max(rank:mxnet_data_wait:ratio2m{{{TRAINER}}})",
                bad_from=0.3,
            ),
            figure(
                "CPU",
                "Process and workers, against the cores they may use.",
                "percentunit",
                f"max(rank:mxnet_cpu:ratio2m{{{TRAINER}}})",
            ),
            figure(
                "Peak memory",
                "MXNet's arrays on the fullest device, in the last 2 minutes.",
                "decbytes",
                f"max(mxnet_memory_peak_bytes{{{DEVICE}}})",
            ),
            figure(
                "Calls traced",
                "The share that histograms and the detector saw. Counters are not sampled.",
                "percentunit",
                f"min(rank:mxnet_traced:ratio2m{{{TRAINER}}})",
            ),
            lines(
                "Where the time goes",
                "Seconds per second, for the mean trainer. They overlap, and several devices can exceed 1.",
                "percentunit",
                {
                    "{{kind}}": f'avg by (kind) (kind:mxnet_seconds:rate2m{{{TRAINER}, kind!="bookkeeping"}})',
                    "data wait": f"avg(rank:mxnet_data_wait:ratio2m{{{TRAINER}}})",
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
                {"CPU, rank {{rank}}": f"rank:mxnet_cpu:ratio2m{{{TRAINER}}}", "GPU {{gpu}}": gpu_mean(RECENT)},
            ),
            lines(
                "Memory",
                "MXNet's arrays at their peak of the last 2 minutes, and the process's resident memory.",
                "decbytes",
                {
                    "{{device}}": f"max by (device) (mxnet_memory_peak_bytes{{{DEVICE}}})",
                    "resident": f"max(mxnet_process_resident_memory_bytes{{{TRAINER}}})",
                },
            ),
        ],
        {
            "The exporter itself": [
                lines(
                    "Sources",
                    "1 while each part works.",
                    "none",
                    {"{{source}}": 'min by (source) (mxnet_exporter_source_up{job=~"$job", instance=~"$instance"})'},
                ),
                lines(
                    "Cost of tracing",
                    "Share of one core. The reserve lets it pass the budget for a short time.",
                    "percentunit",
                    {
                        "rank {{rank}}": f"rate(mxnet_exporter_trace_cpu_seconds_total{{{TRAINER}}}[5m])",
                        "budget": f"max(mxnet_exporter_trace_budget_ratio{{{TRAINER}}})",
                    },
                ),
                lines(
                    "Age of the data",
                    "Time since the last window.",
                    "s",
                    {"rank {{rank}}": f"mxnet_exporter_window_age_seconds{{{TRAINER}}}"},
                ),
            ]
        },
    )

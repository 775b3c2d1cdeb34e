"""Writes grafana/dashboards/*.json. Run it after any change here: python grafana/generate.py"""

from __future__ import annotations

from pathlib import Path
from typing import Any, Sequence

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as models

from panels import DATA_SOURCE, bars, figure, heat_map, lines, listing

TRAINER = 'job=~"$job", instance=~"$instance", rank=~"$rank"'
OPERATOR = f'{TRAINER}, operator=~"$operator"'
DEVICE = f'{TRAINER}, device=~"$device"'
FLEET = 'training_job=~"$training_job"'
ALERTED = 'job=~"$job|", instance=~"$instance|"'  # an alert on a GPU has neither label
RECENT = "[$__rate_interval]"
SAMPLED = "[2m]"  # long enough to hold a traced burst

VARIABLES = {
    "training_job": "rank:mxnet:info",
    "job": "mxnet_training_state",
    "instance": 'mxnet_training_state{job=~"$job"}',
    "rank": 'mxnet_training_state{job=~"$job", instance=~"$instance"}',
    "device": f'{{__name__=~"mxnet_operator_duration_seconds_count|mxnet_memory_peak_bytes|mxnet_gpu_up", {TRAINER}}}',
    "operator": f"mxnet_operator_calls_total{{{TRAINER}}}",
}


def board(name: str, description: str, panels: Sequence[Any], rows: dict[str, Sequence[Any]]) -> dashboard.Dashboard:
    """`rows` start folded, and Grafana runs no query of a folded row: a job with no GPU sees no empty panels."""
    fleet = name == "fleet"
    built = (
        dashboard.Dashboard(f"MXNet / {name.capitalize()}")
        .uid(f"mxnet-{name}")
        .description(description)
        .tags(["mxnet"])
        .refresh("10s")
        .time("now-30m", "now")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(
            dashboard.DashboardLink("MXNet")
            .type(models.DashboardLinkType.DASHBOARDS)
            .tags(["mxnet"])
            .include_vars(True)
            .keep_time(True)
        )
        .annotation(
            dashboard.AnnotationQuery()
            .name("Alerts")
            .datasource(DATA_SOURCE)
            .enable(True)
            .icon_color("red")
            .expr(f'ALERTS{{alertname=~"MXNet.*", alertstate="firing", {FLEET if fleet else ALERTED}}}')
            .title_format("{{alertname}} {{operator}}")
            .tag_keys("severity,training_job,rank")
        )
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )
    for label, selector in VARIABLES.items():
        if fleet == (label == "training_job"):
            built.with_variable(
                dashboard.QueryVariable(label)
                .label(label.replace("_", " ").capitalize())
                .datasource(DATA_SOURCE)
                .query(f"label_values({selector}, {label})")
                .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
                .sort(models.VariableSort.ALPHABETICAL_ASC)
                .multi(True)  # which also makes Grafana escape the values
                .include_all(True)
                .all_value(".*")
                .current(models.VariableOption(selected=True, text="All", value="$__all"))
            )
    for panel in panels:
        built.with_panel(panel)
    for title, inside in rows.items():
        row = dashboard.Row(title).collapsed(True)
        for panel in inside:
            row.with_panel(panel)
        built.with_row(row)
    return built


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


def operators() -> dashboard.Dashboard:
    buckets = f'rate(mxnet_operator_duration_seconds_bucket{{{OPERATOR}, device=~"$device"}}{SAMPLED})'
    work = f'{OPERATOR}, kind!="bookkeeping"'
    slowdowns = (
        f"max by (rank, operator, pattern, layer, device, shape) (mxnet_operator_slowdown_ratio{{{OPERATOR}}} "
        "* on (job, instance, rank, operator) group_left (layer, device, shape) mxnet_operator_slowdown_info)"
    )
    return board(
        "operators",
        "Which operators and layers take the time, and which have slowed?",
        [
            lines(
                "Top operators by time",
                "Seconds per second, from exact counters.",
                "percentunit",
                {"{{operator}}": f"topk(10, avg by (operator) (operator:mxnet_seconds:rate2m{{{work}}}))"},
                width=12,
                stacked=True,
            ),
            lines(
                "Mean time per call",
                "The ten longest, from exact counters.",
                "s",
                {"{{operator}}": f"topk(10, avg by (operator) (operator:mxnet_call_seconds:mean2m{{{OPERATOR}}}))"},
                width=12,
            ),
            heat_map(
                "Call durations",
                "Traced calls a second in each bucket: a sample, not a total.",
                f"sum by (le) ({buckets})",
            ),
            lines(
                "Quantiles",
                "Of the traced calls, for the five slowest operators. Buckets are about 3x wide.",
                "s",
                {
                    f"{{{{operator}}}} p{percent}": f"topk(5, histogram_quantile(0.{percent}, sum by (le, operator) ({buckets})) > 0)"
                    for percent in (50, 99)
                },
                width=12,
            ),
            listing(
                "Standing slowdowns",
                "The exporter's verdicts, with the layer where it is known.",
                "none",
                slowdowns,
                value="times slower",
                empty="No slowdown",
                width=12,
            ),
            lines(
                "Time lost to slow calls",
                "In the calls that the detector saw, so a lower bound.",
                "s",
                {
                    "{{operator}}": f"topk(5, sum by (operator) (increase(mxnet_operator_slow_seconds_total{{{OPERATOR}}}{SAMPLED})))"
                },
                width=12,
            ),
            bars(
                "Slowest layers",
                "Forward and backward time per step, when last mapped.",
                "s",
                "{{layer}}",
                f"topk(10, max by (layer) (sum without (pass) (mxnet_layer_seconds{{{OPERATOR}}})))",
                width=12,
            ),
            lines(
                "Calls a second",
                "From exact counters.",
                "short",
                {"{{operator}}": f"topk(10, sum by (operator) (operator:mxnet_calls:rate2m{{{work}}}))"},
                width=12,
            ),
        ],
        {},
    )


def gpu_mean(window: str) -> str:
    busy, observed = (f"rate(mxnet_gpu_{name}_seconds_total{{{DEVICE}}}{window})" for name in ("busy", "observed"))
    return f"max by (gpu, uuid) ({busy} / ({observed} > 0))"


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
                "Copies asked for in Python. Not the same copies as those timed, so this gives no bandwidth.",
                "Bps",
                {"{{direction}}": f"sum by (direction) (rate(mxnet_copy_bytes_total{{{TRAINER}}}{RECENT}))"},
                width=12,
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
            "GPU health": [
                lines(
                    "Power",
                    "Drawn, and the limit.",
                    "watt",
                    {each: gpu("power_watts"), f"{each} limit": gpu("power_limit_watts")},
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


def fleet() -> dashboard.Dashboard:
    ours = f"* on (job, instance, rank) group_left (training_job) rank:mxnet:info{{{FLEET}}}"
    each = "{{training_job}} rank {{rank}}"

    def per_step(kind: str) -> dict[str, str]:
        return {each: f'topk(20, kind:mxnet_seconds:per_step2m{{{FLEET}, kind="{kind}"}})'}

    return board(
        "fleet",
        "Which rank holds the others up? Each chart shows the 20 highest.",
        [
            figure(
                "Ranks",
                "Trainers in each state.",
                "none",
                f"count by (state) (mxnet_training_state {ours} == 1)",
                legend="{{state}}",
                width=8,
            ),
            figure(
                "Samples a second",
                "In training, over all ranks.",
                "short",
                f'sum(rate(mxnet_samples_total{{phase!="validation"}}{RECENT}) {ours})',
                width=8,
            ),
            figure(
                "Slowest rank",
                "Its compute time per step over the mean of the others.",
                "suffix:x",
                f"max(rank:mxnet_compute:ratio_to_others2m{{{FLEET}}})",
                bad_from=1.5,
                width=8,
            ),
            lines(
                "Compute per step",
                "A straggler stands out here; step times are all alike.",
                "s",
                per_step("compute"),
                width=12,
            ),
            lines(
                "Kvstore wait per step",
                "Summed over parameters that wait at once. The straggler waits least.",
                "s",
                per_step("network"),
                width=12,
            ),
            listing(
                "What makes a rank slow",
                "Its operator with the most time per step beyond the job's mean.",
                "s",
                f"topk(20, max by (training_job, rank, operator) (operator:mxnet_seconds:excess_per_step2m{{{FLEET}}}))",
                value="extra per step",
                empty="No running ranks",
            ),
            lines(
                "Data wait",
                "Share of the loop's time.",
                "percentunit",
                {each: f"topk(20, rank:mxnet_data_wait:ratio2m {ours})"},
            ),
            lines(
                "Peak memory",
                "On each rank's fullest device.",
                "decbytes",
                {each: f"topk(20, max by (job, instance, rank) (mxnet_memory_peak_bytes) {ours})"},
            ),
        ],
        {},
    )


def generate() -> dict[str, str]:
    encoder = JSONEncoder(sort_keys=True, indent=2)
    return {
        f"mxnet-{make.__name__}.json": encoder.encode(_finished(make().build())) + "\n"
        for make in (overview, operators, devices, fleet)
    }


def _finished(built: Any) -> Any:
    for control in (*built.links, *built.annotations.list_val):
        control.placement = None  # the SDK's default hides it in a menu
    panels = [inner for panel in built.panels for inner in (panel, *getattr(panel, "panels", ()))]
    for number, panel in enumerate(panels, 1):
        panel.id_val = number
    return built


if __name__ == "__main__":
    for file_name, text in generate().items():
        (Path(__file__).with_name("dashboards") / file_name).write_text(text)

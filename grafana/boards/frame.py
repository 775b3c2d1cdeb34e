"""What every dashboard has: variables, selectors, links and alert annotations."""

from __future__ import annotations

from typing import Any, Sequence

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import dashboard as models

from .panels import DATA_SOURCE

TRAINER = 'job=~"$job", instance=~"$instance", rank=~"$rank"'
OPERATOR = f'{TRAINER}, operator=~"$operator"'
DEVICE = f'{TRAINER}, device=~"$device"'
MODEL = f'{TRAINER}, model=~"$model"'
SERVER = "and on (job, instance, rank) mxnet_serving == 1"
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
    "model": f"mxnet_inference_duration_seconds_count{{{TRAINER}}}",
}
_SHOWN = {"fleet": ("training_job",), "serving": ("job", "instance", "rank", "model")}
_USUALLY_SHOWN = ("job", "instance", "rank", "device", "operator")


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
        if label in _SHOWN.get(name, _USUALLY_SHOWN):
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


def gpu_mean(window: str) -> str:
    busy, observed = (f"rate(mxnet_gpu_{name}_seconds_total{{{DEVICE}}}{window})" for name in ("busy", "observed"))
    return f"max by (gpu, uuid) ({busy} / ({observed} > 0))"

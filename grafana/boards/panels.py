"""The few kinds of panel that the dashboards are made of."""

from __future__ import annotations

import re
from typing import Any, Mapping

from grafana_foundation_sdk.builders import bargauge, common, dashboard, heatmap, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as common_models
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models import heatmap as heatmap_models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

DATA_SOURCE = common_models.DataSourceRef(type_val="prometheus", uid="${datasource}")


def _query(expression: str, legend: str = "", interval: str = "") -> prometheus.Dataquery:
    query = prometheus.Dataquery().expr(expression).legend_format(legend).datasource(DATA_SOURCE).ref_id("A")
    return query.interval(interval) if interval else query


def top(count: int, expression: str) -> str:
    """A plain topk chooses anew at each step of a chart, and so shows many more series than it says."""
    return f"({expression}) and topk({count}, avg_over_time(({expression})[$__range:$__interval] @ end()))"


def _described(panel: Any, title: str, description: str, unit: str, width: int, height: int) -> Any:
    return panel.title(title).description(description).unit(unit).span(width).height(height).datasource(DATA_SOURCE)


def _last() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def figure(
    title: str,
    description: str,
    unit: str,
    expression: str,
    *,
    legend: str = "",
    bad_from: float | None = None,
    width: int = 3,
) -> Any:
    steps = [models.Threshold(value=None, color="text" if bad_from is None else "green")]
    steps += [] if bad_from is None else [models.Threshold(value=bad_from, color="red")]
    return (
        _described(stat.Panel(), title, description, unit, width, 4)
        .with_target(_query(expression, legend).instant())
        .reduce_options(_last())
        .no_value("unknown")
        .text_mode(common_models.BigValueTextMode.VALUE_AND_NAME if legend else common_models.BigValueTextMode.VALUE)
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def lines(
    title: str,
    description: str,
    unit: str,
    series: Mapping[str, str],
    *,
    width: int = 8,
    stacked: bool = False,
    interval: str = "",
) -> Any:
    """`series` maps a legend to its query."""
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(common_models.LegendDisplayMode.LIST)
        .placement(common_models.LegendPlacement.BOTTOM)
    )
    panel = _described(timeseries.Panel(), title, description, unit, width, 7).min(0).legend(legend)
    panel.fill_opacity(40 if stacked else 6).line_width(1)
    if stacked:
        panel.stacking(common.StackingConfig().mode(common_models.StackingMode.NORMAL))
    for index, (name, expression) in enumerate(series.items()):
        panel.with_target(_query(expression, name, interval).ref_id(chr(ord("A") + index)).range())
    return panel


def bars(
    title: str, description: str, unit: str, legend: str, expression: str, *, full: str | None = None, width: int = 8
) -> Any:
    """`full` is the query for the length of a full bar, or None for a share. Else the longest would be full."""
    panel = (
        _described(bargauge.Panel(), title, description, unit, width, 7)
        .with_target(_query(f"sort_desc({expression})", legend).instant())
        .display_name(re.sub(r"{{(\w+)}}", r"${__field.labels.\1}", legend))  # or a lone bar has no name
        .reduce_options(_last())
        .orientation(common_models.VizOrientation.HORIZONTAL)
        .display_mode(common_models.BarGaugeDisplayMode.BASIC)
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color("blue"))
        .min(0)
    )
    if full is None:
        return panel.max(1)
    options = {"configRefId": "B", "mappings": [{"fieldName": "max", "handlerKey": "max"}]}
    panel.with_target(_query(full, "max").ref_id("B").instant())
    return panel.with_transformation(models.DataTransformerConfig(id_val="configFromData", options=options))


def largest(title: str, description: str, unit: str, legend: str, count: int, expression: str) -> Any:
    """Of the layers, which are exported only up to 20."""
    described = f"{description} A full bar is the sum of the top 20."
    return bars(title, described, unit, legend, f"topk({count}, {expression})", full=f"sum({expression})", width=12)


def listing(title: str, description: str, unit: str, expression: str, *, value: str, empty: str, width: int = 8) -> Any:
    columns = {"excludeByName": {"Time": True, "Value": not value}, "renameByName": {"Value": value}}
    return (
        _described(table.Panel(), title, description, unit, width, 7)
        .with_target(_query(expression).instant().format(PromQueryFormat.TABLE))
        .with_transformation(models.DataTransformerConfig(id_val="organize", options=columns))
        .no_value(empty)
        .override_by_field_type("string", [models.DynamicConfigValue(id_val="noValue", value=" ")])
        .override_by_name("rank", [models.DynamicConfigValue(id_val="unit", value="string")])
    )


def heat_map(title: str, description: str, expression: str, *, width: int = 12) -> Any:
    colours = heatmap.HeatmapColorOptions().mode(heatmap_models.HeatmapColorMode.SCHEME).scheme("Oranges").steps(64)
    return (
        _described(heatmap.Panel(), title, description, "short", width, 7)
        .with_target(_query(expression, "{{le}}").format(PromQueryFormat.HEATMAP).range())
        .y_axis(heatmap.YAxisConfig().unit("s"))
        .color(colours)
    )

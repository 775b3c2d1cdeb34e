from __future__ import annotations

from grafana_foundation_sdk.builders import dashboard

from .frame import OPERATOR, SAMPLED, board
from .panels import bars, heat_map, lines, listing


def operators() -> dashboard.Dashboard:
    buckets = f'rate(mxnet_operator_duration_seconds_bucket{{{OPERATOR}, device=~"$device"}}{SAMPLED})'
    by_operator = f"sum by (le, operator) ({buckets})"
    lost = f"increase(mxnet_operator_slow_seconds_total{{{OPERATOR}}}{SAMPLED})"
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
                    f"{{{{operator}}}} p{percent}": f"topk(5, histogram_quantile(0.{percent}, {by_operator}) > 0)"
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
                {"{{operator}}": f"topk(5, sum by (operator) ({lost}))"},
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

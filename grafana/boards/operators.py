from __future__ import annotations

from grafana_foundation_sdk.builders import dashboard

from .frame import OPERATOR, RECENT, SAME_OPERATOR, board
from .panels import heat_map, largest, lines, listing, top


def operators() -> dashboard.Dashboard:
    buckets = f'rate(mxnet_operator_duration_seconds_bucket{{{OPERATOR}, device=~"$device"}}{RECENT})'
    by_operator = f"sum by (le, operator) ({buckets})"
    lost = f"rate(mxnet_operator_slow_seconds_total{{{OPERATOR}}}{RECENT})"
    work = f'{OPERATOR}, kind!="bookkeeping"'
    slowdowns = (
        f"max by (rank, operator, pattern, layer, device, shape) (mxnet_operator_slowdown_ratio{{{OPERATOR}}} "
        f"* {SAME_OPERATOR} group_left (layer, device, shape) mxnet_operator_slowdown_info{{{OPERATOR}}})"
    )
    return board(
        "operators",
        "Which operators and layers take the time, and which have slowed?",
        [
            lines(
                "Top operators by time",
                "Seconds per second, of every call.",
                "percentunit",
                {"{{operator}}": top(10, f"avg by (operator) (operator:mxnet_seconds:rate2m{{{work}}})")},
                width=12,
                stacked=True,
            ),
            lines(
                "Mean time per call",
                "The ten longest.",
                "s",
                {"{{operator}}": top(10, f"avg by (operator) (operator:mxnet_call_seconds:mean2m{{{OPERATOR}}})")},
                width=12,
            ),
            heat_map(
                "Call durations",
                "Calls a second in each bucket. From MXNet's profiler they are only a sample.",
                f"sum by (le) ({buckets})",
            ),
            lines(
                "Quantiles",
                "For the five slowest operators at each quantile. Buckets are about 3x wide.",
                "s",
                {
                    f"{{{{operator}}}} p{percent}": top(5, f"histogram_quantile(0.{percent}, {by_operator}) > 0")
                    for percent in (50, 99)
                },
                width=12,
            ),
            listing(
                "Active slowdowns",
                "The exporter's verdicts, with the layer where it is known.",
                "none",
                slowdowns,
                value="times slower",
                empty="No slowdown",
                width=12,
            ),
            lines(
                "Time lost to slow calls",
                "Seconds per second, in the calls that the detector saw, so a lower bound.",
                "percentunit",
                {"{{operator}}": top(5, f"sum by (operator) ({lost})")},
                width=12,
            ),
            largest(
                "Slowest layers",
                "Forward and backward time per step, over the last few seconds.",
                "s",
                "{{layer}}",
                10,
                f"max by (layer) (sum without (pass) (mxnet_layer_seconds{{{OPERATOR}}}))",
            ),
            lines(
                "Calls a second",
                "The ten most frequent.",
                "short",
                {"{{operator}}": top(10, f"sum by (operator) (operator:mxnet_calls:rate2m{{{work}}})")},
                width=12,
            ),
        ],
        {},
    )

from __future__ import annotations

from grafana_foundation_sdk.builders import dashboard

from .frame import FLEET, RECENT, board
from .panels import figure, lines, listing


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
                "topk(20, max by (training_job, rank, operator) "
                f"(operator:mxnet_seconds:excess_per_step2m{{{FLEET}}}))",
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

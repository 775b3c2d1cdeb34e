"""Much of the time is in segments, which hide their operators."""

from __future__ import annotations

from typing import Iterator

from ...model.kinds import is_bulked
from ...model.report import INFO, Diagnosis, Profile


def find(profile: Profile) -> Iterator[Diagnosis]:
    bulked = [row for row in profile.operators if is_bulked(row.name)]
    share = sum(row.share or 0 for row in bulked)
    if share >= 0.1:
        yield Diagnosis(
            "bulking",
            INFO,
            f"Bulking hides the operators: {share:.0%} of the time is in segments such as {bulked[0].name[:60]}, "
            "each several operators timed as one.",
            "Profile again with MXNET_EXEC_BULK_EXEC_TRAIN=0, MXNET_EXEC_BULK_EXEC_INFERENCE=0 and "
            "aggregate_stats=True.",
            evidence={"share_of_operator_time": share, "segment": bulked[0].name},
        )

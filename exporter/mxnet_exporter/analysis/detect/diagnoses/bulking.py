"""Much of the time is in segments, which hide their operators."""

from __future__ import annotations

from typing import Iterator

from ....model.kinds import is_bulked
from ....model.report import INFO, Diagnosis, Profile

_VARIABLES = "MXNET_EXEC_BULK_EXEC_TRAIN=0 and MXNET_EXEC_BULK_EXEC_INFERENCE=0"
_SAVED = f"Profile again with aggregate_stats=True, {_VARIABLES}."
_LIVE = "To see them, set mode=profiler. A network of many small operators will run more slowly."


def find(profile: Profile) -> Iterator[Diagnosis]:
    bulked = [row for row in profile.operators if is_bulked(row.name)]
    share = sum(row.share or 0 for row in bulked)
    if share >= 0.1:
        yield Diagnosis(
            "bulking",
            INFO,
            f"Bulking hides the operators: {share:.0%} of the time is in segments such as {bulked[0].name[:60]}, "
            "each several operators timed as one.",
            _LIVE if profile.live else _SAVED,
            evidence={"share_of_operator_time": share, "segment": bulked[0].name},
        )

"""One long call skews an operator's mean in a saved profile. Only a trace tells whether it was the first."""

from __future__ import annotations

from itertools import islice
from typing import Iterator

from ....model.report import INFO, Diagnosis, Operator, Profile
from ....units import duration
from ...stats.profile import warm_up_of


def find(profile: Profile) -> Iterator[Diagnosis]:
    return islice(filter(None, map(_skew, () if profile.live else profile.operators)), 3)


def _skew(row: Operator) -> Diagnosis | None:
    first, extra = row.first_seconds is not None, warm_up_of(row)
    rest = (row.total_seconds - extra) / max(row.calls, 1)
    if extra <= 0.25 * rest * row.calls or (row.share or 0) < 0.02:
        return None
    long = rest + extra
    return Diagnosis(
        "long_call",
        INFO,
        f"{'The first call' if first else 'One call, perhaps the first,'} of {row.name} skews its mean: "
        f"it took {duration(long)}, and the others {duration(rest)} on average.",
        "If that is warm-up, run a few steps before you profile.",
        evidence={"operator": row.name, "longest_seconds": long, "mean_of_others_seconds": rest},
    )

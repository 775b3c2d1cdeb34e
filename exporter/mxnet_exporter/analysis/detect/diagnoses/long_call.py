"""One long call skews an operator's mean in a saved profile. Only a trace tells whether it was the first."""

from __future__ import annotations

from itertools import islice
from typing import Iterator

from ....model.report import INFO, Diagnosis, Operator, Profile
from ....units import duration


def find(profile: Profile) -> Iterator[Diagnosis]:
    return islice(filter(None, map(_skew, () if profile.live else profile.operators)), 3)


def _skew(row: Operator) -> Diagnosis | None:
    first = row.first_seconds is not None
    long = row.first_seconds if first else row.max_seconds
    if long is None or row.calls < (2 if first else 5) or (row.share or 0) < 0.02:
        return None
    rest = max(row.total_seconds - long, 0) / (row.calls - 1)
    if long <= 10 * rest or row.total_seconds / row.calls <= 1.25 * rest:
        return None
    return Diagnosis(
        "long_call",
        INFO,
        f"{'The first call' if first else 'One call, perhaps the first,'} of {row.name} skews its mean: "
        f"it took {duration(long)}, and the others {duration(rest)} on average.",
        "If that is warm-up, run a few steps before you profile.",
        evidence={"operator": row.name, "longest_seconds": long, "mean_of_others_seconds": rest},
    )

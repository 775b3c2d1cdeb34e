"""One operator, with its gradient, takes most of the time."""

from __future__ import annotations

from collections import defaultdict
from typing import Iterator

from ...model.kinds import COMPUTE, family_of, is_bulked
from ...model.report import INFO, Diagnosis, Profile


def find(profile: Profile) -> Iterator[Diagnosis]:
    families: defaultdict[str, float] = defaultdict(float)
    for row in profile.operators:
        if row.kind == COMPUTE and not is_bulked(row.name):
            families[family_of(row.name)] += row.share or 0
    if len(families) >= 3 and max(families.values()) > 0.5:
        name = max(families, key=families.__getitem__)
        backward = any(row.name != name and family_of(row.name) == name for row in profile.operators)
        yield Diagnosis(
            "operator_dominates",
            INFO,
            f"{name} dominates: {families[name]:.0%} of the time{', with its gradient' if backward else ''}.",
            "Speed-ups elsewhere will hardly show: start with its layers' sizes, dtype and layout.",
            evidence={"operator": name, "share_of_operator_time": families[name]},
        )

"""One operator, with its gradient, takes most of the time."""

from __future__ import annotations

from collections import defaultdict
from typing import Iterator

from ....model.kinds import COMPUTE, family_of, is_bulked
from ....model.report import INFO, Diagnosis, Profile
from ....model.vitals import ENGINE

_BUSY = 0.8


def find(profile: Profile) -> Iterator[Diagnosis]:
    if profile.incomplete or (profile.live and not _is_limited_by_operators(profile)):
        return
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


def _is_limited_by_operators(profile: Profile) -> bool:
    """A loop is if it mostly waits for them, and nothing else explains why."""
    seconds = sum(sum(phase.parts.values()) for phase in profile.phases)
    if not seconds:  # a server, or a run of release 0.1
        return True
    if any(one.severity != INFO or "gain_at_most" in one.evidence for one in profile.diagnoses):
        return False
    waited = sum(phase.parts.get(ENGINE, 0.0) for phase in profile.phases)
    return waited >= seconds / 2 or any((device.busy_ratio or 0) > _BUSY for device in profile.devices)

"""One operator, with its gradient, takes most of the time."""

from __future__ import annotations

from collections import defaultdict
from typing import Iterator

from ....model.kinds import BOOKKEEPING, COMPUTE, family_of, is_bulked
from ....model.report import INFO, Diagnosis, Profile
from ....model.vitals import ENGINE
from ...stats.profile import warm_up_of
from ..costs import AT_STAKE

_BUSY = 0.8


def find(profile: Profile) -> Iterator[Diagnosis]:
    if profile.incomplete or (profile.live and not _is_limited_by_operators(profile)):
        return
    families: defaultdict[str, float] = defaultdict(float)
    seconds = [(row, row.total_seconds - warm_up_of(row)) for row in profile.operators if row.kind != BOOKKEEPING]
    total = sum(own for _, own in seconds)
    for row, own in seconds:
        if row.kind == COMPUTE and not is_bulked(row.name) and total:
            families[family_of(row.name)] += own / total
    if len(families) >= 3 and max(families.values()) > 0.5:
        name = max(families, key=families.__getitem__)
        backward = any(row.name != name and family_of(row.name) == name for row in profile.operators)
        cold = ", leaving out warm-up" * (total < 0.99 * sum(row.total_seconds for row, _ in seconds))
        yield Diagnosis(
            "operator_dominates",
            INFO,
            f"{name} dominates: {families[name]:.0%} of the time{', with its gradient' * backward}{cold}.",
            "",
            evidence={"operator": name, "share_of_operator_time": families[name]},
        )


def _is_limited_by_operators(profile: Profile) -> bool:
    """A loop is if it mostly waits for them, and nothing else explains why."""
    if any(one.severity != INFO or AT_STAKE in one.evidence for one in profile.diagnoses):
        return False
    seconds = sum(sum(phase.parts.values()) for phase in profile.phases)
    if not seconds:  # a server, or a run of release 0.1
        return True
    waited = sum(phase.parts.get(ENGINE, 0.0) for phase in profile.phases)
    return waited >= seconds / 2 or any((device.busy_ratio or 0) > _BUSY for device in profile.devices)

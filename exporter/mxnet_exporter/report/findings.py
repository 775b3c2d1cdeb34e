"""Completes a profile: order, shares, copies, and findings in plain words."""

from __future__ import annotations

from collections import defaultdict
from typing import Iterator

from ..pacing import breathe
from ..stats.anomalies import Anomaly
from ..stats.kinds import BOOKKEEPING, COMPUTE, COPY, family_of, is_bulked
from ..stats.operators import copies_in
from ..stats.verdicts import LARGER_INPUT, LASTING
from ..units import duration
from .model import Profile

_ADVICE = {
    LASTING: "Compare its input shape and dtype before and after: float64 and odd layouts miss the fast kernels.",
    LARGER_INPUT: "Bucket or clip the longest inputs if the time matters.",
}
_SPIKE_ADVICE = (
    "Look for what recurs at those steps: a checkpoint, another process on the device, a memory pool refill."
)


def complete(profile: Profile, standing: list[Anomaly]) -> Profile:
    operators = profile.operators
    operators.sort(key=lambda row: -row.total_seconds)
    for row in operators:
        profile.seconds_by_kind[row.kind] = profile.seconds_by_kind.get(row.kind, 0.0) + row.total_seconds
    breathe()
    work = sum(seconds for kind, seconds in profile.seconds_by_kind.items() if kind != BOOKKEEPING)
    for row in operators:
        row.share = row.total_seconds / work if work and row.kind != BOOKKEEPING else None
    profile.copies = profile.copies or copies_in((row.name, row.calls, row.total_seconds) for row in operators)
    profile.findings = [f"{anomaly.text} {_ADVICE.get(anomaly.pattern, _SPIKE_ADVICE)}" for anomaly in standing]
    for find in (_copies_dominate, _starved, _bulking, _one_dominates, _one_call_skews):
        breathe()
        profile.findings += find(profile)
    return profile


def _copies_dominate(profile: Profile) -> Iterator[str]:
    copy, compute = (profile.seconds_by_kind.get(kind, 0.0) for kind in (COPY, COMPUTE))
    if profile.kernels:
        copy = sum(item.total_seconds or 0 for item in profile.copies)
        compute = sum(kernel.total_seconds for kernel in profile.kernels)
    if copy > compute:
        worst = max(profile.copies, key=lambda item: item.total_seconds or 0)
        yield (
            f"Copies dominate: {duration(copy)} copying against {duration(compute)} computing, most of it "
            f"{worst.direction.upper().replace('_TO_', ' to ')}. "
            "Create arrays on the device that uses them, copy each batch once, and call asnumpy() less often."
        )


def _starved(profile: Profile) -> Iterator[str]:
    for phase in profile.phases:
        if phase.steps >= 20 and (phase.data_wait_seconds or 0) > 0.3 * phase.total_seconds:
            yield (
                f"The {phase.phase} loop waits for data {(phase.data_wait_seconds or 0) / phase.total_seconds:.0%} "
                "of its time. Raise the DataLoader's num_workers, or prepare the data beforehand."
            )


def _bulking(profile: Profile) -> Iterator[str]:
    bulked = [row for row in profile.operators if is_bulked(row.name)]
    share = sum(row.share or 0 for row in bulked)
    if share >= 0.1:
        yield (
            f"Bulking hides the operators: {share:.0%} of the time is in segments such as {bulked[0].name[:60]}, "
            "each several operators timed as one. Profile again with MXNET_EXEC_BULK_EXEC_TRAIN=0, "
            "MXNET_EXEC_BULK_EXEC_INFERENCE=0 and aggregate_stats=True."
        )


def _one_dominates(profile: Profile) -> Iterator[str]:
    families: defaultdict[str, float] = defaultdict(float)
    for row in profile.operators:
        if row.kind == COMPUTE and not is_bulked(row.name):
            families[family_of(row.name)] += row.share or 0
    if len(families) >= 3 and max(families.values()) > 0.5:
        name = max(families, key=families.__getitem__)
        backward = any(row.name != name and family_of(row.name) == name for row in profile.operators)
        yield (
            f"{name} dominates: {families[name]:.0%} of the time{', with its gradient' if backward else ''}. "
            "Speed-ups elsewhere will hardly show: start with its layers' sizes, dtype and layout."
        )


def _one_call_skews(profile: Profile) -> Iterator[str]:
    """Only a trace tells whether the long call was the first."""
    found = 0
    for row in profile.operators:
        first = row.first_seconds is not None
        long = row.first_seconds if first else row.max_seconds
        if long is None or row.calls < 2 or (row.share or 0) < 0.02 or found == 3:
            continue
        rest = (row.total_seconds - long) / (row.calls - 1)
        mean = row.total_seconds / row.calls
        if long > 10 * rest and mean > 1.25 * rest and (first or row.calls >= 5):
            found += 1
            yield (
                f"{'The first call' if first else 'One call, perhaps the first,'} of {row.name} skews its mean: "
                f"it took {duration(long)}, and the others {duration(max(rest, 0))} on average. "
                "If that is warm-up, run a few steps before you profile."
            )

"""What changed per operator between two profiles."""

from __future__ import annotations

from ..errors import InputError
from ..model.kinds import BOOKKEEPING
from ..model.report import Change, Comparison, Profile
from ..stats.tallies import NO_CALLS, Tally, add_to

_SMALLEST_SHARE = 0.01  # an operator with less of the time cannot fail a comparison


def compare(new: Profile, old: Profile, fail_over: float | None) -> Comparison:
    """By time per call, since two runs are seldom of one length."""
    after, before = _tallies(new), _tallies(old)
    if not after.keys() & before.keys():
        raise InputError(f"{new.source} and {old.source} have no operator in common. Compare runs of one model.")
    all_seconds = sum(tally.seconds for tally in after.values())
    changes = []
    for name in {**after, **before}:
        now, then = after.get(name, NO_CALLS), before.get(name, NO_CALLS)
        mean, old_mean = (tally.seconds / tally.calls if tally.calls else None for tally in (now, then))
        ratio = mean / old_mean if mean is not None and old_mean else None
        matters = now.seconds >= _SMALLEST_SHARE * all_seconds
        regression = fail_over is not None and ratio is not None and ratio > fail_over and matters
        changes.append(Change(name, then.calls, now.calls, old_mean, mean, ratio, regression))
    changes.sort(key=lambda change: (not change.regression, -_effect(change)))
    return Comparison(old.title, new.title, changes)


def _effect(change: Change) -> float:
    return abs((change.new_seconds or 0) - (change.old_seconds or 0)) * (change.new_calls or change.old_calls)


def _tallies(profile: Profile) -> dict[str, Tally]:
    tallies: dict[str, Tally] = {}
    for row in profile.operators:
        if row.kind != BOOKKEEPING:
            add_to(tallies, row.name, row.calls, row.total_seconds)
    for kernel in profile.kernels:
        add_to(tallies, kernel.name, kernel.calls, kernel.total_seconds)
    return tallies

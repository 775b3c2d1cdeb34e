"""What changed between two profiles: the step or the total, and the operators that explain it."""

from __future__ import annotations

from itertools import accumulate

from ..analysis.stats.tallies import NO_CALLS, Tally, add_to
from ..errors import InputError
from ..model.kinds import BOOKKEEPING
from ..model.report import Change, Comparison, Profile
from ..model.window import TRAIN
from ..units import duration

_SMALLEST_SHARE = 0.01  # an operator with less of the time cannot fail a comparison
_ALIKE_SHARE = 0.5


def compare(new: Profile, old: Profile, fail_over: float | None) -> Comparison:
    """Two runs are seldom of one length, so the old one is scaled to the new one's."""
    after, before = _tallies(new), _tallies(old)
    if not after.keys() & before.keys():
        raise InputError(f"{new.source} and {old.source} have no operator in common. Compare runs of one model.")
    scale = _length_ratio(after, before)
    total, old_total = _seconds(after), scale * _seconds(before)
    changes = []
    for name in {**after, **before}:
        now, then = after.get(name, NO_CALLS), before.get(name, NO_CALLS)
        mean, old_mean = (tally.seconds / tally.calls if tally.calls else None for tally in (now, then))
        ratio = mean / old_mean if mean is not None and old_mean else None
        matters = now.seconds >= _SMALLEST_SHARE * total
        regression = fail_over is not None and ratio is not None and ratio > fail_over and matters
        added = now.seconds - scale * then.seconds
        changes.append(Change(name, then.calls, now.calls, old_mean, mean, ratio, regression, added))
    sign = 1 if total >= old_total else -1
    changes.sort(key=lambda change: (-abs(change.added_seconds or 0), -sign * (change.added_seconds or 0)))
    found = Comparison(old.title, new.title, changes, old_total, total, scale, _step(old), _step(new))
    pairs = ((total, old_total), (found.new_step_seconds, found.old_step_seconds))
    found.regression = any(fail_over and now and then and now > fail_over * then for now, then in pairs)
    found.text = _text(found, total, old_total, scale)
    return found


def are_alike(one: Profile, other: Profile) -> bool:
    """Whether two saved profiles that came together are worth comparing unasked."""
    first, second = _tallies(one), _tallies(other)
    shared = [sum(side[name].seconds for name in first.keys() & second.keys()) for side in (first, second)]
    is_whole = not (one.live or other.live or one.incomplete or other.incomplete)
    return is_whole and (shared[0] > _ALIKE_SHARE * _seconds(first) or shared[1] > _ALIKE_SHARE * _seconds(second))


def _length_ratio(after: dict[str, Tally], before: dict[str, Tally]) -> float:
    """The median ratio of the operators' calls. Those that run only at the start have few, and so little weight."""
    pairs = ((after[name].calls, before[name].calls) for name in after.keys() & before.keys())
    weighted = sorted((now / then, min(now, then)) for now, then in pairs if now and then) or [(1.0, 1)]
    sums = list(accumulate(weight for _, weight in weighted))
    middle = (ratio for (ratio, weight), upto in zip(weighted, sums) if upto - weight <= sums[-1] / 2 <= upto)
    return min(middle, key=lambda ratio: max(ratio, 1 / ratio))


def _text(found: Comparison, total: float, old_total: float, scale: float) -> str:
    sentences = []
    if found.old_step_seconds and found.new_step_seconds:
        sentences.append(f"The step went {_movement(found.old_step_seconds, found.new_step_seconds)}.")
    scaled = "" if scale == 1 else f", with the old run scaled by {scale:.3g} to as many calls"
    sentences.append(f"The total time in operators went {_movement(old_total, total)}{scaled}.")
    growth = total - old_total
    causes = [one for one in found.changes if (one.added_seconds or 0) * growth > 0.1 * growth**2][:3]
    if causes and abs(growth) > _SMALLEST_SHARE * old_total:
        sentences.append(f"That comes from {'; '.join(map(_cause, causes))}.")
    return " ".join(sentences)


def _movement(then: float, now: float) -> str:
    return f"from {duration(then)} to {duration(now)}" + (f" ({now / then - 1:+.0%})" if then else "")


def _cause(change: Change) -> str:
    added = change.added_seconds or 0
    how = f"{change.ratio:.2f}x a call" if change.ratio else "new" if change.new_calls else "gone"
    return f"{change.name} ({how}, {'+' if added > 0 else '-'}{duration(abs(added))})"


def _step(profile: Profile) -> float | None:
    return next((one.total_seconds / one.steps for one in profile.phases if one.phase == TRAIN and one.steps), None)


def _seconds(tallies: dict[str, Tally]) -> float:
    return sum(tally.seconds for tally in tallies.values())


def _tallies(profile: Profile) -> dict[str, Tally]:
    tallies: dict[str, Tally] = {}
    for row in profile.operators:
        if row.kind != BOOKKEEPING:
            add_to(tallies, row.name, row.calls, row.total_seconds)
    for kernel in profile.kernels:
        add_to(tallies, kernel.name, kernel.calls, kernel.total_seconds)
    for copy in () if profile.operators else profile.copies:
        add_to(tallies, f"copies {copy.direction}", copy.calls or 0, copy.total_seconds or 0.0)
    return tallies

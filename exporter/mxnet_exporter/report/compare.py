"""What changed between two profiles: their typical steps, or else their total time, and what explains it."""

from __future__ import annotations

from itertools import accumulate
from typing import Iterator

from ..analysis.stats.profile import warm_up_of
from ..analysis.stats.tallies import NO_CALLS, Tally, add_to
from ..errors import InputError
from ..model.kinds import BOOKKEEPING
from ..model.report import KEEP_MEMORY, OPERATORS, Change, Comparison, LayerChange, PhaseChange, Profile
from ..model.window import TRAIN
from ..units import duration, signed_duration
from .differences import differences
from .step_changes import NOTABLE_SHARE, has_typical_steps, layer_changes, phase_changes

_SMALLEST_CHANGE, _EXPLAINING_SHARE = 0.01, 0.1
_ALIKE_SHARE = 0.5
_MOST_LAYERS = 200


def compare(new: Profile, old: Profile, fail_over: float | None, names: tuple[str, str] | None = None) -> Comparison:
    """`names` are the new one's and the old one's."""
    new_name, old_name = names or (new.title, old.title)
    after, before = _tallies(new), _tallies(old)
    if not after.keys() & before.keys():
        raise InputError(f"{new_name} and {old_name} have no operator in common. Compare runs of one model.")
    if new.incomplete or old.incomplete:  # what a cut table lacks is neither gone nor new
        after, before = ({name: side[name] for name in after if name in before} for side in (after, before))
    scale = _length_ratio(after, before)
    found = Comparison(
        old_name, new_name, _changes(after, before, scale), scale * _seconds(before), _seconds(after), scale
    )
    found.differences, found.phases = differences(new.run, old.run), phase_changes(new, old, fail_over)
    for phase in found.phases:
        if phase.phase == TRAIN:
            found.old_step_seconds, found.new_step_seconds = phase.old_seconds, phase.new_seconds
    if found.phases:
        main = _main_phase(found)
        found.layers, found.regression = layer_changes(new, old, main.phase)[:_MOST_LAYERS], main.regression
    else:
        found.regression = bool(fail_over and _seconds(after) > fail_over * scale * _seconds(before))
    if found.regression and fail_over:
        _mark_rows(found, fail_over)
    found.text = " ".join(_sentences(found, new, old))
    found.warnings = list(_warnings(found, new, old))
    return found


def are_alike(one: Profile, other: Profile) -> bool:
    """Whether two saved profiles that came together are worth comparing unasked."""
    first, second = _tallies(one), _tallies(other)
    shared = [sum(side[name].seconds for name in first.keys() & second.keys()) for side in (first, second)]
    is_whole = not (one.live or other.live or one.incomplete or other.incomplete)
    return is_whole and (shared[0] > _ALIKE_SHARE * _seconds(first) or shared[1] > _ALIKE_SHARE * _seconds(second))


def _main_phase(found: Comparison) -> PhaseChange:
    """The longest that failed, or else the longest."""
    return max(found.phases, key=lambda phase: phase.regression)


def _changes(after: dict[str, Tally], before: dict[str, Tally], scale: float) -> list[Change]:
    changes, sign = [], 1 if _seconds(after) >= scale * _seconds(before) else -1
    for name in {**after, **before}:
        now, then = after.get(name, NO_CALLS), before.get(name, NO_CALLS)
        mean, old_mean = (tally.seconds / tally.calls if tally.calls else None for tally in (now, then))
        ratio = mean / old_mean if mean is not None and old_mean else None
        added = now.seconds - scale * then.seconds
        changes.append(Change(name, then.calls, now.calls, old_mean, mean, ratio, False, added))
    return sorted(changes, key=lambda change: (-abs(change.added_seconds or 0), -sign * (change.added_seconds or 0)))


def _mark_rows(found: Comparison, fail_over: float) -> None:
    """Those that grew by more than is allowed, and explain a good part of what was lost."""
    lost = max((one.new_seconds - one.old_seconds for one in found.phases if one.regression), default=0.0)
    grown = [one for one in found.layers if (one.new_seconds or 0) > fail_over * (one.old_seconds or 0)]
    for layer in grown:  # a hundred layers may have slowed alike, so each is held against the worst
        layer.regression = layer.added_seconds >= max(
            2 * _EXPLAINING_SHARE * grown[0].added_seconds, _SMALLEST_CHANGE * lost
        )
    total, old_total = found.new_seconds or 0.0, found.old_seconds or 0.0
    for change in found.changes if total > old_total * (1 + (fail_over - 1) / 2) else ():
        added, then = change.added_seconds or 0.0, found.scale * change.old_calls * (change.old_seconds or 0.0)
        change.regression = added > (fail_over - 1) * then and added >= _EXPLAINING_SHARE * (total - old_total)


def _length_ratio(after: dict[str, Tally], before: dict[str, Tally]) -> float:
    """The median ratio of the operators' calls. Those that run only at the start have few, and so little weight."""
    pairs = ((after[name].calls, before[name].calls) for name in after.keys() & before.keys())
    weighted = sorted((now / then, min(now, then)) for now, then in pairs if now and then) or [(1.0, 1)]
    sums = list(accumulate(weight for _, weight in weighted))
    middle = (ratio for (ratio, weight), upto in zip(weighted, sums) if upto - weight <= sums[-1] / 2 <= upto)
    return min(middle, key=lambda ratio: max(ratio, 1 / ratio))


def _sentences(found: Comparison, new: Profile, old: Profile) -> Iterator[str]:
    for phase in found.phases[:3]:
        step = phase.phase if " " in phase.phase else f"{phase.phase} step"
        noise = "" if phase.is_beyond_noise else ", which is within the runs' own noise"
        kind = "A typical" if has_typical_steps(new, old) else "The mean"
        movement = _movement(phase.old_seconds, phase.new_seconds)
        yield f"{kind} {step} went {movement}{noise}{_per_sample(phase, new, old)}."
    if found.phases:
        main = _main_phase(found)
        growth = (main.new_seconds - main.old_seconds) * main.is_beyond_noise
        causes = [_layer(one) for one in found.layers if _explains(one.added_seconds, growth, main.old_seconds)]
    else:
        total, old_total = found.new_seconds or 0.0, found.old_seconds or 0.0
        which = "the operators that both have" if new.incomplete or old.incomplete else "operators"
        scaled = "" if found.scale == 1 else f", with the old run scaled by {found.scale:.3g} to as many calls"
        yield f"The total time in {which} went {_movement(old_total, total)}{scaled}."
        causes = [_operator(one) for one in found.changes if _explains(one.added_seconds, total - old_total, old_total)]
    if causes:
        yield f"That comes from {'; '.join(causes[:3])}."
    warm_ups = [sum(map(warm_up_of, profile.operators)) for profile in (old, new)]
    if any(warm_ups) and not found.phases:
        yield f"Cold calls are left out: they took {duration(warm_ups[0])} more then, and {duration(warm_ups[1])} now."


def _explains(added: float | None, growth: float, whole: float) -> bool:
    return abs(growth) > _SMALLEST_CHANGE * whole and (added or 0) * growth > _EXPLAINING_SHARE * growth**2


def _per_sample(change: PhaseChange, new: Profile, old: Profile) -> str:
    sizes = [
        one.samples / one.steps for of in (old, new) for one in of.phases if one.phase == change.phase and one.samples
    ]
    if len(sizes) < 2 or 0.9 < sizes[1] / sizes[0] < 1.1:
        return ""
    movement = _movement(change.old_seconds / sizes[0], change.new_seconds / sizes[1])
    return f", and with its other batch a sample went {movement}"


def _warnings(found: Comparison, new: Profile, old: Profile) -> Iterator[str]:
    """Only those that bear on the comparison."""
    sides = (found.old, old), (found.new, new)
    for text in dict.fromkeys(old.warnings + new.warnings):
        names = [name for name, profile in sides if profile.warning_topics.get(text) == OPERATORS]
        if names:
            yield f"In {'both' if len(names) > 1 else names[0]}: {text}"
    starved = [(name, (profile.run and profile.run.starved_share) or 0.0) for name, profile in sides]
    if max(share for _, share in starved) >= NOTABLE_SHARE:
        shares = " and ".join(f"{name} for {share:.0%}" for name, share in starved)
        yield f"A run was short of cores. Of their time, they waited for one: {shares}. That alone fails nothing."
    faults = [profile.run.page_fault_share if profile.run else None for _, profile in sides]
    if faults[0] is not None and faults[1] is not None and abs(faults[1] - faults[0]) >= NOTABLE_SHARE:
        yield (
            f"Page faults took {faults[0]:.0%} of the old run's time, and {faults[1]:.0%} of the new one's. "
            f"That can differ between equal runs. For a steady comparison, set {KEEP_MEMORY} in both."
        )
    if found.phases and not has_typical_steps(new, old):
        yield "A run is too short or of an earlier release, so these are means, with warm-up and unknown noise."


def _movement(then: float, now: float) -> str:
    return f"from {duration(then)} to {duration(now)}" + (f" ({now / then - 1:+.0%})" if then else "")


def _layer(change: LayerChange) -> str:
    return f"{change.name if change.operator else change.name.strip('()')} ({signed_duration(change.added_seconds)})"


def _operator(change: Change) -> str:
    how = f"{change.ratio:.2f}x a call" if change.ratio else "new" if change.new_calls else "gone"
    return f"{change.name} ({how}, {signed_duration(change.added_seconds or 0)})"


def _seconds(tallies: dict[str, Tally]) -> float:
    return sum(tally.seconds for tally in tallies.values())


def _tallies(profile: Profile) -> dict[str, Tally]:
    """Without warm-up."""
    tallies: dict[str, Tally] = {}
    for row in profile.operators:
        if row.kind != BOOKKEEPING:
            add_to(tallies, row.name, row.calls, row.total_seconds - warm_up_of(row))
    for kernel in profile.kernels:
        add_to(tallies, kernel.name, kernel.calls, kernel.total_seconds)
    for copy in () if profile.operators else profile.copies:
        add_to(tallies, f"copies {copy.direction}", copy.calls or 0, copy.total_seconds or 0.0)
    return tallies

"""How the typical steps of two runs differ, and the layers and parts that explain it."""

from __future__ import annotations

from ..model.report import LayerChange, PhaseChange, Profile, TypicalStep
from ..model.vitals import ENGINE, UNKNOWN
from ..model.window import TRAIN

NOTABLE_SHARE = 0.1  # of a run's time, in waits for a core or in page faults
_LEAST_SHARE = 0.05  # of a run's time. A phase with less cannot fail a comparison, unless it is training.


def has_typical_steps(*profiles: Profile) -> bool:
    return all(profile.typical_steps for profile in profiles)


def phase_changes(new: Profile, old: Profile, fail_over: float | None) -> list[PhaseChange]:
    """The longest first. A step that grew fails only if the wait for cores and the runs' noise cannot explain that."""
    is_typical = has_typical_steps(new, old)
    after, before = ({one.phase: one for one in _steps(profile, is_typical)} for profile in (new, old))
    total = sum(one.steps * one.seconds for one in after.values())
    new_share, old_share = _share_with_a_core(new), _share_with_a_core(old)
    had_cores = new_share / old_share if new_share < old_share - NOTABLE_SHARE else 1.0
    changes = []
    for now in sorted(after.values(), key=lambda one: -one.steps * one.seconds):
        then = before.get(now.phase)
        if then and then.seconds:
            is_clear = now.low_seconds > then.high_seconds or now.high_seconds < then.low_seconds
            matters = now.phase == TRAIN or now.steps * now.seconds >= _LEAST_SHARE * total
            fails = bool(fail_over and had_cores * now.seconds > fail_over * then.seconds) and is_clear and matters
            warm_ups = (then.warm_up_seconds, now.warm_up_seconds) if is_typical else (None, None)
            changes.append(PhaseChange(now.phase, then.seconds, now.seconds, is_clear, fails, *warm_ups))
    return changes


def _steps(profile: Profile, is_typical: bool) -> list[TypicalStep]:
    """An earlier release saved only the means."""
    means = ((one, one.total_seconds / one.steps) for one in profile.phases if one.steps)
    plain = [TypicalStep(one.phase, one.steps, mean, mean, mean, 0, 0.0) for one, mean in means]
    return profile.typical_steps if is_typical else plain


def _share_with_a_core(profile: Profile) -> float:
    return max(1 - ((profile.run and profile.run.starved_share) or 0.0), 0.05)


def layer_changes(new: Profile, old: Profile, phase: str) -> list[LayerChange]:
    """The largest first. Layers are known for one phase of a profile, and for its last few seconds."""
    has_layers = all(profile.graph and profile.graph.phase == phase for profile in (new, old))
    after, before = (_rows(profile, phase, has_layers) for profile in (new, old))
    changes = [
        LayerChange(*key, before.get(key), after.get(key), after.get(key, 0.0) - before.get(key, 0.0))
        for key in {**after, **before}
    ]
    return sorted(changes, key=lambda change: -abs(change.added_seconds))


def _rows(profile: Profile, phase: str, with_layers: bool) -> dict[tuple[str, str | None], float]:
    rows: dict[tuple[str, str | None], float] = {}
    for totals in (one for one in profile.phases if one.phase == phase and one.steps):
        own = {part: seconds for part, seconds in totals.parts.items() if part not in (ENGINE, UNKNOWN)}
        rows.update({(f"(the part '{part}')", None): seconds / totals.steps for part, seconds in own.items()})
    if profile.graph and with_layers:
        for node in profile.graph.nodes:
            rows[node.layer, node.operator] = (node.forward_seconds or 0.0) + (node.backward_seconds or 0.0)
        if profile.graph.update_seconds:
            rows["(the update)", None] = profile.graph.update_seconds
    return rows

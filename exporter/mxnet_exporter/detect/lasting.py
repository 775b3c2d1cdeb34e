"""Follows operators that are slow step after step."""

from __future__ import annotations

from collections import Counter
from statistics import median_low
from typing import Dict, List, Optional, Tuple

from msgspec import Struct, structs

from ..model.report import LASTING
from ..model.shapes import shape_class
from .excess import WHOLE_STEP, Excess
from .verdicts import Bar, Verdict

STREAK_STEPS = 12
_PATIENCE_FOR_WHOLE_STEP = 1.5  # an operator that is to blame gets named first
_TOGETHER_SECONDS = 10.0
_UNSEEN_SECONDS = 120.0


def _steps_needed(seconds: float) -> int:
    """A fault may make each step take ten seconds, and must still be named within two minutes."""
    return STREAK_STEPS if seconds < 25 else STREAK_STEPS // 2


class Streak(Struct):
    since: float
    marks: List[Optional[Excess]] = []  # of the last judged steps; None for a normal one
    last_slow: float = 0.0

    @property
    def slow(self) -> int:
        return sum(mark is not None for mark in self.marks)

    def is_scheduler(self) -> bool:
        """On a starved machine some call is stalled in every step, but not the same one."""
        marks = [mark for mark in self.marks if mark]
        places = Counter((mark.operator, place) for mark in marks for place in mark.slow_positions or [0])
        explained = median_low(mark.unexplained / max(mark.lost, 1e-9) for mark in marks) < 0.5
        return explained and max(places.values()) < 0.8 * len(marks)

    def typical(self) -> Excess:
        marks = [mark for mark in self.marks if mark]
        places = [(mark.operator, mark.position) for mark in marks]
        commonest = max(places, key=places.count)
        alike = sorted((mark for mark, place in zip(marks, places) if place == commonest), key=lambda mark: mark.ratio)
        middle = alike[len(alike) // 2]
        position = middle.position if 2 * len(alike) > len(marks) else None
        share = median_low(mark.operator_lost / max(mark.lost, 1e-9) for mark in marks)  # shapes differ in seconds
        return structs.replace(middle, position=position, operator_lost=share * middle.lost)


class Lasting(Struct):
    bar: Bar
    patience: float  # seconds
    streaks: Dict[Tuple[str, str], Streak] = {}  # by phase and family
    standing: Dict[str, Verdict] = {}  # by family

    def follow(self, phase: str, family: str, excess: Excess | None, now: float) -> Verdict | None:
        """Takes one judged step. Returns the verdict that it completes, not yet standing."""
        streak = self.streaks.setdefault((phase, family), Streak(now))
        streak.marks = [*streak.marks[1 - 2 * STREAK_STEPS :], excess]
        if excess:
            streak.last_slow = now
        verdict = self.standing.get(family)
        if verdict:
            if verdict.excess.phase != phase:
                del self.streaks[phase, family]
            elif streak.slow <= 2:
                del self.streaks[phase, family], self.standing[family]
            elif excess:
                typical = streak.typical()
                if shape_class(typical.shape) == shape_class(verdict.excess.shape):  # another has figures of its own
                    verdict.excess = structs.replace(verdict.excess, ratio=typical.ratio, lost=typical.lost)
        elif not any(streak.marks[-3:]) or 2 * streak.slow < len(streak.marks) - 2:
            del self.streaks[phase, family]
        elif streak.slow >= max(_steps_needed(now - streak.since), 0.8 * len(streak.marks)):
            typical = streak.typical()
            patience = self.patience * (_PATIENCE_FOR_WHOLE_STEP if family == WHOLE_STEP else 1)
            if now - streak.since >= patience and self.bar.is_grave(typical) and not streak.is_scheduler():
                return Verdict(LASTING, typical, now)
        return None

    def long_unseen(self, phase: str, now: float) -> list[str]:
        """Standing families that have gone, or that now run only on shapes for which they have no baseline."""
        return [
            family
            for (of, family), streak in self.streaks.items()
            if of == phase and family in self.standing and now - streak.last_slow > _UNSEEN_SECONDS
        ]

    def is_growing(self) -> bool:
        streaks = (streak for (_, family), streak in self.streaks.items() if family not in self.standing)
        return any(len(streak.marks) >= 2 and all(streak.marks[-2:]) for streak in streaks)

    def suspects(self, phase: str) -> set[str]:
        slow = (family for (of, family), streak in self.streaks.items() if of == phase and streak.slow >= 3)
        return {*self.standing, *slow}

    def verdicts(self, heavy_families: int) -> list[Verdict]:
        """One for each fault."""
        if WHOLE_STEP in self.standing:
            return [self.standing[WHOLE_STEP]]
        slow = {
            family: (streak.since, streak.typical().lost)
            for (_, family), streak in self.streaks.items()
            if family != WHOLE_STEP and streak.slow >= (1 if family in self.standing else 0.7 * STREAK_STEPS)
        }
        if len(slow) >= max(3, heavy_families / 2):
            worst = max(self.standing.values(), key=lambda verdict: verdict.excess.lost)
            lost = sum(lost for _, lost in slow.values())
            excess = structs.replace(worst.excess, operator=WHOLE_STEP, device=None, position=None, lost=lost)
            return [Verdict(LASTING, excess, worst.since)]

        def is_side_effect(own_since: float, own_lost: float) -> bool:  # as casts are of float64
            return any(
                lost > 3 * own_lost and abs(since - own_since) < _TOGETHER_SECONDS for since, lost in slow.values()
            )

        return [verdict for family, verdict in self.standing.items() if not is_side_effect(*slow[family])]

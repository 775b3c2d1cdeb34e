"""Follows operators that are slow step after step, with a cumulative sum for each."""

from __future__ import annotations

from operator import attrgetter
from typing import Dict, List, Optional, Tuple

from msgspec import Struct, structs

from ...model.report import LASTING
from . import numbers
from .verdicts import Bar, Excess, Verdict

_MOST = 4 * numbers.LASTING_SCORE


_subject = attrgetter("operator", "position", "shape")


class Streak(Struct):
    since: float
    seen_at: float = 0.0
    score: int = 0
    marks: List[Excess] = []  # of its last slow steps
    run: int = 0  # comparisons in a row that were slow

    def add(self, excess: Excess) -> None:
        """On a starved machine some call is stalled in every step, but not the same one. A table can only confirm."""
        recurs = not excess.is_stall and self._recurs(excess)
        if excess.end is None:
            gain = int(excess.is_broad and self.score > 0 and not excess.is_stall)
        else:
            gain = (recurs or excess.unexplained > excess.lost / 2) + (recurs and excess.is_broad)
            gain = gain or -1  # or chance would add up to a verdict, where no step is ever free of stalls
        self.score = min(max(self.score + gain, 0), _MOST)
        self.marks, self.run = [*self.marks[1 - _MOST :], excess], self.run + 1

    def _recurs(self, excess: Excess) -> bool:
        """One of its calls was slow in each of the last few steps. Among many stalls, two steps share one by chance."""
        recent = self.marks[-numbers.LASTING_SCORE :]
        if not recent or recent[-1].operator != excess.operator or recent[-1].end is None:
            return False
        alike = (mark.slow_positions for mark in recent if mark.operator == excess.operator and mark.end is not None)
        return bool(set(excess.slow_positions).intersection(*alike))

    def is_worth_a_trace(self) -> bool:
        last = self.marks[-1]
        return bool(self.run) and (self.score > 0 or (last.end is None and (last.is_broad or self.run > 1)))

    def typical(self) -> Excess:
        """The median of the commonest place's marks. Those with a baseline of their own come first."""
        traced = [mark for mark in self.marks if mark.end is not None] or self.marks
        marks = [mark for mark in traced if not mark.usual_shape] or traced
        places = [(mark.operator, mark.position) for mark in marks]
        commonest = max(places, key=places.count)
        alike = sorted((mark for mark, place in zip(marks, places) if place == commonest), key=lambda mark: mark.ratio)
        middle = alike[len(alike) // 2]
        rivals = sum(mark.operator == middle.operator for mark in marks)  # a layer's other pass has another position
        return structs.replace(middle, position=middle.position if 2 * len(alike) > rivals else None)


class Lasting(Struct):
    bar: Bar
    patience: float
    streaks: Dict[Tuple[str, str], Streak] = {}  # by phase and family
    standing: Dict[str, Verdict] = {}  # by family

    def slow(self, family: str, excess: Excess, now: float) -> Optional[Verdict]:
        """Returns the verdict that this completes."""
        verdict = self.standing.get(family)
        if verdict and verdict.excess.phase != excess.phase:
            return None
        streak = self.streaks.setdefault((excess.phase, family), Streak(now))
        streak.seen_at = now
        streak.add(excess)
        if streak.score < numbers.LASTING_SCORE or now - streak.since < self.patience:
            return None
        typical = streak.typical()
        if typical.end is None:
            return None
        if verdict and _subject(typical) == _subject(verdict.excess):  # another has figures of its own
            verdict.follow(typical)
        elif not verdict and self.bar.is_grave(typical) and not self.is_side_effect(family, typical):
            self.standing[family] = Verdict(LASTING, typical, now)
            return self.standing[family]
        return None

    def normal(self, phase: str, family: str, is_traced: bool) -> Optional[Excess]:
        """Returns the spike that this ends: a few slow steps in a row."""
        streak = self.streaks.get((phase, family))
        if streak is None or (streak.score > numbers.LASTING_SCORE / 2 and not is_traced):
            return None
        is_spike = streak.run and streak.score <= numbers.LASTING_SCORE / 2 and family not in self.standing
        marks = (mark for mark in streak.marks[-streak.run :] if mark.end is not None or not mark.is_broad)
        spike = max(marks, key=lambda mark: mark.lost, default=None) if is_spike else None
        streak.score, streak.run = streak.score - 2 * is_traced, 0
        if streak.score <= 0:
            self._end(phase, family)
        return spike

    def _end(self, phase: str, family: str) -> None:
        del self.streaks[phase, family]
        if family in self.standing and self.standing[family].excess.phase == phase:
            del self.standing[family]

    def forget_unseen(self, phase: str, now: float, judged: Dict[str, List[Excess]]) -> None:
        for (of, family), streak in list(self.streaks.items()):
            if of == phase and family not in judged and now - streak.seen_at > numbers.UNSEEN:
                self._end(phase, family)

    def is_side_effect(self, family: str, excess: Excess) -> bool:
        """Beside a far larger slowdown. Casts come with float64, and on a GPU other calls wait for the slow one."""
        return any(
            other != family and streak.score >= numbers.LASTING_SCORE and streak.typical().lost > 2 * excess.lost
            for (_, other), streak in self.streaks.items()
        )

    def needs_steps(self, now: float) -> bool:
        """While it only waits for time to pass, a trace would tell it nothing."""
        return any(
            family not in self.standing
            and streak.is_worth_a_trace()
            and streak.score < _MOST
            and (streak.score < numbers.LASTING_SCORE or now - streak.since >= self.patience)
            for (_, family), streak in self.streaks.items()
        )

    def suspects(self, phase: str) -> set[str]:
        return {
            *self.standing,
            *(family for (of, family), one in self.streaks.items() if of == phase and one.score > 1),
        }
